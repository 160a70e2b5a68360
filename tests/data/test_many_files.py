"""Several files as one table."""

import gzip
import io
import subprocess
import sys
import zipfile

import polars as pl
import pytest

import palate
from palate.data import parts, paths
from palate.data.paths import zstd

FIRST, SECOND = "user,item\nkim,007\n", "item,user,rating\nbowl,lee,4\n"
BOTH = [("kim", "007", None), ("lee", "bowl", 4)]
pytestmark = pytest.mark.filterwarnings("ignore:.*have no rating")


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def parquet(text):
    pl.read_csv(text.encode(), schema_overrides={"item": str}).write_parquet(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def save(tmp_path, monkeypatch):
    def save(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    monkeypatch.chdir(tmp_path)
    return save


def both_ways(source):
    """Whole, and as an import reads it."""
    whole = palate.read(source)
    assert pl.concat(parts.read_parts(source, False)).equals(whole)
    return whole


LEFTOVERS = {"d/_SUCCESS": "", "d/.a.csv.crc": "x", "d/_temporary/0/a.parquet": parquet(FIRST), "d/README.txt": "Hello"}


@pytest.mark.parametrize(
    ("files", "source"),
    [
        ({"a.csv": FIRST, "b.csv": SECOND}, ["a.csv", "b.csv", "./a.csv"]),
        ({"d/a.csv": FIRST, "d/b.csv": SECOND, "d/c.csv": "user,item\n", "d/e.csv": ""} | LEFTOVERS, "d"),
        ({"d/a.parquet": parquet(FIRST), "d/b.parquet": parquet(SECOND)} | LEFTOVERS, "d"),
        ({"d/a.parquet": parquet(FIRST), "d/x/b.parquet": parquet(SECOND)} | LEFTOVERS, "d/**/*.parquet"),
        (
            {
                "a.csv.zst": zstd.compress(FIRST.encode()),
                "b.gz": gzip.compress(b'{"user": "lee", "item": "bowl", "rating": 4}'),
            },
            "*",
        ),
        ({"all.zip": zipped(**{"a.csv": FIRST, "b.csv": SECOND, "__MACOSX/._a.csv": "x"})}, "all.zip"),
        (
            {"all [1].zip": zipped(**{"x/a.csv": FIRST, "films.csv": "id,title\n1,A"}), "b": SECOND},
            ["all [1].zip/x/a.csv", "b"],
        ),
    ],
)
def test_parts_are_joined_by_their_columns_names(files, source, save):
    save(files)
    assert both_ways(source)["user", "item", "rating"].rows() == BOTH


@pytest.mark.parametrize("content", [FIRST, parquet(FIRST)])
def test_a_partition_folder_is_a_column(content, save):
    save({f"d/event_type={kind}/day=1/part-0": content for kind in ("add%20to%20cart", "purchase")})
    assert both_ways("d")["kind"].to_list() == ["add to cart", "purchase"]


def test_the_order_of_day_and_month_is_settled_over_all_the_files(save):
    save({"d/a": "user,item,date\n1,2,01/02/2024\n", "d/b": "1,2,13/02/2024\n"})
    assert both_ways("d")["time"].dt.month().to_list() == [2, 2]


def test_a_later_part_keeps_the_first_ones_roles(save, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 1)
    save({"d/a": "app_id,user,product_name\nweb,1,fork\nweb,2,bowl\n", "d/b": "app_id,user,product_name\nweb,3,fork\n"})
    assert both_ways("d")["item"].to_list() == ["fork", "bowl", "fork"]


@pytest.mark.parametrize(
    ("files", "source", "message"),
    [
        ({"d/a.csv": FIRST, "d/b.csv": FIRST + "lee,\n"}, "d", "d/b.csv, line 3: the item is empty"),
        ({"d/a.csv": FIRST, "d/b.parquet.x": parquet(FIRST)[:-9]}, "d", "in d/b.parquet.x, it is damaged"),
        (
            {"a.zip": zipped(events=FIRST, films="item,title\n1,A")},
            "a.zip",
            "Name the one to read, such as a.zip/events",
        ),
        ({"a.zip": zipped(events=FIRST)}, "a.zip/event", "It has 'events'"),
        ({"a.zst": zstd.compress(FIRST.encode() * 99)[:-5]}, "a.zst", "cut short"),
        ({"d/_SUCCESS": ""}, "d", "no file of data"),
        ({}, "*.csv", "no file of data"),
    ],
)
def test_a_fault_names_its_file(files, source, message, save):
    save(files)
    for read in palate.read, palate.Engine().import_events:
        with pytest.raises(palate.DataError, match=message):
            read(source)


def test_limits_hold_for_the_total(save, monkeypatch):
    save({f"d/{n}": FIRST for n in range(4)} | {"a.zip": zipped(**dict.fromkeys("abcd", FIRST))})
    monkeypatch.setattr(paths, "MAX_BYTES", 3 * len(FIRST))
    for source in "d", "a.zip":
        with pytest.raises(palate.DataError, match="over the limit"):
            palate.read(source)
    monkeypatch.setattr(paths, "MAX_FILES", 3)
    with pytest.raises(palate.DataError, match="more than 3 files"):
        palate.read("d")


@pytest.mark.parametrize("content", [FIRST.encode(), gzip.compress(FIRST.encode()), parquet(FIRST)])
def test_a_command_takes_standard_input_beside_a_path(content, save):
    save({"b.csv": SECOND})
    run = subprocess.run([sys.executable, "-m", "palate", "inspect", "-", "b.csv"], input=content, capture_output=True)
    assert run.stdout.startswith(b"2 events by 2 users")
