"""Reading a table of items or of users."""

from collections.abc import Collection
from typing import Any

import polars as pl

from palate.data import product_files
from palate.data.attributes import Rows, as_attributes, from_mapping, merged
from palate.data.dates import in_iso
from palate.data.ids import as_id
from palate.data.layout import numeric
from palate.data.limits import MAX_TEXT
from palate.data.names import HIDDEN, MISSING, ORDERS, TIERS, TITLES, TOTALS, plain
from palate.data.ontology import RELATIONS, statements_of
from palate.data.paths import is_paths, label_of, naming
from palate.data.sources import Form, source_table
from palate.data.table import FAULT, LINE, BadRows, Table
from palate.data.values import (
    ascii_numbers,
    likely_decimal,
    one_spelling,
    parse_ids,
    parse_numbers,
    shown_marks,
    trimmed,
    without_missing,
)
from palate.data.write import ITEMS_HEADER, USERS_HEADER
from palate.errors import DataError, brief

_TRUTH = dict.fromkeys(["true", "yes", "y", "1"], True) | dict.fromkeys(["false", "no", "n", "0"], False)
_NUMBER = r"^[-+−]?[0-9.,\s']+([eE][-+][0-9]+)?$"
_AMOUNT = r"^\p{Sc}?[-+−]?[\d.,\s']+[\p{Sc}%]?$"


def read_attributes(
    source: Any, side: str, key: str | None = None, decimal: str | None = None,
    known: Collection[str] = (), skip_bad_rows: bool = False, time_format: str | None = None,
) -> Rows:  # fmt: skip
    """The rows of files, a table or a list of mappings, for the `side` "item" or "user". A later row of an id wins.

    The column of ids is the one named `key`, or else the one that holds the most of the events' `known` ids, or else
    the one whose name says so.
    """
    if isinstance(source, list | tuple) and not is_paths(source):
        return merged(from_mapping(mapping, side if key is None else key) for mapping in source)
    label, names = label_of(source), [{plain(key)}] if key else [*TIERS[side][:1], {"id"}, *TIERS[side][1:]]
    with naming(label):
        table = source_table(
            source, Form(lambda rows: _find_header(rows, set[str]().union(*names), side), {key or "id"})
        )
        rows = _from_table(table, side, names, decimal, () if key else known, skip_bad_rows, time_format)
    if rows and len(known) and rows.keys().isdisjoint(known) and is_paths(source):
        table.notes.append(
            f"none of its ids, such as {brief(next(iter(rows)))}, is one of the events', such as "
            f"{brief(next(iter(known)))}. If another column has those, name it with --{side}s-key (key=)."
        )
    table.warn_of_notes(label)
    return rows


def read_ontology(source: Any) -> list[dict[str, Any]]:
    """The rows of a file or a table with the columns term, is_a and same_as."""
    with naming(label_of(source)):
        table = source_table(source, Form(_find_terms_header, {"term"}))
        rows = _ontology_rows(table)
    table.warn_of_notes(label_of(source))
    return rows


def _find_terms_header(rows: list[list[str]]) -> int | None:
    return next((at for at, row in enumerate(rows) if "term" in map(plain, row)), None)


def _ontology_rows(table: Table) -> list[dict[str, Any]]:
    """A row for each cell that names a relation, so that a relation may have several columns."""
    if FAULT in table.cells and len(faults := table.cells.drop_nulls(FAULT)):
        raise DataError(f"{table.place(faults[LINE][0])}: {faults[FAULT][0]}.")
    known = {plain(name): name for name in ("term", *RELATIONS)}
    roles = {column: known.get(plain(table.name_of(column))) for column in table.columns}
    terms = [column for column, role in roles.items() if role == "term"]
    relations = {column: relation for relation in RELATIONS for column, role in roles.items() if role == relation}
    if len(terms) != 1 or not relations:
        raise DataError("it needs a header with the columns term, and is_a or same_as.")
    if unused := [table.name_of(column) for column, role in roles.items() if not role and len(table.sample(column))]:
        table.notes.append(f"left out {', '.join(map(brief, unused))}. An ontology has term, is_a and same_as.")
    rows = []
    cells = [trimmed(table.cells[column]) for column in (*terms, *relations)]
    for line, term, *others in zip(table.cells[LINE], *(column.to_list() for column in cells), strict=True):
        for relation, other in zip(relations.values(), others, strict=True):
            if other not in (None, "-", *MISSING):
                rows.append({"term": term, relation: other})
                try:
                    statements_of(rows[-1])
                except DataError as error:
                    raise DataError(f"{table.place(line)}: {error}") from None
    return rows


