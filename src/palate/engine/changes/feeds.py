"""Putting the attributes of items or users, and replacing a catalogue with its feed."""

import itertools
from typing import NamedTuple

from palate.data.attributes import Rows
from palate.data.limits import MAX_ATTRIBUTES
from palate.data.vectors import is_packed, readable
from palate.engine.recording import MORE_MEMORY
from palate.engine.state.state import State
from palate.engine.transaction import Operation, Transaction
from palate.errors import ConflictError, DataError, brief
from palate.store.records import Attributes, Change, Replacement

_ROWS_A_RECORD = 10_000
_MASS_SHARE, _FEW_ITEMS = 0.3, 5  # of the items on offer, that a feed may remove unconfirmed; or else that many


class Effect(NamedTuple):
    """Numbers of items or users."""

    added: int
    changed: int
    removed: int  # that were on offer, and that a whole feed lacks
    offered: int  # before

    @property
    def is_mass_removal(self) -> bool:
        return self.removed > _MASS_SHARE * self.offered and (self.removed > _FEW_ITEMS or self.removed == self.offered)


def effect_of(state: State, side: str, rows: Rows, replace: bool, now: int) -> Effect:
    index, table = (state.items, state.catalogue) if side == "item" else (state.users, state.profiles)
    stored = [(table.rows.get(index.row(id)), row) for id, row in rows.items()]
    added = sum(old is None for old, _ in stored)
    changed = sum(old is not None and any(old.get(name) != own for name, own in row.items()) for old, row in stored)
    if not replace:
        return Effect(added, changed, 0, 0)
    allowed = table.allowed(len(index) + 1, now)
    offered = [id for row, id in enumerate(index.ids) if allowed is None or allowed[row]]
    return Effect(added, changed, sum(id not in rows for id in offered), len(offered))


def check_removal(effect: Effect) -> None:
    if effect.is_mass_removal:
        raise ConflictError(
            f"This feed lacks {effect.removed:,} of the {effect.offered:,} items on offer, so nothing was changed. "
            "If they are really gone, give --confirm (confirm=True)."
        ).at("items")


def _check_vectors(state: State, side: str, rows: Rows) -> None:
    """Those of one attribute must have one length, which only a change to all of them may alter."""
    index, table = (state.items, state.catalogue) if side == "item" else (state.users, state.profiles)
    for name in {name for row in rows.values() for name, value in row.items() if is_packed(value)}:
        replaced = {index.row(id) for id, row in rows.items() if name in row}
        kept = (own[name] for row, own in table.rows.items() if row not in replaced and is_packed(own.get(name)))
        given = (row[name] for row in rows.values() if is_packed(row.get(name)))
        if len(by_size := {len(vector): vector for vector in (*itertools.islice(kept, 1), *given)}) > 1:
            lengths = " and ".join(f"{len(readable(vector)):,}" for vector in list(by_size.values())[:2])
            cure = "Put all the new ones in one call, or give them another name."
            raise DataError(f"Vectors of {brief(name)} would have {lengths} numbers. {cure}").at(f"{side}s")


def put(side: str, rows: Rows, name: str = "", replace: bool = False, confirm: bool = False) -> Operation[int]:
    """`name` is that of the rows' file. Users who came without one are not in the history."""

    def change(transaction: Transaction) -> int:
        state = transaction.replayed.state
        table = state.catalogue if side == "item" else state.profiles
        if len(set(table.names).union(*rows.values())) > MAX_ATTRIBUTES:
            raise DataError(f"The {side}s would have over {MAX_ATTRIBUTES:,} attribute names, the limit.").at(
                f"{side}s"
            )
        _check_vectors(state, side, rows)
        users, items = ((), rows) if side == "item" else (rows, ())
        transaction.replayed.require_room(users, items, 0, f"Adding {len(rows):,} {side}s", MORE_MEMORY)
        effect, first = effect_of(state, side, rows, replace, transaction.now), len(transaction.entries)
        if replace:
            if not confirm:
                check_removal(effect)
            transaction.append(Replacement(list(rows)))
        pairs = list(rows.items())
        for at in range(0, len(pairs), _ROWS_A_RECORD):
            transaction.append(Attributes(side, dict(pairs[at : at + _ROWS_A_RECORD])))
        if (records := len(transaction.entries) - first) and (side == "item" or name):
            summary = f"{effect.added:,} added, {effect.changed:,} changed" + f", {effect.removed:,} removed" * replace
            kind = "feed" if replace else f"{side}s"
            transaction.append(Change(kind, f"{name}: {summary}" if name else summary, records))
        return len(rows)

    return change
