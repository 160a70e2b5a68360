"""What events outside lists do to a state, one at a time or in the blocks of an import."""

import functools
import math
import zlib

import numpy as np
import orjson
import polars as pl

from palate.data.ids import rows_of
from palate.data.meanings import MEANINGS, SHORTEST_VIEW, UNKNOWN, Meaning
from palate.data.visits import has_order_of_rows
from palate.engine.state.listening import Heard, as_context, follow_scale, listener, note_ratings
from palate.engine.state.state import State
from palate.kernels.arrays import Ints
from palate.kernels.contract import BUYS, DISLIKES, KEEPS_ITEM, NO_CONTEXT, PERSONAL, UNDOES, VIEWS
from palate.kernels.jit import direct
from palate.ranking.request import Request
from palate.signals.age import note_arrivals
from palate.signals.noting import SKIP, Events, as_interaction, note, note_events
from palate.store.records import Block, Event

OTHER_KINDS = "(others)"
_LISTED_KINDS = 100
_note = direct(note)


@functools.lru_cache(maxsize=256)
def _bits_and_weight(meaning: Meaning, is_negative: bool) -> tuple[int, float]:
    """As an `Interaction` has them. An event whose count `is_negative` undoes one of its own kind."""
    if meaning.name == "skip":
        return SKIP, meaning.weight
    if meaning.sign < 0 and not meaning.undoes:
        return DISLIKES, meaning.weight
    undone = MEANINGS[meaning.undoes] if meaning.undoes else meaning
    bits = BUYS * (undone.name == "purchase") if undone.uses_up else KEEPS_ITEM | VIEWS * (undone.name == "view")
    return (bits | UNDOES, -meaning.weight) if meaning.undoes or is_negative else (bits, meaning.weight)


def _order_number(order: str | None) -> int:
    return 0 if order is None else zlib.crc32(order.encode()) | 1


def _count_unknown(state: State, kind: str, events: int) -> None:
    """Anyone can make up kinds, so past a limit they are counted together."""
    is_listed = kind in state.unknown_kinds or len(state.unknown_kinds) < _LISTED_KINDS
    state.unknown_kinds[kind if is_listed else OTHER_KINDS] += events
    state.events += events


def learn_event(state: State, event: Event, now: int, heard: Heard) -> None:
    if event.from_browser and state.items.row(event.item) == len(state.items):
        return
    if (meaning := state.meanings.of(event.kind)) is UNKNOWN:
        _count_unknown(state, event.kind, 1)
        return
    user, item = state.users.add(event.user), state.items.add(event.item)
    is_personal = event.personal or (event.from_browser and meaning.is_trade)  # by the meaning that its kind has now
    state.reserve(1)
    if event.rating is not None and not is_personal:
        note_ratings(state, user, [event.rating])
    rating = math.nan if event.rating is None else event.rating
    count = 1.0 if event.quantity is None else event.quantity
    kind, weight = _bits_and_weight(meaning, count < 0)
    if meaning.name == "view" and event.duration is not None and event.duration < SHORTEST_VIEW:
        kind, weight = KEEPS_ITEM, 0.0
    context = as_context(Request(context=event.context).circumstances) if event.context else NO_CONTEXT
    amounts = weight * abs(count), event.duration or 0.0
    told = as_interaction(state.scale, user, item, rating, kind, *amounts, min(event.time, now), context, False, False)
    if is_personal:
        told = told._replace(kind=told.kind | PERSONAL)
    _note(state.history, listener(state, heard), told, _order_number(event.order))
    state.events += 1


def _contexts(texts: pl.Series) -> tuple[Ints, Ints]:
    """Each event's row in a table of traits, and that table."""
    distinct = texts.drop_nulls().unique()
    traits = [as_context(Request(context=orjson.loads(text)).circumstances) for text in distinct]
    return rows_of(texts, distinct), np.array([*traits, NO_CONTEXT], np.int64)


def _understood(state: State, events: pl.DataFrame) -> pl.DataFrame:
    counts = events["kind"].value_counts().sort("count", "kind", descending=True).rows()
    unknown = {kind: count for kind, count in counts if state.meanings.of(kind) is UNKNOWN}
    for kind, count in unknown.items():
        _count_unknown(state, kind, count)
    return events.filter(~pl.col("kind").is_in(list(unknown))) if unknown else events


def learn_block(state: State, block: Block, now: int, heard: Heard) -> None:
    latest = int(block.events["time"].to_physical().to_numpy().max())
    state.imported_until = max(state.imported_until, latest)
    state.bulk_until = max(state.bulk_until, min(latest, now)) if block.bulk else state.bulk_until
    if (frame := _understood(state, block.events)).is_empty():
        return
    users, items = state.users.add_all(frame["user"]), state.items.add_all(frame["item"])
    state.reserve(max(len(frame), block.expected))
    state.ratings.add_all(frame["rating"])
    follow_scale(state, block.bulk)
    columns = frame["rating"], frame["count"].fill_null(1), frame["duration"].fill_null(0).clip(0)
    ratings, counts, durations = (column.to_numpy(writable=True) for column in columns)
    times = frame["time"].to_physical().clip(None, now).to_numpy(writable=True)
    kinds, orders = frame["kind"].unique(), frame["order"].drop_nulls().unique()
    meant = np.array([[_bits_and_weight(state.meanings.of(kind), sign) for sign in (False, True)] for kind in kinds])
    bits, weights = meant.reshape(-1, 2)[2 * rows_of(frame["kind"], kinds) + (counts < 0)].T
    are_glances = frame.select(state.meanings.are_glances(kinds)).to_series().to_numpy()
    bits[are_glances], weights[are_glances] = KEEPS_ITEM, 0
    numbers = np.array([*map(_order_number, orders), 0])[rows_of(frame["order"], orders)]
    events = Events(
        users, items, ratings, bits.astype(np.int64), weights * abs(counts), durations, times, numbers,
        *_contexts(frame["context"]), has_order_of_rows(frame),
    )  # fmt: skip
    if ends := state.ratings.ends:
        state.outliers += int(np.count_nonzero((events.ratings < ends[0]) | (events.ratings > ends[1])))
    note_events(state.history, listener(state, heard), state.scale, events, block.bulk)
    note_arrivals(state.signals.age, items, times)  # a mere refund tells no signal
    state.events += len(frame)
