"""Live events in another system's words: Segment's messages, or any records that an import would read."""

import json
import warnings
from collections import Counter
from typing import Any, NamedTuple

from palate.data.attributes import as_attributes
from palate.data.ids import as_id
from palate.data.names import CONTEXT, TIERS, spellings_of
from palate.data.nested import flattened, json_table
from palate.data.read import Reader
from palate.data.table import BadRows
from palate.engine import operations, recording
from palate.engine.changes import feeds
from palate.engine.transaction import Operation
from palate.engine.transactions import Transactions
from palate.errors import DataError, PalateError, PalateWarning

MAX_RECORDS, _MAX_EVENTS = 10_000, 50_000
_MOST_READINGS = 200  # of parts of a batch, in search of the records that the reader cannot take with the others
_NUMBER = f"{CONTEXT}record number"  # the reader keeps such a field, and so each event names its record
_OF_THE_MESSAGE = "context", "integrations"  # in Segment's. Their page titles and ids are no event's
_ITEM_NAMES = set[str]().union(*TIERS["item"][:2])


def _parsed(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _records_of(body: bytes) -> list[Any]:
    """One object, Segment's `batch`, an array, or JSON Lines. What is not valid JSON is None."""
    if (whole := _parsed(body)) is None:
        records = [_parsed(line) for line in body.splitlines()[: MAX_RECORDS + 1] if line.strip()]
    else:
        records = whole.get("batch", [whole]) if isinstance(whole, dict) else whole
    if not isinstance(records, list) or (whole is None and not any(isinstance(own, dict) for own in records)):
        raise DataError("The body must be a JSON object, a batch or an array of them, or one a line.").at("body")
    if len(records) > MAX_RECORDS:
        raise DataError(f"A request may have {MAX_RECORDS:,} records. Send them in parts.").at("body")
    return records


class _Read(NamedTuple):
    """By the number of each record."""

    events: dict[int, list[recording.Reported]]
    errors: dict[int, str]


def _read_together(records: dict[int, Any], columns: dict[str, str], read: _Read) -> None:
    table = json_table("\n".join(json.dumps(record | {_NUMBER: str(n)}) for n, record in records.items()))
    table.skipped = bad = BadRows(shown=_MAX_EVENTS)
    with warnings.catch_warnings(action="ignore", category=PalateWarning):
        events = Reader(None, skip_bad_rows=True, **columns).events(table)  # type: ignore[arg-type]
    for note in table.notes:
        if note.startswith("left out the "):  # a column that only shares a role's name. One record cannot show that
            raise DataError(note.replace("left out", "it has", 1))
    if len(events) > _MAX_EVENTS:
        raise DataError(f"it has over {_MAX_EVENTS:,} events.")
    numbers = list(records)
    for line, reason in reversed(bad.reasons):
        read.errors[numbers[line - 1]] = reason
    for row in events.drop("propensity", strict=False).iter_rows(named=True):
        number = int(row.pop(_NUMBER))
        context = {name.removeprefix(CONTEXT): row.pop(name) for name in list(row) if name.startswith(CONTEXT)}
        try:
            given = {name: value for name, value in context.items() if value is not None}
            read.events.setdefault(number, []).append(recording.check_event(**row, context=given or None))
        except PalateError as error:
            read.errors[number] = str(error)


def _read(records: dict[int, Any], columns: dict[str, str], read: _Read) -> None:
    """If the reader refuses them all for the sake of some, it is given each half."""
    waiting, readings = [records] * bool(records), 0
    while waiting:
        group, readings = waiting.pop(), readings + 1
        try:
            _read_together(group, columns, read)
        except PalateError as error:
            pairs = list(group.items())
            if len(pairs) > 1 and readings < _MOST_READINGS:
                waiting += dict(pairs[len(pairs) // 2 :]), dict(pairs[: len(pairs) // 2])
            else:
                read.errors.update(dict.fromkeys(group, str(error)))


def _identified(message: dict[str, Any]) -> list[Operation[Any]]:
    """Of Segment's `identify` or `alias`. Only a trait that is text, a number or a truth value is kept."""
    visitor = message.get("anonymousId") or message.get("previousId")
    user = as_id("userId", message.get("userId") or visitor)
    traits = message["traits"] if isinstance(message.get("traits"), dict) else {}
    attributes = as_attributes({name: own for name, own in flattened(traits).items() if not isinstance(own, list)})
    merge = [operations.merge_visitor(as_id("anonymousId", visitor), user)] if visitor else []
    return [*merge, *[feeds.put("user", {user: attributes})] * bool(attributes)]


def _concerns_an_item(message: dict[str, Any]) -> bool:
    return any(own and not _ITEM_NAMES.isdisjoint(spellings_of(name)) for name, own in flattened(message).items())


def ingest(transactions: Transactions, text: bytes, columns: dict[str, str]) -> dict[str, Any]:
    """`columns` name the fields of some roles. A record is taken whole or not at all, and harms no other."""
    records = _records_of(text)
    read, tracked, steps = _Read({}, {}), dict[int, Any](), dict[int, list[Operation[Any]]]()
    for number, record in enumerate(records):
        try:
            if not isinstance(record, dict):
                raise DataError("It is not a valid JSON object.")
            if record.get("type") in ("identify", "alias"):
                steps[number] = _identified(record)
            elif {"userId", "anonymousId"}.isdisjoint(record) or {"type", "properties"}.isdisjoint(record):
                tracked[number] = record
            else:
                message = {name: own for name, own in record.items() if name not in _OF_THE_MESSAGE}
                is_event = "event" in message and ("item" in columns or _concerns_an_item(message))
                tracked |= {number: message} if is_event else {}
        except PalateError as error:
            read.errors[number] = str(error)
    _read(tracked, columns, read)
    events = {number: reports for number, reports in read.events.items() if number not in read.errors}
    steps |= {number: [recording.record(reports)] for number, reports in events.items()}
    planned = [(number, step) for number in sorted(steps) for step in steps[number]]
    recorded, kinds = 0, Counter[str]()
    for (number, _), answer in zip(planned, transactions.commit_all([step for _, step in planned]), strict=True):
        if isinstance(answer, PalateError):
            read.errors[number] = str(answer)
        elif number in events:
            recorded += answer.new
            kinds += answer.unknown_kinds
    rejected = [
        {"record": number, "id": _id_of(records[number]), "error": error}
        for number, error in sorted(read.errors.items())
    ]
    identified = len(steps.keys() - events.keys() - read.errors.keys())
    left_out = len(records) - len(steps.keys() | read.errors.keys())
    counts = {"recorded": recorded, "identified": identified, "left_out": left_out}
    return counts | {"rejected": rejected, "unknown_kinds": dict(kinds)}


def _id_of(record: Any) -> str | None:
    given = isinstance(record, dict) and (record.get("messageId") or record.get("event_id"))
    return ascii(given).strip("'")[:100] if given else None
