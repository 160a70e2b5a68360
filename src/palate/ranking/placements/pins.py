"""Pins, which fix an item's position."""

import itertools

from palate.ranking.eligibility import Filter, are_eligible
from palate.ranking.placements.settings import Placement, is_active
from palate.ranking.view import StateView


def listed_pins(placement: Placement) -> list[tuple[int, dict[str, str]]]:
    """Each with its position from 0. At one position, those with dates come first."""
    pins = [
        (int(place) - 1, pin)
        for place, own in (placement.pins or {}).items()
        for pin in (own if isinstance(own, list) else [own])
    ]
    return sorted(pins, key=lambda pair: (pair[0], pair[1].keys() == {"item"}))


def pins_of(state: StateView, placement: Placement, user: int, filter: Filter, time: int, first: int) -> dict[int, str]:
    """The eligible items that are pinned after the `first` places of a feed, by their position from there."""
    due = [
        (place - first, pin["item"]) for place, pin in listed_pins(placement) if place >= first and is_active(pin, time)
    ]
    eligible, pins = are_eligible(state, user, filter, [item for _, item in due]), dict[int, str]()
    for place, item in itertools.compress(due, eligible):
        if item not in pins.values():
            pins.setdefault(place, item)
    return pins
