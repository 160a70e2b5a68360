"""A sheet of an xlsx workbook, as a table of cells."""

import io
import re
import zipfile

import fastexcel

from palate.data.limits import MAX_COLUMNS, MAX_SHEET_CELLS
from palate.data.names import count_names
from palate.data.paths import refuse_above_limit
from palate.data.table import Table, numbered
from palate.errors import DataError, brief


def workbook_table(raw: bytes, sheet: str | None, named: set[str]) -> Table:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        refuse_above_limit(sum(member.file_size for member in archive.infolist()), "its decompressed size")
        if not any(name.startswith("xl/") for name in archive.namelist()):
            raise DataError("it is a zip archive inside another file or a pipe. Unpack it, or name it by its path.")
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                _refuse_vast_sheet(archive.read(name))
    book = fastexcel.read_excel(raw)
    listed = ", ".join(map(brief, book.sheet_names))
    if sheet is not None and sheet not in book.sheet_names:
        raise DataError(f"it has no sheet {brief(sheet)}. Name one of {listed} with --sheet.")
    sheets = {
        name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        for name in ([sheet] if sheet else book.sheet_names)
    }
    tables = [name for name, cells in sheets.items() if cells.width > 1]
    headed = [
        name
        for name in tables
        if any(count_names([*filter(None, row)], named) > 1 for row in sheets[name].head(30).rows())
    ]
    if len(headed or tables) > 1:
        raise DataError(f"several sheets could hold the events: {listed}. Name one with --sheet.")
    chosen = (headed or tables or list(sheets))[0]
    notes = [f"read only the sheet {brief(chosen)}; --sheet names another."] if len(tables) > 1 else []
    return Table(numbered(sheets[chosen]), None, "row", notes)


def _refuse_vast_sheet(xml: bytes) -> None:
    """A sheet is read as one dense block, which a single stray cell can make larger than memory."""
    letters, rows = b"A", 0
    for cell in re.finditer(rb'<c r="([A-Z]+)(\d+)"[^>/]*>', xml):
        letters, rows = max(letters, cell[1], key=lambda name: (len(name), name)), max(rows, int(cell[2]))
    columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
    if columns > MAX_COLUMNS or columns * rows > MAX_SHEET_CELLS:
        raise DataError(
            f"a sheet reaches to {letters.decode()}{rows}, past the limit of {MAX_COLUMNS:,} columns or "
            f"{MAX_SHEET_CELLS:,} cells. Delete what lies outside the table, or save it as CSV."
        )
