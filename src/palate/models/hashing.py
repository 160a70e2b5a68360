"""Finding likely neighbours by MinHash (Broder 1997; Das, Datar, Garg and Rajaram 2007).

Two rows have the same least hash with a probability equal to their Jaccard similarity. Each table puts together the
rows that agree on two such hashes. Those that share most buckets with a row are then compared with it exactly.
"""

import threading

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import kernel
from palate.kernels.neighbours import Compare
from palate.kernels.sparse import Sparse, lengths

_LARGEST_READ = 300  # rows of one bucket. A larger one comes from popular columns, and says little.


@kernel
def _least(rows: Sparse, hashes: Ints, out: Ints) -> None:
    for row in range(len(out)):
        least = len(hashes)
        for column in rows.columns[rows.starts[row] : rows.starts[row + 1]]:
            least = min(least, hashes[column])
        out[row] = least


def hash_tables(rows: Sparse, width: int, tables: int, seed: int) -> tuple[Ints, Ints]:
    """The rows of every table, bucket after bucket; and for each row and table, the stretch of them to read."""
    n, rng = len(rows.starts) - 1, np.random.default_rng(seed)
    members, stretches = np.zeros((tables, n), np.uint32), np.zeros((n, tables, 2), np.uint32)
    least, places = np.zeros((2, n), np.int64), np.arange(n)
    for table in range(tables):
        for out in least:
            _least(rows, rng.permutation(width), out)
        keys = least[0] * (width + 1) + least[1]
        members[table] = order = np.argsort(keys * n + rng.permutation(n))
        edges = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
        first, last = (np.repeat(ends, np.diff(edges)) for ends in (edges[:-1], edges[1:]))
        first = np.clip(places - _LARGEST_READ // 2, first, np.maximum(first, last - _LARGEST_READ))
        stretches[order, table] = np.column_stack([first, np.minimum(last, first + _LARGEST_READ)])
    stretches[lengths(rows) == 0] = 0
    return members, stretches


@kernel
def _colliding(members: Ints, stretches: Ints, most: int, counts: Ints, rows_with: Ints, met: Ints) -> int:
    """List in `met` the `most` rows that are in the most stretches."""
    found = 0
    for table in range(len(members)):
        for other in members[table, stretches[table, 0] : stretches[table, 1]]:
            met[found] = other
            found += counts[other] == 0 and found < len(met) - 1
            counts[other] += 1
    rows_with[:] = 0
    for other in met[:found]:
        rows_with[counts[other]] += 1
    least, room, kept = len(members), most, 0
    while least > 1 and rows_with[least] < room:
        room -= rows_with[least]
        least -= 1
    for other in met[:found]:
        if counts[other] > least or (counts[other] == least and room > 0):
            room -= counts[other] == least
            met[kept] = other
            kept += 1
        counts[other] = 0
    return kept


@kernel
def _compare(rows: Sparse, row: int, others: Ints, own: Floats, sums: Floats) -> None:
    """What `overlaps` sums, for those rows alone. `own` is infinite for each column, before and after."""
    for at in range(rows.starts[row], rows.starts[row + 1]):
        own[rows.columns[at]] = rows.values[at]
    for other in others:
        for at in range(rows.starts[other], rows.starts[other + 1]):
            a = own[rows.columns[at]]
            if a < np.inf:
                b = rows.values[at]
                sums[other, 0] += np.float32(1)
                sums[other, 1] += a * b
                sums[other, 2] += a * a
                sums[other, 3] += b * b
    for at in range(rows.starts[row], rows.starts[row + 1]):
        own[rows.columns[at]] = np.inf


def by_hashing(rows: Sparse, width: int, tables: int, candidates: int, seed: int) -> Compare:
    """A comparison of each row with its `candidates` likeliest neighbours."""
    members, stretches = hash_tables(rows, width, tables, seed)
    local = threading.local()

    def compare(row: int, sums: Floats, met: Ints) -> int:
        if not vars(local):
            local.counts, local.own = np.zeros(len(met), np.uint16), np.full(width, np.inf, np.float32)
        found = _colliding(members, stretches[row], candidates, local.counts, np.zeros(tables + 1, np.int64), met)
        _compare(rows, row, met[:found], local.own, sums)
        return found

    return compare
