"""Users' actions, and the slates that they were shown, as tables for an export."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from string import ascii_uppercase as LETTERS
from typing import Any

import polars as pl

from palate.data.names import OPTIONAL
from palate.kernels.contract import CLICKED, UNSEEN
from palate.store.records import EVENT_COLUMNS, Block, Credit, Entry, Event, Feedback, Shown

_ENTRIES = 50_000  # that become one frame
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

    A merged visitor's are given to their user in `owners`. `value` and `order` are left out if no event has one.
    """
    actions = pl.concat([pl.DataFrame(schema=EVENT_COLUMNS), *action_frames(entries)])
    actions = actions.drop(name for name in OPTIONAL if not actions[name].count())
    return actions.filter(pl.col("id").is_null() | pl.col("id").is_last_distinct()).with_columns(
        pl.col("user").replace(owners)
    )


def _rows(entry: Entry) -> list[tuple[Any, ...]]:
    record = entry.record
    if not isinstance(record, Feedback):
        return [record[: len(EVENT_COLUMNS)]] if isinstance(record, Event) else []
    slate, nothing = f"{record.slate}-{record.token}", [None] * len(record.items)
    earlier = zip(record.earlier_outcomes or nothing, record.earlier_ratings or nothing, strict=True)
    return [
        (
            record.user or f"visitor-{slate}",
            item,
            "click" if rating is None else "rating",
            rating,
            None,
            entry.time,
            f"{slate}/{at}",
            None,
            None,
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
        defaultdict[tuple[int, str], list[float]](list),
    )
    for _, _, record in read():
        if isinstance(record, Feedback):
            answers[record.slate] = record.outcomes, record.ratings
        elif isinstance(record, Credit):
            credits[record.shown, record.item].append(record.value)

    def rows() -> Iterator[tuple[Any, ...]]:
        for offset, time, slate in read():
            if isinstance(slate, Shown):
                arm = None if slate.arm is None else LETTERS[slate.arm]
                about = f"{offset}-{slate.token}", time, slate.user, slate.placement, slate.policy, arm
                told = answers.get(offset) or (itertools.repeat(UNSEEN), itertools.repeat(None))
                places = zip(slate.items, slate.scores, slate.propensities, *told, strict=False)
                for at, (item, score, chance, outcome, rating) in enumerate(places, 1):
                    values = credits.get((offset, item), ())
                    yield (
                        *about,
                        at,
                        item,
                        score,
                        chance,
                        outcome != UNSEEN,
                        int(outcome == CLICKED),
                        rating,
                        len(values),
                        sum(values),
                    )

    frames, every = [pl.DataFrame(schema=_SLATE_COLUMNS)], rows()
    while some := list(itertools.islice(every, _ENTRIES)):
        frames.append(pl.DataFrame(some, _SLATE_COLUMNS, orient="row"))
    return pl.concat(frames).with_columns(pl.col("time").cast(EVENT_COLUMNS["time"]), pl.col("user").replace(owners))
