import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_the_examples_run(page, python, palate_cli, films, tmp_path):
    films.head(1500).write_csv(tmp_path / "ratings.csv")
    (tmp_path / "baskets.csv").write_text("tea,milk\nmilk\n")
    runs = [palate_cli(*shlex.split(line)) for line in re.findall(r"^palate (.*)", page.read_text(), re.MULTILINE)]
    runs.append(
        python("-c", "import palate\n" + "".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)))
    )
    assert [run.stderr for run in runs if run.returncode] == []
