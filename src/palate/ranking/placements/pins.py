"""Pins, which fix an item's position."""

from palate.ranking.eligibility import Filter, are_eligible
from palate.ranking.placements.settings import Placement, is_active
from palate.ranking.view import StateView


def pins_of(state: StateView, placement: Placement, user: int, filter: Filter, time: int, first: int) -> dict[int, str]:
    """The eligible items that are pinned after the `first` places of a feed, by their position from there."""
    active = {int(place) - 1: pin["item"] for place, pin in (placement.pins or {}).items() if is_active(pin, time)}
    due = {place - first: item for place, item in sorted(active.items()) if place >= first}
    pins: dict[int, str] = {}
    for (place, item), is_eligible in zip(due.items(), are_eligible(state, user, filter, [*due.values()]), strict=True):
        if is_eligible and item not in pins.values():
            pins[place] = item
    return pins
