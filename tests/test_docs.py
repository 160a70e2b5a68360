"""The manual's examples run, and its links lead somewhere."""

import gzip
import importlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import palate
from benchmarks.__main__ import PAGE, parts
from palate import cli
from palate.data.synthetic import cinema
from palate.models.base import MODELS
from palate.policies.registry import POLICIES
from tests.rankers.test_rankers import TRAIN
from tests.support import walks

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
pytestmark = pytest.mark.filterwarnings("ignore::palate.errors.PalateWarning")


def blocks(text):
    """Python in a `py` block needs more than a test has, such as a cluster."""
    return re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def follow(tmp_path, monkeypatch, serve, capsys):
    """Do what a page says, in order. Returns its Python's names, with what was `printed` and curl's `answers`."""
    monkeypatch.chdir(tmp_path)

    def run(text):
        names, answers = {"palate": palate}, []
        for language, block in blocks(text):
            if language == "python":
                exec(block, names)
            for line in re.findall(r"^(?:palate|curl) .*", block, re.MULTILINE):
                if "SLATE" in line:
                    line = line.replace("SLATE", answers[-1]["slate"]).replace("ITEM", answers[-1]["items"][0]["item"])
                match shlex.split(line, comments=True):
                    case ["palate", "serve", store]:
                        port = serve(store=tmp_path / store).url.rpartition(":")[2]
                    case ["palate", *arguments]:
                        assert not cli.app(arguments, standalone_mode=False)
                    case ["curl", address, *flags]:
                        command = ["curl", "--fail", address.replace("8000", port), *flags]
                        answers.append(json.loads(subprocess.check_output(command, env=os.environ | {"no_proxy": "*"})))
        return names | {"printed": capsys.readouterr().out, "answers": answers}

    return run


@pytest.mark.parametrize(
    "file",
    [page for page in PAGES if "```python" in page.read_text() and page.parent.name != "guides"],
    ids=lambda page: page.name,
)
def test_the_examples_run(file, follow, films, tmp_path, request):
    films.head(1500).write_csv(tmp_path / "ratings.csv")
    for name, rows in zip(("films", "viewers", "rows"), (*cinema(users=150).tables.values(), TRAIN), strict=True):
        pl.DataFrame(rows).write_csv(tmp_path / f"{name}.csv")
    for name in "events", "orders", "train", "sessions":
        walks(users=40).write_csv(tmp_path / f"{name}.csv")
    pl.DataFrame({"item": range(100)}).write_csv(tmp_path / "feed.csv")
    (tmp_path / "baskets.csv").write_text("tea,milk\nmilk\n")
    if "palate.Client(" in (text := file.read_text()):
        request.getfixturevalue("shop")
        text = text.replace("http://127.0.0.1:8000", request.getfixturevalue("serve")().url)
    assert len(follow(text)) > 4  # its Python named something


def guide(name):
    return (ROOT / f"docs/guides/{name}.md").read_text()


@pytest.mark.parametrize("name", ["guides/recipes", "engine", "events", "placements", "search"])
def test_a_page_shows_the_real_output_of_its_python(name, follow):
    text = (ROOT / f"docs/{name}.md").read_text()
    assert follow(text)["printed"] == "".join(block for language, block in blocks(text) if language == "text")


