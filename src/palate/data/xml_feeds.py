"""A product feed in XML, as Google Merchant Center takes it: RSS or Atom, with an element for each attribute."""

import re
from collections import defaultdict
from xml.parsers import expat

import polars as pl

from palate.data.limits import MAX_COLUMNS, MAX_DEPTH
from palate.data.table import LINE, Table
from palate.errors import DataError
from palate.memory import require_memory

START = re.compile(r"\s*<(\?xml|!doctype|rss|feed|html)\b", re.IGNORECASE)
_ROWS = "item", "entry"
_CELL_BYTES = 32


class _Rows:
    """What the parser has met. A field with a prefix, such as `g:title`, takes the place of the same one without."""

    def __init__(self, parser: expat.XMLParserType) -> None:
        self.lines, self.columns = list[int](), defaultdict[str, dict[int, str]](dict)
        self._parser, self._depth = parser, 0
        self._path: list[str] | None = None  # within a row
        self._text: list[str] = []
        self._fields = defaultdict[tuple[bool, str], dict[str, None]](dict)  # of this row: each one's distinct values

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise DataError(f"it has elements nested more than {MAX_DEPTH} deep, which is the limit.")
        self._text = [attributes.get("href", "")]
        if self._path is not None:
            self._path.append(tag)
        elif tag.rpartition(":")[2] in _ROWS:
            self._path = []
            self.lines.append(self._parser.CurrentLineNumber)

    def text(self, text: str) -> None:
        if self._path:
            self._text.append(text)

    def end(self, tag: str) -> None:
        self._depth -= 1
        if self._path:
            if text := "".join(self._text).strip():
                name = ".".join(part.rpartition(":")[2] for part in self._path)
                self._fields[":" in self._path[0], name][text] = None
            self._text = []
            self._path.pop()
        elif self._path is not None:
            for (_, name), values in sorted(self._fields.items(), key=lambda field: field[0][0]):
                self.columns[name][len(self.lines) - 1] = "|".join(values)
            self._fields.clear()
            self._path = None
        if max(len(self.columns), len(self._fields)) > MAX_COLUMNS:
            raise DataError(f"its items have more than {MAX_COLUMNS:,} different fields, which is the limit.")


def _refuse_declarations(*_: object) -> None:
    raise DataError(
        "it has a DOCTYPE, which could declare entities, and which a feed has no need of. Is it a web page?"
    )


def xml_table(text: str) -> Table:
    """A field that repeats is a list. No entity is expanded but XML's own."""
    parser = expat.ParserCreate()
    rows = _Rows(parser)
    parser.buffer_text, parser.StartDoctypeDeclHandler = True, _refuse_declarations
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = rows.start, rows.end, rows.text
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        raise DataError(f"it is not valid XML, or is cut short ({error}). Export it again.") from error
    if not rows.columns:
        raise DataError("it has no <item> or <entry> with fields, as a product feed has.")
    count = len(rows.lines)
    require_memory(_CELL_BYTES * len(rows.columns) * count, f"Reading {count:,} items", "Use a part of them.")
    cells = [
        pl.Series(str(n), list(map(values.get, range(count))), pl.String)
        for n, values in enumerate(rows.columns.values())
    ]
    return Table(pl.DataFrame([*cells, pl.Series(LINE, rows.lines, pl.UInt32)]), list(rows.columns))
