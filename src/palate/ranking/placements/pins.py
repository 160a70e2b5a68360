"""Pins, which fix an item's position."""

from palate.ranking.eligibility import Filter, are_eligible
from palate.ranking.placements.settings import Placement, is_active
from palate.ranking.view import StateView


def pins_of(
    state: StateView, placement: Placement, user: int, filter: Filter, time: int, places: range
) -> dict[int, str]:
    """The eligible items that are pinned to some `places` of a feed, by their position in that page from 0."""
    due = {
        places.index(int(place) - 1): pin["item"]
        for place, pin in (placement.pins or {}).items()
        if int(place) - 1 in places and is_active(pin, time)
    }
    pins: dict[int, str] = {}
    for (place, item), is_eligible in zip(due.items(), are_eligible(state, user, filter, [*due.values()]), strict=True):
        if is_eligible and item not in pins.values():
            pins[place] = item
    return pins
