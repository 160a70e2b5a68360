"""A sparse matrix on the workers, by user and by item, in blocks of whole rows."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from palate.kernels.arrays import Array, Ints
from palate.kernels.sparse import Sparse, lengths, sparse, transpose


class Shard(NamedTuple):
    rows: Ints  # their numbers in the whole matrix, rising
    cells: Sparse


def _by_item(shard: Shard, items: int, blocks: int) -> Iterator[tuple[int, tuple[Array, ...]]]:
    cells = transpose(shard.cells, items)
    owners = np.repeat(np.arange(items, dtype=np.uint32), lengths(cells))
    for block in range(blocks):
        if len(own := np.flatnonzero(owners % blocks == block)):
            yield block, (owners[own], shard.rows[cells.columns[own]], cells.values[own], cells.weights[own])


def _joined(pieces: Iterable[tuple[Array, ...]]) -> Shard:
    """Each row's cells are in order of user, as on one machine, so that sums round alike."""
    items, users, values, weights = map(np.concatenate, zip(*pieces, strict=True))
    order = np.argsort(items.astype(np.int64) << 32 | users, kind="stable")
    rows, starts = np.unique(items[order], return_index=True)
    return Shard(rows, sparse(np.append(starts, len(order)), users[order], values[order], weights[order]))


def kept(rdd: Any, stack: ExitStack) -> Any:
    """An RDD that stays on the workers, in memory or on disk, until the stack closes."""
    from pyspark import StorageLevel

    stack.callback(rdd.persist(StorageLevel.MEMORY_AND_DISK).unpersist)
    return rdd


class Shards:
    def __init__(self, by_user: Any, users: int, items: int, stack: ExitStack) -> None:
        blocks, self.sizes, by_user = by_user.getNumPartitions(), (users, items), kept(by_user, stack)
        by_item = by_user.flatMap(lambda shard: _by_item(shard, items, blocks)).groupByKey(blocks, int).values()
        self.sides = by_user, kept(by_item.map(_joined), stack)

    def each(self, side: int, function: Callable[[Shard, Any], Any], shared: Any = None) -> list[tuple[Ints, Any]]:
        """Each block's rows, and what `function` makes of the block and of a value that is sent once to each worker."""
        sent = self.sides[side].context.broadcast(shared)
        try:
            return self.sides[side].map(lambda shard: (shard.rows, function(shard, sent.value))).collect()
        finally:
            sent.destroy()

    def counts(self, side: int) -> Ints:
        counts = np.zeros(self.sizes[side], np.int64)
        for rows, own in self.each(side, lambda shard, _: lengths(shard.cells)):
            counts[rows] = own
        return counts


def assembled(blocks: list[tuple[Ints, tuple[Ints, ...]]], rows: int) -> Sparse:
    """One matrix from blocks of some of its rows, each as its rows' lengths, its columns, and maybe its values."""
    counts = np.zeros(rows + 1, np.int64)
    for own, (sizes, *_) in blocks:
        counts[own + 1] = sizes
    starts = counts.cumsum()
    columns, values = np.zeros(starts[-1], np.uint32), np.ones(starts[-1], np.float32)
    for own, (sizes, *parts) in blocks:
        places = np.repeat(starts[own] - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
        for whole, part in zip((columns, values), parts, strict=False):
            whole[places] = part
    return Sparse(starts, columns, values, values)
