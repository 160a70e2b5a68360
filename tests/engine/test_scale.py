"""Large catalogues, large files, and jobs that would not fit."""

import gzip

import numpy as np
import polars as pl
import pytest

import palate
from benchmarks.generated import tailed
from palate.data import parts
from palate.engine import operations, time_order
from palate.engine.slates import preview
from palate.kernels.scan import LARGE
from palate.ranking import retrieval
from palate.ranking.ranker import Ranker
from palate.ranking.request_checks import check_request
from tests.support import learned, logged

EVENTS = tailed(users=3000, items=30_000, events=120_000)


@pytest.fixture
def engine():
    engine = palate.Engine(explore=0.2)
    engine.import_events(EVENTS)
    assert engine.stats()["items"] > LARGE
    engine.put_items([{"item": n, "stock": n % 5, "shelf": n % 3} for n in range(0, 30_000, 2)])
    return engine


@pytest.mark.slow
def test_a_scanned_list_is_the_list_of_the_whole_catalogue(engine, monkeypatch):
    """With every term on, and with trials of the items that came after the import."""
    viewed, rng, pools, widen = EVENTS["item"][:10].to_list(), np.random.default_rng(0), [], Ranker.rank
    for n in range(300):
        slate = engine.recommend(n, candidates=viewed[n % 9 :][:2], context={"device": n % 2})
        engine.feedback(slate.id, [item for item in slate.items if int(item) % 2 == n % 2][:1])
        engine.record(n, f"late-{n % 50}")
    options = [{}, {"where": {"shelf": 1}}, {"exclude": range(15_000)}, {"context": {"item": viewed}, "explain": True}]
    options += [
        {"context": {"device": 1, "item": viewed[0]}, "diversity": 0.2},
        {"diversity": 0.5},
        {"cap": {"shelf": 1}},
    ]
    monkeypatch.setattr(
        Ranker, "rank", lambda *given, **more: pools.extend(pool for _, pool in given[2]) or widen(*given, **more)
    )
    narrowed = trials = 0
    for n, user in enumerate([*map(str, range(138)), "new", None]):
        request = check_request(1 + n % 6, **options[n % 7])
        with engine._transactions.view() as replayed, monkeypatch.context() as patch:
            quick = preview(replayed, user, request)
            narrowed += pools[-1] is not None and len(pools[-1]) < 3000
            patch.setattr(retrieval, "LARGE", 10**9)
            whole = preview(replayed, user, request)
        assert quick._replace(propensities=whole.propensities) == whole
        assert quick.propensities == pytest.approx(whole.propensities)
        trials += any(item.startswith("late") or int(item) not in EVENTS["item"] for item in quick.items)
        slate = engine.recommend(user, 5)
        engine.feedback(slate.id, slate.items[rng.integers(7) :][:1])
    assert (narrowed > 80, trials > 5) == (True, True), (narrowed, trials)


@pytest.mark.slow
def test_requests_share_a_pass_and_a_bad_one_harms_no_other(engine, monkeypatch):
    passes, retrieve = [], retrieval.retrieve
    engine.configure(explore=0)
    monkeypatch.setattr(retrieval, "retrieve", lambda state, asked: passes.append(asked) or retrieve(state, asked))
    requests = [check_request(3), check_request(3, where={"colour": "red"}), check_request(3, diversity=0.5)]
    first, bad, varied = engine._transactions.commit_all([operations.recommend(7, request) for request in requests])
    assert (len(first.items), type(bad), len(varied.items), len(passes)) == (3, palate.DataError, 3, 1)
    assert logged(engine, first)[0].eligible == logged(engine, varied)[0].eligible > LARGE


@pytest.mark.slow
def test_a_new_item_is_reached_and_rises(engine):
    engine.configure(explore=0)
    closed = set(map(str, range(30_000))) - set(EVENTS["item"].cast(str))
    engine.put_items([{"item": "hit"}, *({"item": item, "available": False} for item in closed)])
    shown = []
    for user in range(1500):
        slate = engine.recommend(user, 5)
        engine.feedback(slate.id, {"hit"} & set(slate.items))
        shown.append("hit" in slate.items)
    assert any(shown[:30])
    assert np.mean(shown[-300:]) > 0.5


