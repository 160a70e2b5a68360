import json
import re

import pytest
from polars.testing import assert_frame_equal

import palate
from palate.cli.output import print_table

RATINGS = "user,item,rating,time\n7,a,5,1700000000\n7,b,1,1700000060\n8,a,4,1700000120\n8,[bold]c,2,1700000180.5\n"


@pytest.fixture(autouse=True)
def ratings(tmp_path):
    (tmp_path / "ratings.csv").write_text(RATINGS)


def document(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_help_imports_nothing_heavy(python):
    done = python("-X", "importtime", "-m", "palate", "--help")
    assert "simulate" in done.stdout
    assert "typer" in done.stderr
    assert not re.search(r"\b(numba|polars|numpy|plotly)\b", done.stderr)


@pytest.mark.parametrize(
    ("typed", "offered"), [("sim", "simulate"), ("tune --tri", "--trials"), ("experiment start --met", "--metric")]
)
def test_a_shell_completes_commands_and_flags(palate_cli, typed, offered):
    words = {"COMP_WORDS": f"palate {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert palate_cli(_PALATE_COMPLETE="complete_bash", **words).stdout.split() == [offered]


def test_a_table_shows_a_terminals_codes_and_markup_as_text(capsys):
    print_table(["Name\x9b"], [["\x1b[2J[bold]Mug"]])
    assert capsys.readouterr().out.split()[::2] == ["Name�", "�[2J[bold]Mug"]


def test_inspect(palate_cli):
    found = document(palate_cli("inspect", "ratings.csv", "--json"))
    reading = {name: found.pop(name) for name in ("columns", "rows", "kinds", "left_out", "hints")}
    assert list(reading["columns"]) == ["user", "item", "rating", "time"]
    assert found == {
        "events": 4,
        "users": 2,
        "items": 3,
        "mean_rating": 3,
        "first_time": "2023-11-14T22:13:20Z",
        "last_time": "2023-11-14T22:16:20.500Z",
    }
    bare = document(palate_cli("inspect", "ratings.csv", "--json", "--rating-column", "none", "--time-column", "none"))
    assert (bare["mean_rating"], bare["first_time"]) == (None, None)


def test_inspect_shows_a_lines_value_as_on_its_invoice(palate_cli, tmp_path):
    (tmp_path / "orders.csv").write_text("user,item,quantity,price\nada,pen,24,0.65\n")
    assert "ada pen 24.0 15.6" in [
        " ".join(line.split()) for line in palate_cli("inspect", "orders.csv").stdout.split("\n")
    ]


def test_import_then_recommend(palate_cli):
    assert "Imported 4 events" in palate_cli("import", "shop", "ratings.csv").stdout
    answer = document(palate_cli("recommend", "shop", "--user", "9", "-k", "2", "--json"))
    assert answer["items"][0]["item"] == "a"
    assert (len(answer["items"]), answer["personalised"]) == (2, False)
    assert "[bold]c" in palate_cli("recommend", "shop", "--user", "7").stdout


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.jsonl", "out.parquet"])
def test_an_export_imports_into_an_equal_store(name, palate_cli, tmp_path):
    with palate.Engine(tmp_path / "shop") as engine:
        engine.import_events(tmp_path / "ratings.csv")
        engine.record("=1+1", "'@home", kind="purchase", count=2, id="-1")
        engine.record('say "hi", é', "007", -0.25)
        slate = engine.recommend(k=2)
        engine.feedback(slate.id, clicked=slate.items[:1])
        engine.feedback(slate.id, ratings={slate.items[0]: 3})
        events = engine.events()
    assert document(palate_cli("export", "shop", "--out", name, "--json"))["events"] == 7
    if name == "out.csv":
        assert "\n'=1+1,''@home,purchase" in (tmp_path / name).read_text()
    assert document(palate_cli("import", "copy", name, "--json"))["events"] == 7
    with palate.Engine(tmp_path / "copy") as engine:
        assert_frame_equal(engine.events(), events)


def test_simulate(palate_cli, tmp_path):
    arguments = "--protocol replay --policy oracle --policy seals:alpha=8000,period=1000 --steps 50 --runs 2 --json"
    oracle, seals = document(palate_cli("simulate", "ratings.csv", *arguments.split(), "--report", "r.html"))
    assert (oracle["policy"], oracle["steps"], oracle["regret"]) == ("oracle", 50, 0)
    assert seals["policy"] == "seals:alpha=8000,period=1000"
    assert seals["regret_low"] <= seals["regret"] <= seals["regret_high"]
    assert seals["seconds"] > 0 < seals["mean_reward"] < oracle["mean_reward"]
    assert (tmp_path / "r.html").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("inspect missing.csv", "missing.csv: No such file"),
        ("inspect *.tsv", "*.tsv"),
        ("import shop ratings.csv --item-column nothing", "no column 'nothing'"),
        ("recommend shop --user 7", "There is no store at"),
        ("recommend shop --all", "--all goes with --out"),
        ("export shop --out events.doc", "End it with .csv"),
        ("evaluate ratings.csv --model alz", "Did you mean als"),
        ("evaluate ratings.csv --test ratings.csv --split time", "not both"),
        ("evaluate ratings.csv --metric ndcg", "as in ndcg@10"),
        ("rules ratings.csv --min-support 5", "from 0 to 1"),
        ("simulate ratings.csv --policy sealz", "Did you mean seals"),
        ("simulate ratings.csv --report nowhere/r.html", "folder that exists"),
        ("simulate ratings.csv --report ratings.csv", "the file being read"),
    ],
)
def test_a_users_error_is_a_short_message_and_status_2(command, message, palate_cli, tmp_path):
    done = palate_cli(*command.split(), "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["ratings.csv"]


@pytest.mark.slow
def test_the_demo_shows_learning(palate_cli, tmp_path):
    backtest, output = palate_cli("demo").stdout.split("2. Four policies")
    ndcg = dict(re.findall(r"^([a-z-]+) +(0\.\d+) ±", backtest, re.MULTILINE))
    assert (max(ndcg, key=ndcg.get), len(ndcg)) == ("auto", 5)
    rates = [
        float(rate) for rate in re.findall(r"^[a-z-]+ +(?:\* )?(0\.\d+) ±", output.split("Paired")[0], re.MULTILINE)
    ]
    assert (len(rates), max(rates), min(rates)) == (4, rates[0], rates[3])
    clicks = [line.rstrip().endswith("clicks") for line in output.splitlines() if " The " in line and "Ada" not in line]
    assert len(clicks) == 15
    assert sum(clicks[10:]) > sum(clicks[:5])
    assert (tmp_path / "palate-demo.html").exists()


def test_evaluate(palate_cli, tmp_path, films):
    films.write_csv(tmp_path / "films.csv")
    arguments = (
        "--split k-fold --folds 2 --model popularity --model bias --metric rmse --metric ndcg@10 --relevant-from 4"
    )
    popularity, bias = document(palate_cli("evaluate", "films.csv", *arguments.split(), "--json"))
    assert (popularity["model"], popularity["rmse"]) == ("popularity", None)
    assert bias["rmse_low"] < bias["rmse"] < bias["rmse_high"] < films["rating"].std()
    assert popularity["ndcg@10"] > bias["ndcg@10"] > 0 < bias["fit_seconds"]
    assert "bias less popularity" in palate_cli("evaluate", "films.csv", *arguments.split()).stdout


def test_rules(palate_cli, tmp_path):
    (tmp_path / "baskets.txt").write_text("tea,milk\ntea, milk,jam\nmilk\njam\n")
    done = palate_cli("rules", "baskets.txt", "--baskets", "--min-support", "0.5", "--min-confidence", "0.9", "--json")
    assert document(done) == [{"if": ["tea"], "then": "milk", "support": 0.5, "confidence": 1, "lift": 4 / 3}]


def test_a_shop_is_run_from_the_command_line(palate_cli, shop, tmp_path):
    def answer(*arguments):
        run = palate_cli(*arguments, "--json")
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout)

    boost, film = '{"where": {"genre": "crime"}, "by": 1000}', "The Last Kiss"
    answer("placement", "put", shop, "sale", "--like", "trending", "--boost", boost, "--pin", f"1={film}")
    first = answer("recommend", shop, "--user", "cookie", "--placement", "sale", "-k", 3, "--field", "genre")
    assert [entry["fields"]["genre"] for entry in first["items"]] == ["romance", "crime", "crime"]
    assert answer("merge", shop, "cookie", "ada") == {"merged": True}
    assert len(answer("recommend", shop, "--user", "ada", "--after", first["slate"])["items"]) == 3
    assert len(answer("audience", shop, film, "-k", 5)) == 5
    answer("export", shop, "--out", "events.csv", "--slates", "slates.csv")
    assert len((tmp_path / "slates.csv").read_text().splitlines()) == 7
    assert "pins: " in palate_cli("placement", "list", shop).stdout
    assert answer("placement", "delete", shop, "sale") == {"found": True}
