"""Synthetic events in the shape of a large site's: long tails of users and of items, and planted tastes."""

import numpy as np
import polars as pl

TASTES = 40
_USERS_AT_ONCE = 20_000


def pairs(counts: np.ndarray, items: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """About `counts` distinct items for each user, in order, with stars.

    Item i is of the kind i mod TASTES. A user has two kinds, which give 70% of their draws and higher ratings.
    """
    parts, liked = [], rng.integers(TASTES, size=(len(counts), 2))
    quality, kindness = rng.normal(0, 0.4, items), rng.normal(0, 0.4, len(counts))
    for first in range(0, len(counts), _USERS_AT_ONCE):
        wanted, keys = counts[first : first + _USERS_AT_ONCE], np.zeros(0, np.int64)
        for _ in range(4):  # a repeat is drawn again
            user = np.repeat(np.arange(len(wanted)), wanted - np.bincount(keys // items, minlength=len(wanted)))
            rank = (50 * ((items / 50 + 1) ** rng.random(len(user)) - 1)).astype(np.int64)  # Zipf's law
            own = rank - rank % TASTES + liked[first + user, rng.integers(2, size=len(user))]
            keys = np.sort(np.append(keys, user * items + np.where(rng.random(len(user)) < 0.7, own, rank) % items))
            keys = keys[np.append(True, keys[1:] != keys[:-1])]
        user, item = first + keys // items, keys % items
        stars = 3 + (liked[user] == item[:, None] % TASTES).any(axis=1) + quality[item] + kindness[user]
        stars = (stars + rng.normal(0, 0.6, len(user))).round().clip(1, 5)
        parts.append((user.astype(np.uint32), item.astype(np.uint32), stars.astype(np.uint8)))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def tailed(users: int, items: int, events: int, seed: int = 0) -> pl.DataFrame:
    """Exactly that many events, each on its own pair, in order of time."""
    rng = np.random.default_rng(seed)
    activity = rng.lognormal(0, 1, users)
    counts = np.minimum(np.ceil(1.2 * events * activity / activity.sum()), items // 4).astype(np.int64)
    user, item, stars = pairs(counts, items, rng)
    order = rng.permutation(len(user))[:events]
    assert len(order) == events, "too dense"
    columns = {
        "user": user[order],
        "item": rng.permutation(items).astype(np.uint32)[item[order]],
        "rating": stars[order],
    }
    return pl.DataFrame(columns).with_columns(time=1_500_000_000 + pl.int_range(events))
