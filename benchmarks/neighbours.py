"""Finding users' neighbours by hashing, beside the exact search."""

import functools
import time

import numpy as np

from benchmarks.common import print_table
from palate.kernels.neighbours import Compare, overlaps
from palate.kernels.sparse import Sparse, lengths, sparse, transpose
from palate.models.hashing import by_hashing

USERS, ITEMS, TASTES, NEIGHBOURS, ASKED = 500_000, 20_000, 2_000, 20, 1_000


def made_up_users() -> Sparse:
    """Each draws 40 items: half from the 60 of their taste, and half by a power law of popularity."""
    rng, popularity = np.random.default_rng(0), 1 / np.arange(1, ITEMS + 1)
    favourites = rng.integers(ITEMS, size=(TASTES, 60))
    own = favourites[rng.integers(TASTES, size=(USERS, 1)), rng.integers(60, size=(USERS, 20))]
    items = np.sort(np.hstack([own, rng.choice(ITEMS, (USERS, 20), p=popularity / popularity.sum())]))
    kept = np.diff(items, prepend=-1) > 0
    return sparse(np.append(0, kept.sum(axis=1).cumsum()), items[kept], np.ones(kept.sum()))


def hashing() -> None:
    rows = made_up_users()
    sizes, sums, met = lengths(rows), np.zeros((USERS, 4), np.float32), np.zeros(USERS, np.uint32)

    def search(compare: Compare) -> tuple[float, list[np.ndarray]]:
        """The seconds that comparing would take for all users, and the best cosines of the first few."""
        seconds, found = 0.0, []
        for user in range(ASKED + 1):
            began = time.perf_counter()
            others = met[: compare(user, sums, met)]
            seconds += (time.perf_counter() - began) * (user > 0)  # the first call loads the kernels
            cosines = sums[others, 0] / np.sqrt(sizes[user] * sizes[others]) * (others != user)
            found.append(np.sort(cosines)[-NEIGHBOURS:])
            sums[others] = 0
        return seconds * USERS / ASKED, found

    slow, exact = search(functools.partial(overlaps, rows, transpose(rows, ITEMS)))

    def row(tables: int) -> list[str]:
        began = time.perf_counter()
        compare = by_hashing(rows, ITEMS, tables, 10 * NEIGHBOURS, 0)
        built, (seconds, found) = time.perf_counter() - began, search(compare)
        share = np.mean([(own >= best[0]).sum() / NEIGHBOURS for own, best in zip(found, exact, strict=True)])
        return [str(tables), f"{share:.0%}", f"{slow / (built + seconds):.1f}"]

    print_table(
        "500,000 made-up users", ["`hashes`", "Of the 20 nearest, found", "Times faster"], map(row, (50, 100, 200))
    )
