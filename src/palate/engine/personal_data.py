"""All that a store holds of one person, as plain JSON."""

from collections.abc import Iterator
from typing import Any

import orjson
import polars as pl

from palate.data.times import as_text
from palate.data.vectors import readable_row
from palate.engine.transactions import Transactions
from palate.store.records import KIND_OF, Attributes, Block, Record, SetAside

_TIMES = "time", "shown_at", "shown_for"


def _parts(record: Record, ids: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Of a record that names others too, only what is this person's."""
    if isinstance(record, Block | SetAside):
        events = record.events.filter(pl.col("user").is_in(ids)).with_columns(pl.col("time").to_physical())
        kind = "event" if isinstance(record, Block) else KIND_OF[SetAside]
        yield from ((kind, event) for event in events.iter_rows(named=True))
    elif isinstance(record, Attributes):
        yield from (
            ("attributes", {"user": id, "attributes": readable_row(record.rows[id])}) for id in ids if id in record.rows
        )
    else:
        fields = record._asdict()
        yield KIND_OF[type(record)], {"count" if name == "quantity" else name: value for name, value in fields.items()}


def personal_data(transactions: Transactions, user: str) -> dict[str, Any]:
    with transactions.view() as replayed:
        state = replayed.state
        ids = [owner := state.identities.owner(user), *state.identities.aliases(owner)]
        attributes = readable_row(state.profiles.rows.get(state.users.row(user), {}))
    with transactions.log.reader() as log:
        records = [
            {"record": kind, "logged": as_text(entry.time)}
            | {
                name: as_text(value) if name in _TIMES and value is not None else value
                for name, value in fields.items()
            }
            for entry in log.about(ids)
            for kind, fields in _parts(entry.record, ids)
        ]
        expired = log.expired_slates(ids)
    held = {"user": owner, "ids": ids, "attributes": attributes, "expired_slates": expired, "records": records}
    return orjson.loads(orjson.dumps(held))  # a copy, which shares nothing with a log in memory
