"""`palate import --dry-run`: what an import would change."""

import time
from typing import TYPE_CHECKING, Any

import palate
from palate.cli.output import print_json
from palate.cli.store_argument import open_existing
from palate.errors import NoStoreError

if TYPE_CHECKING:
    from palate.data.tables import Features
    from palate.engine.changes.feeds import Effect
    from palate.engine.changes.importing import Outcome


def existing_or_empty(store: str, policy: str | None) -> "palate.Engine":
    """It makes no store."""
    try:
        return open_existing(store)
    except NoStoreError:
        return palate.Engine(policy=policy)


def about_events(outcome: "Outcome") -> str:
    others = [f"{outcome.known:,} more were already there"] * bool(outcome.known)
    others += [f"{outcome.erased:,} were erased"] * bool(outcome.erased)
    corrects = "".join(f", in place of those of change {number}" for number in outcome.corrected)
    return f"{outcome.new:,} events{corrects}" + f" ({', and '.join(others)})" * bool(others)


def about_attributes(side: str, effect: "Effect", replace: bool) -> str:
    removed = f", and {effect.removed:,} of the {effect.offered:,} on offer removed" * bool(replace and effect.offered)
    return f"{effect.added:,} {side} added, {effect.changed:,} changed{removed}"


def effects_of(engine: "palate.Engine", given: "dict[str, Features]", replace: bool) -> "dict[str, Effect]":
    from palate.engine.changes.feeds import effect_of
    from palate.engine.engine import transactions_of

    with transactions_of(engine).view() as replayed:
        now = time.time_ns() // 1000
        return {
            side: effect_of(replayed.state, side.removesuffix("s"), table.rows, replace and side == "items", now)
            for side, table in given.items()
            if table
        }


def report(
    outcome: "Outcome | None", effects: "dict[str, Effect]", settings: dict[str, Any], replace: bool, as_json: bool
) -> None:
    """`settings` are those that would change."""
    if as_json:
        events = {} if outcome is None else {"imported": outcome.new} | outcome._asdict()
        tables = {side: own._asdict() | {"needs_confirming": own.is_mass_removal} for side, own in effects.items()}
        print_json({"dry_run": True} | events | tables | {"settings": settings})
        return
    if outcome:
        print(f"It would import {about_events(outcome)}.")
    if outcome and outcome.is_backfill:
        print("They are older than the store's latest, so it would learn its history again, in order of time.")
    for side, effect in effects.items():
        print(f"It would leave {about_attributes(side, effect, replace and side == 'items')}.")
        if effect.is_mass_removal:
            print("That many removals need --confirm.")
    if settings:
        print(f"It would change the settings {', '.join(settings)}.")
    print("Nothing was changed.")