@pytest.mark.slow
def test_a_simulation_leads_to_a_promotion(follow, films, tmp_path):
    films.write_csv(tmp_path / "ratings.csv")
    assert "1,000 lists" in follow(guide("choosing"))["printed"]
    with palate.Engine("shop") as engine:
        result = engine.experiment("simpler")
    assert (sum(arm["lists"] for arm in result["arms"]), result["promoted"]) == (500, "A")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_a_shop_goes_from_its_invoices_to_an_experiment(follow, tmp_path):
    """Two kinds of customer, each of which buys from its own ten products."""
    rows = ["InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country"]
    for customer in range(17_820, 17_880):
        own = [22_420 + 10 * (customer % 2) + (customer // 2 + n) % 10 for n in range(6)]
        rows += [f"5{customer},{code},Mug {code},2,2010-12-01 08:26:00,{code % 4}.5,{customer},France" for code in own]
    rows += ["536000,22420,,1,2010-12-01 08:26:00,0.5,,France", "C536001,22420,Mug,-2,2010-12-02 08:00:00,0.5,17820,"]
    (tmp_path / "online_retail.csv.gz").write_bytes(gzip.compress("\n".join(rows).encode()))
    done = follow(guide("shop"))
    added, merged, cart, bought = done["answers"]
    assert (added["recorded"], merged["merged"], cart["personalised"], bought["recorded"]) == (1, True, True, 1)
    assert [entry["fields"]["title"][:8] for entry in cart["items"]] == ["Mug 2242"] * 3
    assert re.search(
        r"Mug \d+ +(Because you liked|Often \w+( with)?) Mug.*experiment-1: running", done["printed"], re.DOTALL
    )
    with palate.Engine("retail") as engine:
        assert engine.placements()[2]["totals"]["revenue"] == 2.95


def test_a_music_site_brings_favourites_back(follow, tmp_path):
    rng = np.random.default_rng(0)
    plays = [(user, 20 * (user % 3) + n, rng.integers(1, 999)) for user in range(90) for n in rng.permutation(20)[:12]]
    pl.DataFrame(plays, ["userID", "artistID", "weight"], orient="row").write_csv("user_artists.dat", separator="\t")
    pl.DataFrame({"id": range(60), "name": [f"Band {n}" for n in range(60)]}).write_csv("artists.dat", separator="\t")
    done, played = follow(guide("music")), {str(artist) for user, artist, _ in plays if user == 2}
    assert done["slate"].items[0] in played
    assert played.isdisjoint(done["discoveries"].items)
    assert {int(artist) // 20 for artist in done["discoveries"].items} == {2}


@pytest.mark.slow
def test_a_researcher_compares_a_new_policy(follow, films, tmp_path):
    films.write_csv(tmp_path / "ratings.csv")
    done = follow(guide("research"))
    assert done["result"].runs.filter(policy="draws, spread 0.1")["regret"].n_unique() > 10
    assert done["gaps"].filter(policy="ucb1")["difference"].item() > 0


def extend(folder, *names):
    """A copy of the package, with the manual's files and lines for some of its folders."""
    shutil.copytree(ROOT / "src/palate", folder / "palate")
    for language, block in blocks((ROOT / "docs/extending.md").read_text()):
        path, lines = folder / "palate" / block.split()[1], block.splitlines(keepends=True)[1:]
        if not block.split()[1].startswith(names):
            continue
        text = path.read_text() if path.exists() else ""
        if language == "diff":
            before = "".join(line[1:] for line in lines if line[0] != "+")
            path.write_text(text.replace(before, "".join(line[1:] for line in lines)))
        else:
            path.write_text(block + text)


@pytest.mark.slow
def test_a_new_signal_is_two_files_and_gives_its_reason(python, tmp_path):
    extend(tmp_path, "signals")
    program = """
import palate
engine = palate.Engine()
for user in range(60):
    for item in "mug", f"cup-{user % 4}":
        engine.record(user, item, kind="purchase")
print(engine.recommend("ada", explain=True).reasons, engine.stats()["signals"])
"""
    run = python("-c", program)
    assert ("Rarely sent back" in run.stdout, "'returns'" in run.stdout) == (True, True), run.stderr


@pytest.mark.slow
def test_a_new_algorithm_is_one_file_and_one_line_and_meets_the_contract_tests(python, tmp_path):
    extend(tmp_path, "models", "policies")
    suites = (ROOT / f"tests/{package}/test_contract.py" for package in ("models", "policies"))
    run = python("-m", "pytest", *suites, "-k", "co-use or recent-mean", f"--basetemp={tmp_path / 'tests'}")
    assert (run.returncode, int(re.search(r"(\d+) passed", run.stdout)[1]) > 20) == (0, True), run.stdout


@pytest.mark.slow
def test_the_manual_builds_with_its_reference(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "-d", tmp_path], cwd=ROOT, check=True)
    names = {"python": "recommend_all", "settings": "prior_skips", "commands": "--click-model", "routes": "/v1/erase"}
    for page, name in names.items():
        assert name in (tmp_path / f"reference/{page}/index.html").read_text()


def test_the_table_of_methods_names_real_modules_and_every_algorithm_of_the_papers():
    named = set(re.findall(r"`(.*?)`", (ROOT / "docs/methods.md").read_text()))
    assert [name for name in named if name.endswith(".py") and not (ROOT / "src/palate" / name).exists()] == []
    baselines = {"popularity", "popular", "oracle", "random", "repeat-best", "top-clicked", "cascade-ts", "ease"}
    baselines |= {"best-sellers", "trending", "follows", "buy-again"}
    assert {*MODELS, *POLICIES} - named == baselines


def test_every_benchmark_has_its_table_and_the_readme_quotes_them():
    text = PAGE.read_text()
    for part in parts():
        module, name = part.split(".")
        assert f"def {name}(" in Path(importlib.util.find_spec(f"benchmarks.{module}").origin).read_text()
        assert f"<!-- {part} -->\n<!-- end" not in text
    headline = re.search(r"## Beside.*?\n## ", PAGES[0].read_text(), re.DOTALL)[0]
    figures = re.findall(r"\d*[.,]\d+", headline)
    assert len(figures) > 10
    assert [figure for figure in figures if figure not in text] == []


@pytest.mark.parametrize("file", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(file):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", file.read_text()):
        target = file.parent / (path or file.name)
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
