import datetime
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import palate
from palate.data import paths

TIMES = [
    datetime.datetime(2024, 1, 31, 10, 5),
    datetime.datetime(2024, 2, 3, 23, 59),
    datetime.datetime(2024, 6, 15),
]
CLEAN = pl.DataFrame(
    {
        "user": ["ada", "7", "ada"],
        "item": ["Café noir", "007", "NA"],
        "rating": [4.5, 0.0, -2.0],
        "time": TIMES,
    }
).with_columns(pl.col("time").dt.replace_time_zone("UTC"))


def text(separator=",", header="user,item,rating,time", time="%Y-%m-%dT%H:%M:%SZ", decimal=".", cell="{}"):
    rows = [header.split(",")] if header else []
    for user, item, rating, at in CLEAN.iter_rows():
        rows.append(
            [
                user,
                item,
                str(rating).replace(".", decimal),
                at.strftime(time) if isinstance(time, str) else str(time(at)),
            ]
        )
    return "".join(separator.join(map(cell.format, row)) + "\n" for row in rows)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return palate.read(tmp_path / "file", **options)

    return read


def workbook(*sheets):
    with xlsxwriter.Workbook(
        file := io.BytesIO(), {"default_date_format": "yyyy-mm-dd hh:mm", "remove_timezone": True}
    ) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for n, row in enumerate(rows):
                sheet.write_row(n, 0, row)
    return file.getvalue()


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


india = datetime.timezone(datetime.timedelta(hours=5, minutes=30))
SAME = {
    **{f"separator {s!r}": text(s) for s in (",", "\t", "::", "|", ";")},
    **{f"no header, {s!r}": text(s, header="") for s in (",", "\t", "::", "|", ";")},
    "decimal commas": text(";", decimal=","),
    "decimal commas, no header": text(";", header="", decimal=","),
    "quoted decimal commas": text(decimal=",", cell='"{}"'),
    "movielens names": text(header="userId,movieId,rating,timestamp"),
    "worded names": text(header="User ID,Product Code,Stars (1-5),Order Date"),
    "shop names": text(header="CUSTOMER_ID,sku,Score,created_at"),
    "reversed": CLEAN.select(reversed(CLEAN.columns)).write_csv(),
    "more columns": CLEAN.with_columns(title=pl.lit('a, "b"\nc'), id=1).write_csv(),
    "index column": CLEAN.to_pandas().to_csv(),
    "empty rows": "\n" + text().replace("\n", "\n\n  \n,,,\n"),
    "spaces": text(cell=" {} "),
    "spaces before quotes": text(", ", cell='"{}"'),
    "trailing separators": text().replace("\n", ",\n"),
    "in a fence": f"```csv\n{text()}```\n",
    "wide digits": text().replace("4.5", "\uff14\uff0e\uff15"),
    "sep line": "sep=;\n" + text(";"),
    "crlf": text().replace("\n", "\r\n"),
    "cr": text().replace("\n", "\r"),
    **{encoding: text().encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")},
    "epoch seconds": text(time=lambda at: int(at.timestamp())),
    "epoch milliseconds": text(time=lambda at: int(at.timestamp() * 1000)),
    "offsets": text(time=lambda at: at.astimezone(india).isoformat()),
    **{
        pattern: text(";", time=pattern)
        for pattern in (
            "%Y-%m-%d %H:%M:%S.000 UTC",
            "%Y/%m/%d %H:%M",
            "%d/%m/%Y %H:%M",
            "%m/%d/%y %I:%M %p",
            "%d.%m.%Y %H:%M:%S",
            "%d-%b-%Y %H:%M",
            "%B %d, %Y %H:%M",
            "%a, %d %b %Y %H:%M:%S +0000",
            "%Y%m%d%H%M%S",
        )
    },
    "date and time apart": text(header="user,item,rating,date,time", time="%Y-%m-%d,%H:%M"),
    "gzip": gzip.compress(text().encode()),
    "parquet": parquet(CLEAN),
    "json lines": CLEAN.write_ndjson(),
    "json array": CLEAN.write_json(),
    "xlsx": workbook([CLEAN.columns, *CLEAN.rows()]),
    "xlsx, no header, after notes": workbook([["Notes"]], [[None, *row] for row in CLEAN.rows()]),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_clean_events(form, read):
    assert_frame_equal(read(SAME[form]), CLEAN)


@pytest.mark.parametrize(
    "content",
    [
        "Ratings, spring 2024\n\n" + text(),
        "Export;;;\n" + text(";"),
        workbook([["Ratings"], [], CLEAN.columns, *CLEAN.rows()]),
    ],
)
def test_a_title_is_left_out_with_a_word(content, read):
    with pytest.warns(palate.PalateWarning, match="1 title"):
        assert_frame_equal(read(content), CLEAN)


def test_a_row_of_units_and_a_sum_are_left_out_with_a_word(read):
    header, rows = text().split("\n", 1)
    with pytest.warns(palate.PalateWarning, match="row of units|is a sum") as notes:
        assert_frame_equal(read(f"{header}\n,,stars,UTC\n{rows}Total,,2.5,\n"), CLEAN)
    assert len(notes) == 2


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        CLEAN.lazy(),
        CLEAN.to_arrow(),
        CLEAN.to_pandas(),
        CLEAN.to_pandas().set_index("user"),
        CLEAN.cast({"item": pl.Categorical}),
    ],
)
def test_tables_of_each_library(table):
    assert_frame_equal(palate.read(table), CLEAN)