@pytest.mark.parametrize(
    "model",
    [
        palate.models.ALS(ridge=5, regularization=0.05),
        palate.models.IALS(factors=16, confidence=5, regularization=0.01),
    ],
)
def test_a_models_scan_gives_the_lists_of_all_its_scores(model):
    model.fit(EVENTS, items=[{"item": n, "shelf": n % 3} for n in range(30_000)])
    assert model._fitted.score_bounds
    for options in {}, {"where": {"shelf": 1}, "exclude": range(9000)}, {"repeats": True}:
        quick, whole = (
            model.recommend([*range(70), "new"], **options, candidates=own) for own in (None, model._fitted.items)
        )
        assert quick.drop("item", "score").equals(whole.drop("item", "score"))
        np.testing.assert_allclose(quick["score"], whole["score"], atol=1e-5)
        assert (quick["item"] == whole["item"]).mean() > 0.99


@pytest.fixture
def small_parts(monkeypatch):
    for module, name, size in (parts, "PART_BYTES", 5000), (parts, "_HEAD_BYTES", 500), (parts, "PART_ROWS", 300):
        monkeypatch.setattr(module, name, size)


ROWS = EVENTS.head(2000).with_columns(
    item=pl.format('Café "{}",\nlarge', "item").str.replace("\n", " "), note=pl.lit("two\nlines")
)
SAVED = {
    "plain.csv": lambda path: ROWS.write_csv(path),
    "excel.csv": lambda path: path.write_bytes(ROWS.write_csv(separator=";", line_terminator="\r\n").encode("cp1252")),
    "utf-16.csv": lambda path: path.write_text(ROWS.write_csv(), "utf-16"),
    "headless.gz": lambda path: path.write_bytes(
        gzip.compress(ROWS.drop("note").write_csv(include_header=False).encode())
    ),
    "lines.jsonl": ROWS.write_ndjson,
    "array.json": ROWS.write_json,
    "file.parquet": ROWS.write_parquet,
    "folder": lambda path: [ROWS[n : n + 1000].write_parquet(path / f"{n}.parquet", mkdir=True) for n in (0, 1000)],
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_in_parts_is_the_whole_file(name, small_parts, tmp_path):
    SAVED[name](tmp_path / name)
    found = list(parts.read_parts(tmp_path / name, False))
    assert pl.concat(found).equals(palate.read(ROWS))
    assert (len(found) > 5) == (name not in ("utf-16.csv", "array.json"))


def test_a_bad_row_in_a_late_part_has_its_line_and_imports_nothing(small_parts, tmp_path):
    (tmp_path / "events.csv").write_text(
        ROWS.write_csv() + "ada,tea,five,1500000000,\n" + ROWS.write_csv(include_header=False)
    )
    engine = palate.Engine()
    with pytest.raises(palate.DataError, match="line 4002: the rating 'five'"):
        engine.import_events(tmp_path / "events.csv")
    assert engine.stats()["events"] == 0
    with pytest.warns(palate.PalateWarning, match="line 4002"):
        assert engine.import_events(tmp_path / "events.csv", skip_bad_rows=True) == 4000


def test_ids_count_once_and_spellings_join_across_parts(small_parts, tmp_path, monkeypatch):
    monkeypatch.setattr(time_order, "SORTED_ROWS", 700)
    events = ROWS.with_row_index("event_id")
    twice = pl.concat([events[:1000], events.with_columns(pl.col("item").str.normalize("NFD"))])
    twice.write_parquet(tmp_path / "twice.parquet")
    engine = palate.Engine()
    assert engine.import_events(tmp_path / "twice.parquet") == 2000
    assert engine.stats()["items"] == ROWS["item"].n_unique()


def test_a_job_that_would_not_fit_is_refused_with_its_estimate(films, tmp_path, monkeypatch):
    events, engine = tailed(users=10_000, items=2000, events=300_000), palate.Engine()
    films.write_csv(tmp_path / "films.csv")
    before = learned(engine)
    monkeypatch.setenv("PALATE_MEMORY_GB", "0.001")
    jobs = engine.import_events, palate.models.ALS().fit, palate.simulate, lambda _: palate.read(tmp_path / "films.csv")
    for job in jobs:
        with pytest.raises(palate.SettingError, match=r"would take about 0\.\d+ GB of memory, and 0.001 GB is free"):
            job(events)
    assert learned(engine) == before


def test_the_bad_rows_of_all_parts_are_one_warning_even_where_a_part_has_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 2**14)
    good, bad = [f"{n},{n % 9}" for n in range(9000)], [",7"] * 30_000
    (path := tmp_path / "events.csv").write_text("\n".join(["user,item", *good, *bad]))
    with pytest.warns(palate.PalateWarning, match="30,000 bad rows of 39,000.\n  line 9002") as warned:
        assert palate.Engine(policy="random").import_events(path, skip_bad_rows=True) == 9000
    assert len(warned) == 1
