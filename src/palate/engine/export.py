"""Users' actions, and the slates that they were shown, as tables for an export."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import orjson
import polars as pl

from palate.data.features import context_values
from palate.data.ids import rows_of
from palate.data.names import CONTEXT, OPTIONAL
from palate.engine.slates import arm_of
from palate.kernels.contract import CLICKED, UNSEEN
from palate.ranking.request import Request
from palate.store.records import EVENT_COLUMNS, EVENT_KEYS, Block, Credit, Entry, Event, Feedback, Shown, ValueFeedback

_ENTRIES = 50_000  # that become one frame
_CONTEXT_COLUMNS = 256
_SLATE_COLUMNS = pl.Schema(
    {"slate": pl.String, "time": pl.Int64, "user": pl.String, "placement": pl.String, "policy": pl.String}
    | {"arm": pl.String, "position": pl.Int32, "item": pl.String, "score": pl.Float64, "propensity": pl.Float64}
    | {"seen": pl.Boolean, "click": pl.Int8, "rating": pl.Float64, "purchases": pl.Int32, "revenue": pl.Float64}
)


def action_frames(entries: Iterable[Entry]) -> Iterator[pl.DataFrame]:
    for blocks, group in itertools.groupby(entries, lambda entry: isinstance(entry.record, Block)):
        if blocks:
            yield from (entry.record.events for entry in group if isinstance(entry.record, Block))
        while some := list(itertools.islice(group, _ENTRIES)):
            rows = [row for entry in some for row in _rows(entry)]
            yield pl.DataFrame(rows, {**EVENT_COLUMNS, "time": pl.Int64}, orient="row").cast(EVENT_COLUMNS)


def all_actions(entries: Iterable[Entry], owners: dict[str, str]) -> pl.DataFrame:
    """Each rating, click and purchase in the entries, once. One from a slate has the slate's id in its own.

    A merged visitor's are given to their user in `owners`. An optional column is left out if no event has it.
    """
    actions = pl.concat([pl.DataFrame(schema=EVENT_COLUMNS), *action_frames(entries)])
    actions = _with_context_columns(actions.drop(name for name in OPTIONAL if not actions[name].count()))
    return actions.filter(pl.col("id").is_null() | EVENT_KEYS.is_last_distinct()).with_columns(
        pl.col("user").replace(owners)
    )


def _as_text(context: dict[str, Any] | None) -> str | None:
    circumstances = Request(context=context).circumstances
    return orjson.dumps(circumstances).decode() if circumstances else None


def _with_context_columns(actions: pl.DataFrame) -> pl.DataFrame:
    """A column of text for each of the commonest names in the contexts, as `palate.read` keeps them."""
    texts = actions["context"].drop_nulls().unique(maintain_order=True)
    contexts = [context_values(orjson.loads(text)) for text in texts]
    names = Counter(name for context in contexts for name in context).most_common(_CONTEXT_COLUMNS)
    places = rows_of(actions["context"], texts)
    return actions.drop("context").with_columns(
        pl.Series(CONTEXT + name, [*(context.get(name) for context in contexts), None], pl.String).gather(places)
        for name, _ in names
    )


def _rows(entry: Entry) -> list[tuple[Any, ...]]:
    record = entry.record
    if not isinstance(record, Feedback):
        return [(*record[: len(EVENT_COLUMNS) - 1], _as_text(record.context))] if isinstance(record, Event) else []
    slate, nothing = f"{record.slate}-{record.token}", [None] * len(record.items)
    earlier = zip(record.earlier_outcomes or nothing, record.earlier_ratings or nothing, strict=True)
    return [
        (
            record.user or f"visitor-{slate}",
            item,
            "click" if rating is None else "rating",
            rating,
            None,
            record.happened_at(entry.time),
            f"{slate}/{at}",
            None,
            None,
            None,
            _as_text(record.context),
        )
        for at, (item, outcome, rating, before) in enumerate(
            zip(record.items, record.outcomes, record.ratings, earlier, strict=True), 1
        )
        if outcome == CLICKED and (outcome, rating) != before
    ]


def all_slates(read: Callable[[], Iterable[Entry]], owners: dict[str, str]) -> pl.DataFrame:
    """A row for each item of each slate. `read` gives the entries, and is called twice."""
    answers, credits = (
        dict[int, tuple[list[int], list[float | None]]](),
        defaultdict[tuple[int, str], list[Credit]](list),
    )
    for _, _, record in read():
        if isinstance(record, Feedback):
            answers[record.slate] = record.outcomes, record.ratings
        elif isinstance(record, ValueFeedback):
            answers[record.slate] = record.outcomes, [None] * len(record.values)
        elif isinstance(record, Credit):
            credits[record.shown, record.item].append(record)

    def rows() -> Iterator[tuple[Any, ...]]:
        for offset, time, slate in read():
            if isinstance(slate, Shown):
                arm = arm_of(slate)
                about = f"{offset}-{slate.token}", time, slate.user, slate.placement, slate.policy, arm
                told = answers.get(offset) or (itertools.repeat(UNSEEN), itertools.repeat(None))
                places = zip(slate.items, slate.scores, slate.propensities, *told, strict=False)
                for at, (item, score, chance, outcome, rating) in enumerate(places, 1):
                    own = credits.get((offset, item), ())
                    yield (
                        *about,
                        at,
                        item,
                        score,
                        chance,
                        outcome != UNSEEN,
                        int(outcome == CLICKED),
                        rating,
                        sum(credit.purchases for credit in own),
                        sum(credit.value for credit in own),
                    )

    frames, every = [pl.DataFrame(schema=_SLATE_COLUMNS)], rows()
    while some := list(itertools.islice(every, _ENTRIES)):
        frames.append(pl.DataFrame(some, _SLATE_COLUMNS, orient="row"))
    return pl.concat(frames).with_columns(pl.col("time").cast(EVENT_COLUMNS["time"]), pl.col("user").replace(owners))
