"""Rows to rank, in groups: from an svmlight file, or from a table with a column of groups."""

import contextlib
import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from palate.data.attribute_files import typed
from palate.data.layout import numeric
from palate.data.names import TIERS, TOTALS, plain
from palate.data.paths import PARQUET, ZIP, File, content, decode, files_of, is_paths, label_of, naming
from palate.data.sources import Form, source_table
from palate.data.table import FAULT, LINE
from palate.data.values import likely_decimal, parse_ids, parse_numbers, shown_marks, trimmed
from palate.errors import DataError, brief, unknown
from palate.extras import require
from palate.kernels.arrays import Array, Floats

MAX_CELLS = 500_000_000  # rows times features, which are held as a dense matrix
MAX_FEATURES = 10_000
MAX_VALUE = 1e30

_NAMES = {
    "group": [{"group", "groupid", "qid", "query", "queryid", "searchid"}, *TIERS["user"]],
    "label": [{"label", "relevance", "target", "y"}, TIERS["rating"][0] | {"grade", "engagement", "clicked"}],
}
_SVMLIGHT = re.compile(r"\s*+(#.*+\s++)*+[-+]?[\d.]+([eE][-+]?\d+)?([ \t]+qid:\d+)?[ \t]+\d+:[-+\d.]")
_PEEK = 2**16


class Groups(NamedTuple):
    """Rows in the order of their source."""

    group: pl.Series
    labels: Floats | None
    features: pl.DataFrame
    ids: pl.DataFrame  # columns such as the item's id, which are not features
    sparse: bool = False  # a feature that it lacks is 0

    def rows(self, kept: Array) -> "Groups":
        ids, labels = pl.DataFrame([own.filter(kept) for own in self.ids]), self.labels
        return Groups(
            self.group.filter(kept),
            labels if labels is None else labels[kept],
            self.features.filter(kept),
            ids,
            self.sparse,
        )


def read_groups(source: Any, group: str | None = None, label: str | None = None, decimal: str | None = None) -> Groups:
    """`group` and `label` name a table's columns where their names do not. An svmlight file has `qid:` on each line,
    or beside it a file of group sizes with `.query` added to its name."""
    if isinstance(source, Groups):
        return source
    with naming(label_of(source)):
        files = files_of(source) if is_paths(source) else []
        raw = content(files[0]) if len(files) == 1 and files[0].size() else b""
        if not raw.startswith((PARQUET, ZIP)) and _SVMLIGHT.match((text := decode(raw))[:_PEEK]):
            return _from_svmlight(text, files[0].path)
        return _from_table(source, {"group": group, "label": label}, decimal)


def check_size(rows: int, features: int) -> None:
    if features > MAX_FEATURES or rows * features > MAX_CELLS:
        raise DataError(
            f"it has {rows:,} rows of {features:,} features, and the limits are {MAX_FEATURES:,} features and "
            f"{MAX_CELLS:,} cells."
        )


def _from_svmlight(text: str, path: Path) -> Groups:
    load, lines = require("sklearn.datasets", "Reading svmlight").load_svmlight_file, text.splitlines()

    def parsed(part: list[str]) -> Any:
        X, labels, qids = load(io.BytesIO("\n".join(part).encode()), zero_based=True, query_id=True)
        if not (np.abs(labels) < MAX_VALUE).all() or (np.abs(X.data) > MAX_VALUE).any():
            raise ValueError("a number is too large, or the label is missing")
        return X, labels, qids

    try:
        X, labels, qids = parsed(lines)
    except (ValueError, OverflowError) as error:
        first, last = 0, len(lines)
        while last - first > 1:  # the parser names no line
            first, last, middle = first, (first + last) // 2, last
            with contextlib.suppress(ValueError, OverflowError):
                parsed(lines[first:last])
                first, last = last, middle
        raise DataError(f"line {first + 1} is not like '2 qid:7 1:0.5 4:1' ({brief(str(error))}).") from error
    used, X.indices = np.unique(X.indices, return_inverse=True)
    check_size(len(labels), len(used))
    X = type(X)((X.data, X.indices, X.indptr), shape=(len(labels), len(used)), dtype=np.float32)
    if 0 < len(qids) < len(labels):
        raise DataError(f"only {len(qids):,} of its {len(labels):,} rows have a qid.")
    groups = pl.Series("group", qids if len(qids) else _by_sizes(path, len(labels))).cast(pl.String)
    return Groups(
        groups, labels, pl.DataFrame(X.toarray(), [f"f{n}" for n in used], orient="row"), pl.DataFrame(), True
    )


