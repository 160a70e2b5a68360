"""Frequent item sets by Eclat (Zaki 2000), and association rules (Agrawal, Imieliński and Swami 1993).

support(S) is the share of baskets that hold all of S. For a rule A → b, confidence is support(A + b) over
support(A), and lift is confidence over support(b).
"""

import math
from typing import Any

import numpy as np
import polars as pl

from palate.data.matrix import number_pairs
from palate.data.read import chosen, read
from palate.errors import SettingError
from palate.kernels.arrays import Array, Ints
from palate.settings import number, whole

MAX_SETS = 500_000
MAX_BITS = 2**33  # frequent items × baskets: a gigabyte
MAX_WORK = 10**10  # words of baskets intersected


def _count_sets(
    events: pl.DataFrame, min_support: float, max_size: int | None
) -> tuple[dict[tuple[str, ...], int], int]:
    """Each frequent set's number of baskets, and the number of all baskets. A set's items are in one fixed order."""
    min_support = number("min_support", min_support, 0, 1)
    max_size = 10**6 if max_size is None else whole("max_size", max_size, 1, 10**6)
    matrix, _ = number_pairs(events)
    baskets, counts = len(matrix.users), np.bincount(matrix.columns)
    least = max(1, math.ceil(min_support * baskets - 1e-9))
    frequent = np.argsort(counts, kind="stable")[np.count_nonzero(counts < least) :]  # rarest first prunes soonest
    found, work = dict[tuple[str, ...], int](), len(frequent) ** 2 // 2 * (baskets // 64 + 1) * (max_size > 1)

    def refuse_if(exploding: bool) -> None:
        if exploding:
            # Twice the support, or that at which only 200 items are frequent.
            higher = min(1, max(2 * least, np.sort(counts)[-200:][0]) / baskets)
            raise SettingError(
                f"A support of {min_support:g} is too low for this data: the search would pass {MAX_SETS:,} item sets, "
                f"or take too long. Try a higher one, such as --min-support {higher:.2g}, or a lower --max-size."
            )

    def extend(prefix: tuple[str, ...], items: Array, holders: Array, supports: Ints) -> None:
        """`holders` has a row of bits for each of `items`: the baskets that hold it and the whole prefix."""
        nonlocal work
        found.update(zip(((*prefix, item) for item in items), supports.tolist(), strict=True))
        # Every subset of a frequent set is frequent, so one long set already means too many.
        refuse_if(len(found) > MAX_SETS or 2 ** len(prefix) > MAX_SETS or work > MAX_WORK)
        for at in range(len(items) - 1 if len(prefix) + 1 < max_size else 0):
            both = holders[at] & holders[at + 1 :]
            shared = np.bitwise_count(both).sum(axis=1, dtype=np.int64)
            work += both.size * bool(prefix)
            if (kept := np.flatnonzero(shared >= least)).size:
                extend((*prefix, items[at]), items[at + 1 + kept], both[kept], shared[kept])

    refuse_if(len(frequent) * baskets > MAX_BITS or work > MAX_WORK)
    place = np.full(len(counts), -1)
    place[frequent] = np.arange(len(frequent))
    rows, basket = place[matrix.columns], np.repeat(np.arange(baskets, dtype=np.uint64), np.diff(matrix.starts))
    holders, basket = np.zeros((len(frequent), baskets // 64 + 1), np.uint64), basket[rows >= 0]
    np.bitwise_or.at(holders, (rows[rows >= 0], basket // 64), np.uint64(1) << basket % 64)
    extend((), matrix.items.to_numpy()[frequent], holders, counts[frequent])
    return found, baskets


def itemsets(data: Any, min_support: float = 0.01, *, max_size: int | None = None) -> pl.DataFrame:
    """The sets of `items` with at least that `support`, most frequent first. Each user of `data` is one basket."""
    found, baskets = _count_sets(chosen(read(data)), min_support, max_size)
    rows = sorted((-count, sorted(items)) for items, count in found.items())
    columns = {"items": [items for _, items in rows], "support": [-count / baskets for count, _ in rows]}
    return pl.DataFrame(columns, {"items": pl.List(pl.String), "support": pl.Float64})


def rules(
    data: Any, min_support: float = 0.01, min_confidence: float = 0.25, *, max_size: int | None = None
) -> pl.DataFrame:
    """Rules `if` some items `then` one more, with their `support`, `confidence` and `lift`, highest lift first.

    Each user of `data` is one basket. `max_size` bounds the items of a rule, both sides together.
    """
    min_confidence = number("min_confidence", min_confidence, 0, 1)
    found, baskets = _count_sets(chosen(read(data)), min_support, max_size)
    rows = []
    for items, count in found.items():
        for at, then in enumerate(items if len(items) > 1 else ()):
            given = items[:at] + items[at + 1 :]
            if (confidence := count / found[given]) >= min_confidence:
                rows.append(
                    ("\0".join(sorted(given)), then, count / baskets, confidence, confidence * baskets / found[then,])
                )
    schema = {"if": pl.String, "then": pl.String, "support": pl.Float64, "confidence": pl.Float64, "lift": pl.Float64}
    table = pl.DataFrame(rows, schema, orient="row").sort("lift", "if", "then", descending=[True, False, False])
    return table.with_columns(pl.col("if").str.split("\0"))
