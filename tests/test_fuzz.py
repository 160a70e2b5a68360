"""Whatever a user gives, they get a result or a PalateError. `--hypothesis-profile=long` tries far more."""

import contextlib
import gzip
import io
import math

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import palate
from palate.data.attribute_files import read_attributes
from palate.data.click_log import read_click_log
from palate.data.groups import read_groups
from palate.data.impressions import read_impressions
from palate.engine.spool import Spool
from palate.evaluation.evaluate import as_model
from palate.policies.registry import POLICIES, as_policy
from palate.rankers.base import RANKERS, as_ranker

pytestmark = pytest.mark.filterwarnings("ignore::palate.errors.PalateWarning")

ROWS = {"user": ["a", "b"], "item": ["x", "007"], "rating": [4.5, 1], "time": ["2024-01-31", "2024-02-01T10:00Z"]}
TABLE = pl.DataFrame(ROWS | {"click": [1, 0], "propensity": [0.5, 0.1], "position": [1, 2]})
LISTS = pl.DataFrame({"user": ["a", "b"], "items": [["x", "y"], ["y"]], "clicked": [["y"], []]})
READERS = {
    "events": palate.read,
    "import": lambda path: Spool.of(path, False).__exit__(),
    "baskets": lambda path: palate.read(path, baskets=True),
    "attributes": lambda path: read_attributes(path, "item"),
    "impressions": read_impressions,
    "clicks": read_click_log,
    "groups": read_groups,
}


def _saved(table, form):
    getattr(table, f"write_{form}")(file := io.BytesIO())
    return file.getvalue()


FILES = [
    *(_saved(TABLE, form) for form in ("csv", "ndjson", "json", "parquet", "excel")),
    *(_saved(LISTS, form) for form in ("ndjson", "parquet")),
    gzip.compress(_saved(TABLE, "csv"), mtime=0),
    TABLE.write_csv(separator=";").encode("utf-16"),
    b"2 qid:7 1:0.5 4:1 # a\n0 qid:7 2:1e3\n",
]
PIECES = [*(bytes([byte]) for byte in b',;\t|"\n\r {}[]:-.1e\0\xff'), b"null", b"nan", b"9" * 30, b"user", b"item", b""]
EDITS = st.tuples(st.integers(0, 999), st.integers(0, 6), st.sampled_from(PIECES) | st.binary(max_size=3))


@pytest.mark.slow
@pytest.mark.parametrize("reader", READERS)
@given(st.sampled_from(range(len(FILES))), st.lists(EDITS, max_size=3))
def test_a_damaged_file(tmp_path_factory, reader, file, edits):
    content = bytearray(FILES[file])
    for place, length, piece in edits:
        start = place * len(content) // 1000
        content[start : start + length] = piece
    (path := tmp_path_factory.getbasetemp() / "damaged").write_bytes(content)
    with contextlib.suppress(palate.DataError):
        READERS[reader](path)


NAMES = sorted({*POLICIES, *RANKERS})
WORDS = st.sampled_from([*NAMES, *"0 1 -1 0.5 1e400 nan inf auto true none ٣ 1_0 ( ) + = , :".split(), " ", "\0"])  # noqa: SIM905


@pytest.mark.parametrize(
    "parse", [as_policy, lambda spec: as_model(spec)[1], as_ranker], ids=["policy", "model", "ranker"]
)
@given(st.sampled_from(NAMES), st.data())
def test_a_spec_is_refused_or_spells_itself(parse, name, data):
    with contextlib.suppress(palate.SettingError):
        bare = parse(name)
        own = [f"{key}=" for key in getattr(bare, "model", bare).settings] or [""]
        pair = st.builds(str.__add__, st.sampled_from(own), st.lists(WORDS, min_size=1, max_size=5).map("".join))
        parsed = parse(f"{name}:{','.join(data.draw(st.lists(pair | st.text(max_size=5), max_size=2)))}")
        try:
            assert parse(parsed.spec) == parsed
        except palate.SettingError as error:
            pytest.fail(f"{parsed.spec} is accepted and then refused: {error}")


ITEMS = [{"item": n, "price": n / 2, "genre": "abc"[n % 3], "tags": list("abc"[: n % 4])} for n in range(12)]
SCALARS = st.sampled_from([None, True, 0, 2, 2.5, "2", "a", "", math.nan, math.inf, 10**400, "\ud800", b"a"])
NAMED = st.sampled_from(["price", "genre", "tags", "eq", "ne", "in", "not_in", "lt", "gte", "odd", 7, None])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMED, inner, max_size=2))


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    with palate.Engine(tmp_path_factory.mktemp("store"), policy="random") as engine:
        engine.put_items(ITEMS)
        yield engine


@given(st.dictionaries(st.sampled_from(["price", "genre", "tags"]), VALUES, max_size=2) | VALUES)
def test_any_filter(engine, where):
    with contextlib.suppress(palate.DataError, palate.SettingError):
        engine.recommend("ada", where=where)


@given(st.integers(0, 12), st.sets(st.sampled_from("abc")), st.sampled_from("abc"))
def test_a_sound_filter_keeps_what_plain_python_does(engine, limit, genres, tag):
    where = {"price": {"lte": limit / 2}, "genre": {"not_in": list(genres)}, "tags": tag}
    kept = [own for own in ITEMS if own["price"] <= limit / 2 and own["genre"] not in genres and tag in own["tags"]]
    assert set(engine.recommend("ada", 12, where=where).items) == {str(own["item"]) for own in kept}