def _by_sizes(path: Path, rows: int) -> Any:
    names = [Path(name + end) for name in (str(path), str(path).removesuffix(".gz")) for end in (".query", ".group")]
    if not (beside := next(filter(Path.is_file, names), None)):
        raise DataError(f"its rows have no qid, and there is no {names[0].name} with the size of each group.")
    sizes = decode(content(File(beside))).split()
    if not all(size.isdecimal() and len(size) < 12 for size in sizes) or sum(map(int, sizes)) != rows:
        raise DataError(f"{beside.name} must hold whole numbers that add up to its {rows:,} rows.")
    return np.repeat(np.arange(1, len(sizes) + 1), list(map(int, sizes)))


def _find_header(rows: list[list[str]]) -> int:
    """The first row that is as full as most."""
    filled = [sum(map(bool, row)) for row in rows]
    at = next(at for at, count in enumerate(filled) if count >= max(filled, key=filled.count))
    if 2 * len(numeric(rows[at])) > filled[at] and not any(plain(cell) in _NAMES["group"][0] for cell in rows[at]):
        raise DataError("it is not in svmlight form, and has no header. Add one, with the names group and label.")
    return at


def _role(role: str, wanted: str | None, names: list[str]) -> str | None:
    for tier in _NAMES[role] if wanted is None else [{plain(wanted)}]:
        found = [wanted] if wanted in names else [name for name in names if plain(name) in tier]
        if len(found) > 1:
            raise DataError(
                f"{' and '.join(map(brief, found))} could each be the {role}. Name one with --{role}-column."
            )
        if found:
            return found[0]
    if wanted is not None:
        raise DataError(str(unknown("column", wanted, names[:30])))
    return None


def _from_table(source: Any, wanted: dict[str, str | None], decimal: str | None) -> Groups:
    named = set(filter(None, wanted.values()))
    table = source_table(source, Form(_find_header, named))
    if table.cells.is_empty() or table.names is None:
        raise DataError("it has no rows.")
    given = [(name.strip(), trimmed(table.cells[at])) for name, at in zip(table.names, table.columns, strict=False)]
    columns = {name: values for name, values in given if name}
    if len(columns) < sum(bool(name) for name, _ in given):
        raise DataError("two columns have the same name. Rename one.")
    group, label = (_role(role, name, list(columns)) for role, name in wanted.items())
    if group is None or group == label:
        raise DataError(
            f"no column looks like the group. The columns are {brief(list(columns))}. Name it with --group-column."
        )
    kept = TIERS["user"][0] | TIERS["item"][0] | {"id", "doc", "docid", "document"}
    for name, own in columns.items():
        if own.dtype.is_nested() and (name in (group, label) or plain(name) in kept):
            raise DataError(f"the column {brief(name)} holds {own.dtype}. It needs one value a row.")
    groups, likely = parse_ids(columns.pop(group)).alias(group), likely_decimal(shown_marks(table), table.separator)
    labels = parse_numbers(columns.pop(label), decimal, likely).fill_nan(None) if label else None
    faults = {"the group is empty": groups.is_null()}
    faults |= {"it has more fields than the header": table.cells[FAULT].is_not_null()} if FAULT in table.cells else {}
    faults |= {} if labels is None else {"the label is not a number": ~(labels.abs() < MAX_VALUE).fill_null(False)}
    for fault, rows in faults.items():
        if rows.any():
            raise DataError(f"{table.place(table.cells[LINE].filter(rows)[0])}: {fault}.")
    ids = [parse_ids(columns.pop(name)).alias(name) for name in list(columns) if plain(name) in kept]
    check_size(len(groups), len(columns))
    features = [
        own.alias(name)
        if own.dtype != pl.String
        else pl.Series(name, typed(name, own, decimal, likely, table.notes), strict=False)
        for name, own in columns.items()
    ]
    if plain(groups[-1]) in TOTALS:
        table.notes.append(f"the last row, {brief(groups[-1])}, is read as one more group. If it is a sum, delete it.")
    table.warn_of_notes(label_of(source))
    return Groups(groups, None if labels is None else labels.to_numpy(), pl.DataFrame(features), pl.DataFrame(ids))
