"""Files with one basket a line: its items, or a mark under the name of each."""

import polars as pl

from palate.data.delimited import split_rows
from palate.data.names import ORDERS, plain
from palate.data.paths import ZIP, File, content, decode
from palate.data.sources import reading
from palate.data.table import LINE, Table
from palate.data.workbooks import workbook_table

_YES, _NO = ["1", "1.0", "true", "t", "yes", "y", "x"], ["0", "0.0", "false", "f", "no", "n", "?", ""]
_TOP = 10  # lines among which a title may be


def _rows(file: File, separator: str | None, sheet: str | None) -> pl.DataFrame:
    """Each line that is not blank, as a list of `cells`, beside its LINE."""
    if (raw := content(file)).startswith(ZIP):
        rows = workbook_table(raw, sheet, set()).cells.select(
            LINE, cells=pl.concat_list(pl.exclude(LINE).fill_null(""))
        )
    else:
        rows = split_rows(decode(raw), separator, set())[0]
    cells = pl.col("cells")
    return rows.with_columns(cells.list.eval(pl.element().str.strip_chars())).filter(cells.list.join("") != "")


def _without_remarks(rows: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """A comment starts with "#", unless items do. A title is set off by a blank line, and is in no basket."""
    first = pl.col("cells").list.first()
    is_marked = rows.select(first.str.starts_with("#")).to_series()
    is_comment = first.str.contains(r"^#( |$)") | (
        first.str.starts_with("#") & (is_marked.sum() < min(_TOP, len(rows) / 2)) & first.str.contains(" ")
    )
    kept = rows.filter(~is_comment)
    lines = kept[LINE].head(_TOP + 1)
    if (gaps := lines.diff() > 1).any() and kept[LINE].diff().gt(1).sum() <= 2:
        above, below = kept[: gaps.arg_max()], kept[gaps.arg_max() :]
        cells = (cells := above["cells"].explode()).filter(cells != "")
        if (
            len(cells) <= 2 * len(above)
            and cells.str.contains(" ").any()
            and not cells.is_in(below["cells"].explode().implode()).any()
        ):
            kept = below
    if len(kept) < len(rows):
        notes.append(f"left out {len(rows) - len(kept):,} lines of titles or comments.")
    return kept


def _from_marks(rows: pl.DataFrame) -> pl.DataFrame | None:
    """Its baskets, if it is a one-hot table. The first column may number them."""
    if len(rows) < 2:
        return None
    names, marks = (
        rows["cells"][0],
        rows[1:].with_columns(place=pl.int_ranges(pl.col("cells").list.len())).explode("cells", "place"),
    )
    is_mark = pl.col("cells").str.to_lowercase().is_in(_YES + _NO)
    if plain(names[0]) in {"", "id", "tid", "basket", "order", "transaction", *ORDERS}:
        marks = marks.filter(pl.col("place") > 0)
    marks = marks.filter((pl.col("place") < len(names)) | (pl.col("cells") != ""))
    if (
        marks.is_empty()
        or not marks.select((is_mark & (pl.col("place") < len(names))).all()).item()
        or names.str.to_lowercase().is_in(_YES + _NO).all()
    ):
        return None
    chosen = marks.filter(pl.col("cells").str.to_lowercase().is_in(_YES))
    return chosen.select(LINE, cells=names.gather(chosen["place"]))


def basket_table(files: list[File], separator: str | None, sheet: str | None) -> Table:
    """A basket's user is the number of its line."""
    frames, notes, before = [], list[str](), 0
    for file in files:
        with reading(f"in {file}, " * (len(files) > 1)):
            rows = _without_remarks(_rows(file, separator, sheet), notes).with_columns(pl.col(LINE) + before)
        frames.append(rows.explode("cells") if (marked := _from_marks(rows)) is None else marked)
        before = rows[LINE].max() or before  # type: ignore[assignment]
    cells = pl.concat(frames).filter(pl.col("cells") != "")
    return Table(
        cells.select(pl.col(LINE).cast(pl.String).alias("0"), pl.col("cells").alias("1"), LINE),
        ["user", "item"],
        notes=notes,
    )