def test_typed_ids_become_their_decimal_spelling():
    for users in [7, 8], [7.0, 8.0], [7, "8"], pd.array([7, 8], "Int64"):
        assert palate.read(pd.DataFrame({"user": users, "item": "a"}))["user"].to_list() == ["7", "8"]
    assert palate.read(pa.table({"user": [2**63 - 1], "item": ["a"]}))["user"][0] == str(2**63 - 1)
    with pytest.raises(palate.DataError, match=r"row 2: the user is empty\n.*row 3: the user 1.5 is a fraction"):
        palate.read(pd.DataFrame({"user": [1, np.nan, 1.5, 2, 3], "item": "a"}))


@pytest.mark.parametrize("form", ["csv", "json", "xlsx"])
def test_ids_that_look_missing_or_numeric_stay_as_typed(form, read):
    items = ["NA", "nan", "null", "None", "NULL", "#N/A", "007", "7", "1e3", "7.0"]
    frame = pl.DataFrame({"user": "u", "item": items})
    content = {
        "csv": frame.write_csv(),
        "json": frame.write_ndjson(),
        "xlsx": workbook([frame.columns, *frame.rows()]),
    }[form]
    assert read(content)["item"].to_list() == items


def test_ids_that_look_the_same_are_one(read):
    items = read("user,item\n1,café\n2,cafe\u0301\n3,a\u00a0b\n4,a b\n5,c\u00a0d\n")["item"]
    assert items.to_list() == ["café", "café", "a b", "a b", "c\u00a0d"]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("u,,3,5", "the item is empty"),
        ("u", "the item is empty"),
        ("u,i,NaN,5", "the rating 'NaN' is not a number"),
        ("u,i,four,5", "the rating 'four' is not a number"),
        ("u,i,inf,5", "the rating 'inf' is beyond"),
        ("u,i,1e308,5", "the rating '1e308' is beyond"),
        ("u,i,3,2024-02-30", "the time '2024-02-30' is not a time"),
        ("u,i,3,1e30", "the time '1e30' is not a time"),
        ("u,i,3,5,,,surplus", "it has more fields"),
        (f"u,{'i' * 257},3,5", "the item .* is over 256"),
    ],
)
@pytest.mark.parametrize("note", ["plain\n", '"two\nlines"'])
def test_a_bad_row_is_named_by_its_line_and_skipped_only_on_request(row, reason, note, read):
    content = f"user,item,rating,time,note\r\n\r\nu,i,1,5,{note}\n" + "u,i,1,5\n" * 300 + f"{row}\nu,i,2,5\n"
    with pytest.raises(palate.DataError, match=f"line 305: {reason}(.|\n)*--skip-bad-rows"):
        read(content)
    with pytest.warns(palate.PalateWarning, match=f"1 bad row of 303.\n  line 305: {reason}"):
        assert len(read(content, skip_bad_rows=True)) == 302


@pytest.mark.parametrize(
    ("content", "message", "options", "first"),
    [
        (
            "user,item_id,sku\nu,1,2\n",
            "'item_id' and 'sku' could each be the item.*--item-column",
            {"item": "SKU"},
            ("u", "2"),
        ),
        (
            "who,what,mark\nu,i,3\n",
            "no column looks like the user.*--user-column",
            {"user": "who", "item": 2, "rating": "3"},
            ("u", "i", 3),
        ),
        ("ada,book\nbob,pen\n", "--no-header", {"header": False}, ("ada", "book")),
        ("u,i,500000000\n", "--rating-column", {"rating": "none"}, ("u", "i")),
        ("u;i;1,234\n", "decimals or thousands.*--decimal", {"decimal": "."}, ("u", "i", 1234)),
        (
            "u,i,1,03/04/2024\n",
            "day-first or month-first.*--time-format",
            {"time_format": "month-first"},
            ("u", "i", 1, "2024-03-04"),
        ),
        (
            "u,i,1,03/04/2024\n",
            "day-first or month-first",
            {"time_format": "day-first"},
            ("u", "i", 1, "2024-04-03"),
        ),
        ("u,i,1,45322\n", "--time-format excel", {"time_format": "excel"}, ("u", "i", 1, "2024-01-31")),
        (
            "u,i,1,2024_031\n",
            "--time-format takes a pattern",
            {"time_format": "%Y_%j"},
            ("u", "i", 1, "2024-01-31"),
        ),
        ("milk,eggs,tea\nbread\n", "--baskets", {"baskets": True}, ("1", "milk")),
        (
            workbook([["user", "item"], [1, 2]], [["user", "item"], [3, 4]]),
            "--sheet",
            {"sheet": "Sheet2"},
            ("3", "4"),
        ),
    ],
)
def test_an_ambiguity_names_the_flag_that_settles_it(content, message, options, first, read):
    with pytest.raises(palate.DataError, match=message):
        read(content)
    assert read(content, **options).with_columns(pl.col(pl.Datetime).dt.to_string("%F")).row(0) == first


