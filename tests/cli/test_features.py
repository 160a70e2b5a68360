import json

import polars as pl
import pytest

import palate
from palate.data.synthetic import cinema
from tests.rankers.test_rankers import TEST, TRAIN

TABLES = "--items", "items.csv", "--users", "users.csv"
WITHOUT_EXTRAS = (
    "import sys; extras = 'sklearn lightgbm onnxruntime tokenizers huggingface_hub optuna psycopg pyspark'.split();"
    "sys.modules.update(dict.fromkeys(extras)); from palate.cli import main; main()"
)


@pytest.fixture(autouse=True)
def files(tmp_path):
    world = cinema(users=150)
    world.ratings.with_columns(place=pl.when(pl.col("rating") > 3).then(pl.lit("home"))).write_csv(
        tmp_path / "events.csv"
    )
    for name, table in (world.tables | {"train": TRAIN, "test": TEST}).items():
        pl.DataFrame(table).write_csv(tmp_path / f"{name}.csv")


@pytest.mark.slow
def test_a_store_takes_tables_and_explains_its_lists_without_any_extra(python, tmp_path):
    def run(*arguments):
        done = python("-c", WITHOUT_EXTRAS, *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    imported = json.loads(run("import", "shop", "events.csv", *TABLES, "--kind", "title=ignore", "--json"))
    kinds = {row["attribute"]: row["kind"] for row in imported["features"]}
    assert kinds == {"favourite": "category", "genre": "category", "title": "ignore"}
    options = "--explain", "--cap", "genre=1", "--diversity", "0.2", "--context", '{"item": "The Last Orbit"}'
    listed = json.loads(run("recommend", "shop", "--user", "viewer-1", *options, "--json"))["items"]
    assert [bool(row["reasons"]) for row in listed] == [True] * 6
    assert len(json.loads(run("onboard", "shop", "--json"))["items"]) == 5
    with palate.Engine(tmp_path / "shop") as engine, palate.Engine() as other:
        engine.put_users([{"user": "=ada", "favourite": "@crime"}])
        run("export", "shop", "--out", "again.csv", "--users", "people.csv")
        other.put_users(tmp_path / "people.csv")
        assert other.users().equals(engine.users())
    assert "'=ada,'@crime" in (tmp_path / "people.csv").read_text()
    assert "attributes of users and items" in run(
        "simulate", "events.csv", *TABLES, "--policy", "bayes-mf", "--steps", "99"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "packages"),
    [
        (["evaluate", "events.csv", "--model", "content", *TABLES], "scikit-learn"),
        (["import", "shop", "--policy", "content"], "scikit-learn"),
        (["rank", "train.csv"], "scikit-learn"),
        (["tune", "events.csv", "--model", "als"], "optuna"),
        (["import", "postgresql:///shops", "events.csv"], '"psycopg[binary]"'),
        (["import", "shop", "events.csv", "--spark", "local"], "pyspark pandas pyarrow"),
    ],
)
def test_a_missing_extra_gets_its_install_command(python, command, packages):
    done = python("-c", WITHOUT_EXTRAS, *command)
    assert (done.returncode, done.stderr.rstrip().endswith(f"pip install {packages}")) == (2, True)


def test_evaluate_takes_tables_context_and_a_split_of_whole_items(palate_cli):
    models = "--model", "fm:context=none", "--model", "fm:context=place"
    done = palate_cli("evaluate", "events.csv", "--split", "items", *TABLES, *models, "--metric", "rmse", "--json")
    without, within = json.loads(done.stdout)
    assert within["rmse"] < 0.85 * without["rmse"]
    assert "genre (category), title (text)" in done.stderr


def test_inspect_shows_kinds(palate_cli):
    assert "crime" in palate_cli("inspect", "--items", "items.csv", "--kind", "genre=list").stdout
    assert "Did you mean genre" in palate_cli("inspect", "--items", "items.csv", "--kind", "gerne=list").stderr


def test_rank_compares_rankers_and_orders_new_rows(palate_cli, tmp_path):
    flags = "--ranker", "linear", "--ranker", "lambdamart:trees=20", "--apply", "test.csv", "--out", "ordered.csv"
    found = json.loads(palate_cli("rank", "train.csv", *flags, "--json").stdout)
    assert [(row["ndcg@10"] > 0.9, next(iter(row["importance"]))) for row in found] == [(True, "good")] * 2
    assert pl.read_csv(tmp_path / "ordered.csv")["row"].sort().to_list() == list(range(1, len(TEST) + 1))
