"""What is left of each credited purchase, so that its refund can be charged to the same list."""

from typing import Any

from palate.store.records import Credit

_KEPT = 200_000  # pairs of a user and an item: the latest


class Credits:
    """A pair keeps its last credit only."""

    def __init__(self, saved: list[Any] | None = None) -> None:
        self._left = {(own[0], own[1]): Credit(*own) for own in saved or ()}

    def as_json(self) -> list[Any]:
        return list(self._left.values())

    def note(self, credit: Credit) -> None:
        earlier = self._left.pop(key := (credit.user, credit.item), None)
        if credit.purchases > 0:
            self._left[key] = credit
        elif earlier and not credit.purchases:
            self._left[key] = earlier._replace(value=earlier.value + credit.value)
        if len(self._left) > _KEPT:
            del self._left[next(iter(self._left))]

    def after(self, ids: list[str], item: str, more: list[Credit]) -> "Credits":
        """A copy of those ids' credits for an item, with some more."""
        copy = Credits([self._left[id, item] for id in ids if (id, item) in self._left])
        for credit in more:
            copy.note(credit)
        return copy

    def refund(self, ids: list[str], item: str, value: float | None) -> Credit | None:
        """Its credit, if the user with those ids had a credited purchase. Without a value, all of that is refunded."""
        if not (left := next((self._left[id, item] for id in ids if (id, item) in self._left), None)):
            return None
        is_whole = not value or abs(value) >= left.value - 1e-9
        return left._replace(value=-left.value if is_whole else -abs(value or 0), purchases=-is_whole)
