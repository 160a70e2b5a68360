"""One list of two, by team draft (Radlinski, Kurup and Joachims 2008): they take turns, and a coin says who starts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from palate.data.attributes import spellings
from palate.ranking.listing import Listing
from palate.ranking.view import StateView

Pick = tuple[int, int]  # which list, and the place in it


def draft(
    lists: Sequence[list[str]], rng: np.random.Generator, groups: Mapping[str, set[Any]], most: Mapping[Any, int]
) -> tuple[list[Pick], list[int | None]]:
    """The picks, and each one's team. An item that both lists have in one place keeps it, and is in no team.

    An item is in its `groups`, each of which may have at `most` so many.
    """
    agreed = {place for place, (first, second) in enumerate(zip(*lists, strict=False)) if first == second}
    taken = {lists[0][place] for place in agreed}
    counts = Counter(group for item in taken for group in groups.get(item, ()))
    picks, teams, sizes = list[Pick](), list[int | None](), [0, 0]

    def is_open(item: str) -> bool:
        return item not in taken and all(counts[group] < most[group] for group in groups.get(item, ()))

    for place in range(max(map(len, lists))):
        if place in agreed:
            picks.append((0, place))
            teams.append(None)
            continue
        turn = int(rng.integers(2)) if sizes[0] == sizes[1] else sizes.index(min(sizes))
        offers = [(side, at) for side in (turn, 1 - turn) for at, item in enumerate(lists[side]) if is_open(item)]
        if offers:
            side, at = offers[0]
            picks.append((side, at))
            teams.append(side)
            sizes[side] += 1
            taken.add(lists[side][at])
            counts.update(groups.get(lists[side][at], ()))
    return picks, teams


def interleaved(
    state: StateView, listings: Sequence[Listing], cap: Mapping[str, int], rng: np.random.Generator
) -> tuple[Listing, list[int | None]]:
    """And each item's team. Propensities are unknown."""
    rows = {item: state.catalogue.rows.get(state.items.row(item), {}) for listing in listings for item in listing.items}
    groups = {
        item: {(name, text) for name in cap for text in spellings(row.get(name)) if text} for item, row in rows.items()
    }
    most = {group: cap[group[0]] for of_item in groups.values() for group in of_item}
    picks, teams = draft([listing.items for listing in listings], rng, groups, most)

    def column(name: str) -> Any:
        columns = [getattr(listing, name) for listing in listings]
        if None in columns:
            return None
        return [columns[side][at] if at < len(columns[side]) else None for side, at in picks]

    is_personalised = any(listing.personalised for listing in listings)
    listing = Listing(column("items"), column("scores"), [None] * len(picks), listings[0].eligible, is_personalised)
    return listing._replace(reasons=column("reasons"), features=column("features")), teams
