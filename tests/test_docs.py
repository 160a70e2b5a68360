import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import polars as pl
import pytest

import palate
from palate.data.synthetic import cinema
from tests.rankers.test_rankers import TRAIN
from tests.servers import Server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDE = ROOT / "docs/choosing.md"
SHOP, RETAIL = "## From a shop's file", "online_retail.csv.gz"


def commands(program, text):
    return [shlex.split(line, comments=True) for line in re.findall(rf"^{program} (.*)", text, re.MULTILINE)]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text() and page != GUIDE], ids=lambda page: page.name
)
def test_the_examples_run(page, python, palate_cli, films, tmp_path, request):
    films.head(1500).write_csv(tmp_path / "ratings.csv")
    for name, rows in zip(("films", "viewers", "rows"), (*cinema(users=150).tables.values(), TRAIN), strict=True):
        pl.DataFrame(rows).write_csv(tmp_path / f"{name}.csv")
    (tmp_path / "baskets.csv").write_text("tea,milk\nmilk\n")
    text = re.sub(f"{SHOP}.*?\n## ", "", page.read_text(), flags=re.DOTALL)
    code = "".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    if "palate.Client" in code:
        request.getfixturevalue("shop")
        code = code.replace("http://127.0.0.1:8000", request.getfixturevalue("serve")().url)
    runs = [*(palate_cli(*command) for command in commands("palate", text)), python("-c", "import palate\n" + code)]
    assert [run.stderr for run in runs if run.returncode] == []


def test_the_guide_goes_from_a_simulation_to_a_promotion(palate_cli, films, tmp_path, monkeypatch):
    films.write_csv(tmp_path / "ratings.csv")
    monkeypatch.chdir(tmp_path)
    names, printed = {"palate": palate}, ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", GUIDE.read_text(), re.DOTALL):
        if language == "python":
            exec(block, names)
        for command in commands("palate", block):
            run = palate_cli(*command)
            assert run.returncode == 0, run.stderr
            printed += run.stdout
    assert "1,000 lists" in printed
    with palate.Engine("shop") as engine:
        result = engine.experiment("simpler")
    assert (sum(arm["lists"] for arm in result["arms"]), result["promoted"]) == (500, "A")


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_readme_takes_a_shop_from_its_file_to_personalised_lists(palate_cli, tmp_path):
    """Two kinds of customer, each of which buys from its own ten products."""
    rows = ["InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country"]
    for customer in range(17_820, 17_880):
        own = [22_420 + 10 * (customer % 2) + (customer // 2 + n) % 10 for n in range(6)]
        rows += [f"5{customer},{code},Mug {code},2,2010-12-01 08:26:00,{code % 4}.5,{customer},France" for code in own]
    rows.append("536000,22420,Mug 22420,1,2010-12-01 08:26:00,0.5,,France")
    (tmp_path / RETAIL).write_bytes(gzip.compress("\n".join(rows).encode()))
    text = (ROOT / "README.md").read_text().partition(SHOP)[2]
    importing, (verb, store) = commands("palate", text)
    assert palate_cli(*importing).returncode == 0
    server, answers = Server([verb, tmp_path / store], tmp_path).wait(), []
    try:
        for address, flag, body in commands("curl", text):
            if "SLATE" in body:
                body = body.replace("SLATE", answers[-1]["slate"]).replace("ITEM", answers[-1]["items"][0]["item"])
            command = ["curl", "--fail", address.replace("8000", server.url.rpartition(":")[2]), flag, body]
            answers.append(json.loads(subprocess.check_output(command, env=os.environ | {"no_proxy": "*"})))
    finally:
        server.kill()
    cheap, bought, own, heard = answers
    assert [int(entry["item"]) % 4 < 2 for entry in cheap["items"]] == [True] * 5
    assert (bought["recorded"], own["personalised"], heard["ok"]) == (1, True, True)
    assert {int(entry["item"]) // 10 for entry in own["items"][:3]} == {2242}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
