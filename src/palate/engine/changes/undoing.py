"""Taking a change back, in one transaction. Whatever came after it stays."""

from collections.abc import Collection
from typing import Any

from palate.engine.changes import revising
from palate.engine.changes.batches import Held
from palate.engine.changes.history import SETTINGS, Changes, changes_of, differences, undone_among
from palate.engine.transaction import Append
from palate.engine.transactions import Transactions
from palate.errors import ConflictError, SettingError
from palate.store.log import Log
from palate.store.records import Attributes, Change, PlacementChange, Replacement, Revision
from palate.store.settings import StoreSettings

_NEXT = 2**62  # the number of a change that has yet to be logged


def toggled_by(changes: Changes, undoes: list[int]) -> tuple[set[int], set[int]]:
    """After one more change that `undoes` some: all that are then undone, and those for which that differs from now."""
    undone = undone_among(changes | {_NEXT: Change("undo", "", undoes=undoes)})
    return undone, undone ^ undone_among(changes)


def _value_without(changes: Changes, undone: Collection[int], subject: str) -> dict[str, Any] | None:
    """The settings, or a placement's, had only the other changes been made. Each sets the fields that it changed."""
    steps = {number: own.values[subject] for number, own in changes.items() if own.values and subject in own.values}
    value = next(iter(steps.values()))[0]
    for number, (before, after) in steps.items():
        if number not in undone:
            value = after if None in (value, before, after) else value | differences(before, after)
    return value


def _settings_without(changes: Changes, undone: Collection[int], toggled: Collection[int]) -> dict[str, Any]:
    """Those that the `toggled` changes set."""
    steps = [values[SETTINGS] for number in toggled if SETTINGS in (values := changes[number].values or {})]
    values = (steps and _value_without(changes, undone, SETTINGS)) or {}
    return {name: values[name] for step in steps for name in differences(*step)}


def _rewrite_attributes(log: Log, number: int, change: Change, counts: bool) -> None:
    for entry in list(log.read(number - change.records - 1, number - 1)):
        if isinstance(entry.record, Attributes | Replacement):
            log.rewrite(entry, entry.record._replace(counts=counts))


def _check_stands(changes: Changes, number: int) -> None:
    if number not in changes:
        raise SettingError(f"The store has no change {number}. `palate history` lists them.").at("change")
    if number in (undone := undone_among(changes)):
        later = max(own for own, change in changes.items() if own not in undone and number in (change.undoes or ()))
        raise ConflictError(f"Change {number} is undone already. To bring it back, undo {later}.").at("change")


def _revise(log: Log, append: Append, held: Held, changes: Changes, number: int) -> None:
    undone, toggled = toggled_by(changes, [number])
    if settings := _settings_without(changes, undone, toggled):
        append((log.settings() or StoreSettings())._replace(**settings))
    for name in sorted({name for own in toggled for name in changes[own].values or ()} - {SETTINGS}):
        append(PlacementChange(name, _value_without(changes, undone, name)))
    for own in toggled:
        _rewrite_attributes(log, own, changes[own], own not in undone)
    removed = revising.set_aside(log, revising.batches_to_set_aside(log, undone, toggled))
    revising.top_up(log, append, held._replace(events=max(held.events - removed, 0)), undone, toggled)
    if any(changes[own].records or changes[own].kind == "import" for own in toggled):
        append(Revision())


def undo(transactions: Transactions, number: int) -> int:
    """Returns the number of the undoing, which is a change too."""
    with transactions.view() as replayed:
        held = Held.of(replayed)
    with transactions.log.reader() as log:
        _check_stands(changes := changes_of(log), number)

    def write(log: Log, append: Append) -> None:
        latest = changes | changes_of(log, max(changes))
        _check_stands(latest, number)
        _revise(log, append, held, latest, number)
        what = "an undo" if latest[number].kind == "undo" else f"{latest[number].kind}, {latest[number].summary}"
        append(Change("undo", f"change {number}: {what}", undoes=[number]))

    with transactions.prepared_for(_settings_without(changes, *toggled_by(changes, [number]))):
        return transactions.commit_long(write)[1]
