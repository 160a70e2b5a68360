"""`palate.split`: training and test rows."""

from typing import Any

import numpy as np
import polars as pl

from palate.data.matrix import number_pairs
from palate.data.read import read
from palate.data.table import warn
from palate.data.visits import in_order, is_sorted_by_id
from palate.errors import DataError, unknown
from palate.kernels.arrays import Array
from palate.settings import MAX_SEED, number, whole

SPLITS = ("random", "k-fold", "time", "last-n", "given-n", "items", "users", "last-item", "last-basket")
Parts = tuple[pl.DataFrame, pl.DataFrame]


def split(
    data: Any,
    method: str = "random",
    *,
    test: float = 0.2,
    n: int = 1,
    folds: int = 5,
    seed: int = 0,
    repeats: str = "never",
) -> Any:
    """Split events into `(train, test)`, or for "k-fold" into a list of `folds` such pairs.

    "random" holds out the share `test` of the pairs. "time" holds out that share of the events, after one
    moment common to all users. "last-n" holds out each user's last `n` items, and "given-n" all but a random
    `n`; a user with no more than `n` items stays whole in training. "items" and "users" hold out that share of the
    items or the users, whole. None of these puts a (user, item) pair on both sides, but "time" does if `repeats` is
    "always".

    "last-item" holds out each user's last `n` events, by time and then by row, and "last-basket" all those at their
    last time. Both keep repeats, and leave a user whole in training who would else have nothing there.
    """
    if method not in SPLITS:
        raise unknown("split", method, SPLITS)
    test, n, folds = number("test", test, 0, 1), whole("n", n, 1, 10**9), whole("folds", folds, 2, 100)
    events, rng = read(data), np.random.default_rng(whole("seed", seed, 0, MAX_SEED))
    if method in ("time", "last-n", "last-basket") and ("time" not in events or events["time"].null_count()):
        raise DataError(f"The {method} split needs a time in every row. Name their column with --time-column (time=).")
    if method in ("items", "users"):
        return _parts(events, held_whole(events[method.removesuffix("s")], test, rng))
    if method == "last-item":
        return _parts(events, last_events(events, n))
    if method == "last-basket":
        time = pl.col("time")
        return _parts(events, events.select(((time == time.max()) & (time > time.min())).over("user"))[:, 0].to_numpy())
    matrix, pair = number_pairs(events)
    if method == "time":
        return _at_one_moment(events, pair, test, allows_repeats(repeats))

    # A pair goes where its first row's draw sends it.
    draws = rng.random(len(events))[np.unique(pair, return_index=True)[1]]
    if method == "random":
        held = draws < test
        if 0 < test < 1 < len(draws):
            held[draws.argmin()], held[draws.argmax()] = True, False
        return _parts(events, held[pair])
    if method == "k-fold":
        fold = np.argsort(np.argsort(draws)) % folds
        return [_parts(events, (fold == each)[pair]) for each in range(folds)]

    counts = np.diff(matrix.starts)
    users, first_time = np.repeat(np.arange(len(counts)), counts), np.full(len(draws), np.iinfo(np.int64).max)
    if method == "last-n":
        np.minimum.at(first_time, pair, events["time"].to_physical().to_numpy())
    place = np.argsort(np.lexsort((draws, first_time, users))) - matrix.starts[users]
    kept = counts[users] - n if method == "last-n" else n
    return _parts(events, ((place >= kept) & (counts[users] > n))[pair])


def held_whole(ids: pl.Series, share: float, rng: np.random.Generator) -> Array:
    """For each row, whether its id is among a random share of them. Any share above 0 takes at least one."""
    distinct = ids.unique().sort()
    held = distinct.gather(rng.permutation(len(distinct))[: max(round(share * len(distinct)), share > 0)])
    return ids.is_in(held.implode()).to_numpy()


def allows_repeats(rule: str) -> bool:
    if rule not in ("never", "always"):
        raise unknown("value of repeats", rule, ("never", "always"))
    return rule == "always"


def last_events(events: pl.DataFrame, n: int) -> Array:
    """For each row, whether it is among the last `n` of a user who has more."""
    if "time" not in events and is_sorted_by_id(events):
        raise DataError("This split needs the order of events. These have no times, and are sorted by id.")
    is_last = ((pl.int_range(pl.len()) >= pl.len().cast(int) - n) & (pl.len() > n)).over("user")
    return in_order(events.with_row_index()).select("index", is_last=is_last).sort("index")["is_last"].to_numpy()


def _at_one_moment(events: pl.DataFrame, pair: Array, share: float, keeps_repeats: bool) -> Parts:
    times = events["time"].to_physical().to_numpy()
    cut = np.sort(times)[min(round((1 - share) * len(times)), len(times) - 1)]
    later = times >= cut if cut > times.min() else times > cut
    repeat = later & np.isin(pair, pair[~later]) & (not keeps_repeats)
    if repeat.any():
        warn(
            f"Left out {repeat.sum():,} later events that repeat a user and item of the training part. "
            "To keep them, give --repeats always (repeats=)."
        )
    return _parts(events.filter(~repeat), later[~repeat])


def _parts(events: pl.DataFrame, held: Array) -> Parts:
    if held.all() or not held.any():
        empty = "training" if held.all() else "test"
        raise DataError(f"This split leaves no {empty} rows of the {len(events):,}. Choose another split, or its size.")
    return events.filter(~held), events.filter(held)