def archive(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr(name, "u,i\n" * 50_000)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("user,item\n", "no rows"),
        ('user,item\nu,"open\nu,i\n', "line 2 opens a quote"),
        ('user,item,note\nu,i,"12 inch\nu,j,x\nu,k,7"\n', "line 2 opens a quote"),
        ("u,i,1,13/01/2024\nu,i,1,01/13/2024\n", "is day-first and .* is month-first"),
        ('{"user": 1, "item": 2}\n{"user": \n{"user": 1, "item": 3}\n', "line 2: it is not a valid JSON"),
        ('{"user": 1, "item": 2}\n' * 2 + "[" * 100_000, "line 3: it is not a valid JSON"),
        (gzip.compress(text().encode())[:-20], "damaged"),
        (parquet(CLEAN)[:-20], "damaged"),
        (gzip.compress(archive("ratings.csv")), "zip archive"),
        (bytes(range(256)) * 20, "not Parquet, xlsx, or text"),
        ("x," * 5000 + "\n", "limit is 1,000"),
        ('"u",' + "x" * 200_000, "over 131,072 characters"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_an_unusable_file_names_the_cause(content, message, read):
    with pytest.raises(palate.DataError, match=message):
        read(content)


@pytest.mark.parametrize(
    "content",
    [b"u,i\n" * 50_000, gzip.compress(b"u,i\n" * 50_000), archive("xl/sheet.xml")],
    ids=["plain", "gzip", "xlsx"],
)
def test_the_size_limit_counts_decompressed_bytes(content, read, monkeypatch):
    monkeypatch.setattr(paths, "MAX_BYTES", 100_000)
    with pytest.raises(palate.DataError, match="over the limit"):
        read(content)


def test_a_stray_cell_far_from_a_workbooks_table_is_refused(read):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["user", "item"])
        sheet.write("XFD1048576", "oops")
    with pytest.raises(palate.DataError, match="XFD1048576"):
        read(file.getvalue())


def test_rows_without_a_rating_are_clicks(read):
    with pytest.warns(palate.PalateWarning, match="first at line 3, have no rating"):
        assert read("user,item,rating\nu,a,5\nu,b,\n")["kind"].to_list() == ["rating", "click"]
    mixed = pd.DataFrame({"user": 1, "item": [1, 2], "rating": [5, np.nan], "event": ["Rating", "Purchase"]})
    assert palate.read(mixed).select("rating", "kind").rows() == [(5, "rating"), (None, "purchase")]


@given(
    st.lists(
        st.sampled_from([*',;\t|"\n\r {}[]:-.1', "user", "item", "time", "rating", "::", "é", "1/2/2024"]),
        max_size=30,
    )
)
@pytest.mark.filterwarnings("ignore::palate.errors.PalateWarning")
def test_any_text_gives_events_or_a_data_error(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_text("".join(pieces))
    try:
        events = palate.read(path)
    except palate.DataError:
        return
    assert events["user"].null_count() == events["item"].null_count() == 0 < len(events)


@pytest.mark.filterwarnings("ignore::palate.errors.PalateWarning")
@pytest.mark.parametrize(
    ("file", "options", "events"),
    [
        ("book-crossing/ratings.csv", {}, 39_268),
        ("coat/random.csv", {}, 4640),
        ("coat/self-selected.csv", {}, 6960),
        ("depaulmovie/ratings.txt", {}, 5043),
        ("groceries/groceries.csv", {"baskets": True}, 43_367),
        ("jester/ratings.csv.gz", {}, 720_000),
        ("lastfm/user_artists.dat", {}, 92_834),
        ("ml-100k/u.data", {}, 100_000),
        ("ml-100k/u1.test", {}, 20_000),
        ("ml-1m/latest-ratings.dat.gz", {}, 200_042),
        ("ml-1m/ratings.tsv", {}, 1_000_209),
        ("online-retail/online_retail.csv.gz", {"skip_bad_rows": True}, 541_909 - 135_080),
        ("open-bandit/bts-all.csv.gz", {"user": "user_feature_0", "rating": "click"}, 10_000),
        ("yandex-clicks/test.jsonl.gz", {"item": "clicked"}, 35_853),
    ],
)
def test_real_files(real_data, file, options, events):
    assert len(palate.read(real_data / file, **options)) == events