def _find_header(rows: list[list[str]], id_names: set[str], side: str) -> int | None:
    """The row that names the ids, or else words on top of numbers. Without one, the ids must be numbers."""
    filled = [sum(map(bool, row)) for row in rows]
    full = [at for at, count in enumerate(filled) if count >= min(2, max(filled))]
    for at in full:
        if 0 in numeric(rows[at]):
            break
        if any(plain(cell) in id_names for cell in rows[at]):
            return at
    if all(0 in numeric(row) for row in rows):
        return None
    if not numeric(rows[full[0]]) and numeric(rows[-1]):
        return full[0]
    raise DataError(f"no row looks like a header. Add one, and call the column of ids {side!r}.")


def _key(
    names: dict[str, str], values: dict[str, pl.Series], side: str, id_names: list[set[str]], known: Collection[str]
) -> str:
    """A column of other numbers may hold known ids by chance, so it must have the name or the form of a key."""
    ids = {column: parse_ids(values[column]).drop_nulls() for column in names if not values[column].dtype.is_nested()}
    tiers = [[column for column in ids if plain(names[column]) in tier] for tier in id_names]
    named, events = next(filter(None, tiers), []), pl.Series(list(known), dtype=pl.String).implode()
    matches = {
        column: own.unique().is_in(events).sum()
        for column, own in ids.items()
        if len(known)
        and (
            any(column in tier for tier in tiers)
            or (own.is_unique().all() and (not named or own.cast(pl.Float64, strict=False).has_nulls()))
        )
    }
    if (most := max(matches.values(), default=0)) > 2 * max((matches.get(column, 0) for column in named), default=0):
        named = [column for column, count in matches.items() if count == most]
    elif most:
        named = [column for column in named if matches[column] == max(map(matches.__getitem__, named))]
    if len(named) > 1:
        named = [column for column in named if ids[column].is_unique().all()] or named
    if len(named) != 1:
        raise DataError(
            f"{'several columns look' if named else 'no column looks'} like the {side}'s id. "
            f"The columns are {', '.join(map(brief, list(names.values())[:20]))}. Name it with --{side}s-key (key=)."
        )
    return named[0]


def _from_table(
    table: Table, side: str, id_names: list[set[str]], decimal: str | None, known: Collection[str], skip: bool,
    time_format: str | None,
) -> Rows:  # fmt: skip
    if table.cells.is_empty() and ",".join(table.names or ()) in (ITEMS_HEADER, USERS_HEADER, "user"):  # an export
        return {}
    if table.cells.is_empty():
        raise DataError("it has no rows.")
    if table.names is None:
        table.notes.append(f"has no header, so its first column is the {side}, and the others are column2 and so on.")
    given = table.names or [side, *(f"column{n + 2}" for n in range(len(table.columns) - 1))]
    values = {column: trimmed(table.cells[column]) for column in table.columns}
    faults = table.cells[FAULT] if FAULT in table.cells else table.cells[LINE].clear(len(table.cells))
    names = {
        column: plain(name) if plain(name) in ("available", "stock") else name.strip() or f"column{int(column) + 1}"
        for column, name in zip(table.columns, given, strict=False)
        if name.strip() or values[column].filter(faults.is_null()).count()
    }
    is_export = ",".join(given).startswith((ITEMS_HEADER, USERS_HEADER))  # which is just as a store had it
    products = product_files.Columns(names, values)
    if is_of_shop := side == "item" and not is_export:
        product_files.fill_ids(products)
    key = _key(names, values, side, id_names, known if table.names else ())
    is_extra = product_files.extra_rows(products, key) if is_of_shop else faults.is_null() & False
    if is_of_shop:
        product_files.read_offers(products, table.notes)
    del names[key]
    if twice := [name for name in set(names.values()) if list(names.values()).count(name) > 1]:
        raise DataError(f"two columns are called {brief(twice[0])}. Rename one.")
    ids = parse_ids(values[key]) if is_export else one_spelling(parse_ids(values[key]))
    ids = ids.set(is_extra, None)
    kept = (ids.is_last_distinct() | ids.is_null() | faults.is_not_null()) & ~is_extra
    if 2 * kept.sum() < len(ids) - is_extra.sum():
        names, values = _of_events(names, values, ids, side, table.notes)
    likely, columns = likely_decimal(shown_marks(table), table.separator), {}
    for column, name in names.items():
        cells = values[column].filter(kept)
        cells = in_iso(name, cells, time_format, table.notes) if cells.dtype == pl.String and not is_export else cells
        columns[name] = typed(name, cells, decimal, likely, table.notes)
    if (
        side == "item"
        and "available" not in columns
        and (hidden := next((name for name in columns if plain(name) in HIDDEN), None))
    ):
        columns["available"] = [
            None if own is None else not _TRUTH.get(str(own).lower(), False) for own in columns[hidden]
        ]
    rows = _checked_rows(
        table, side, [column.filter(kept) for column in (table.cells[LINE], faults, ids)], columns, skip
    )
    if plain(ids[-1] or "") in TOTALS:
        table.notes.append(f"the last row, {brief(ids[-1])}, is read as one more {side}. If it is a sum, delete it.")
    if repeats := int((~kept & ~is_extra).sum()):
        table.notes.append(f"{repeats:,} rows repeat an earlier {side}, and the last one holds.")
    return rows


def _checked_rows(table: Table, side: str, places: list[pl.Series], columns: dict[str, list[Any]], skip: bool) -> Rows:
    """`places` are each row's line, fault and id."""
    rows, bad = Rows(), BadRows(among=len(places[0]))
    for line, fault, id, *row in zip(*places, *columns.values(), strict=True):
        try:
            if fault or id is None:
                raise DataError(f"{fault or f'the {side} is empty'}.")
            rows[as_id(side, id)] = as_attributes(dict(zip(columns, row, strict=True)))
        except DataError as error:
            if not skip:
                raise DataError(
                    f"{table.place(line)}: {error} Mend it, or give --skip-bad-rows (skip_bad_rows=True)."
                ) from None
            bad.count += 1
            bad.add(table, line, str(error))
    if bad.count and not rows:
        raise DataError(str(bad))
    table.notes += [f"left out {bad}"] * bool(bad.count)
    return rows


def _of_events(
    names: dict[str, str], values: dict[str, pl.Series], ids: pl.Series, side: str, notes: list[str]
) -> tuple[dict[str, str], dict[str, pl.Series]]:
    """In a table of events, such as invoices: the columns that describe the id.

    An item gets each one's usual value. A user, and an item's stock, get the last that was filled.
    """
    of_events = ORDERS.union(
        *(tiers[0] for role, tiers in TIERS.items() if role not in (side, "value", "label")),
        *TIERS["time"],
        TIERS["kind"][1],
    )
    if left := [name for name in names.values() if plain(name) in of_events]:
        notes.append(f"left out {', '.join(map(brief, left))}, which describe an event rather than its {side}.")
    names = {column: name for column, name in names.items() if name not in left}
    filled = pl.DataFrame({column: values[column] for column in names} | {"id": ids})
    for column, name in names.items():
        if side == "item" and name not in ("available", "stock") and not filled[column].dtype.is_nested():
            filled = filled.with_columns(uses=pl.col(column).count().over("id", column))
            filled = filled.with_columns(pl.when(pl.col("uses") == pl.max("uses").over("id")).then(column))
    return names, filled.with_columns(pl.exclude("id").forward_fill().over("id")).to_dict()


def typed(name: str, values: pl.Series, decimal: str | None, likely: str | None, notes: list[str]) -> list[Any]:
    """A column's values. Text becomes numbers only if all of it does, and none is a code such as 007."""
    if name == "available":
        texts = parse_ids(values).to_list()
        return [text and _TRUTH.get(text.lower(), text) for text in texts]
    if values.dtype.is_float() or values.dtype.is_decimal():
        return values.cast(pl.Float64).fill_nan(None).to_list()
    if values.dtype != pl.String:
        return (values.cast(pl.String) if values.dtype.is_temporal() else values).to_list()
    if name.endswith(":token_seq") and not any(plain(name) in tier for tier in TITLES):  # RecBole's lists
        return values.str.replace_all(" +", "|").to_list()
    given = without_missing(values)
    plain_numbers, codes = ascii_numbers(given).str.contains(_NUMBER), given.str.contains(r"^\+|^0\d|^\d{16,}$").any()
    if name == "stock" or (given.count() and plain_numbers.all() and not codes):
        parsed = parse_numbers(given, decimal, likely)
        if name == "stock" or parsed.count() == given.count():
            return [text if number is None else number for text, number in zip(given, parsed, strict=True)]
    odd = given.filter(~plain_numbers)
    if len(odd) and not codes and 2 * given.str.contains(_AMOUNT).sum() > given.count():
        notes.append(f"{brief(name)} is read as text, not as numbers, because of {brief(odd[0])}.")
    return [
        text.split("|") if len(text or "") > MAX_TEXT and "|" in text else text for text in values
    ]  # an exported list
