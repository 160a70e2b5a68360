"""What users chose after each query. It keeps digests, and not the queries themselves."""

import hashlib
from typing import Any

from palate.data.text import plain_words

_MOST_QUERIES = 100_000  # the latest
_MOST_ITEMS, _MOST_USERS = 50, 20  # of a query, and of each of those


def _key(query: str) -> str:
    return hashlib.blake2b(" ".join(sorted(set(plain_words(query)))).encode(), digest_size=8).hexdigest()


class Queries:
    """A user counts once for an item, however often they choose it."""

    def __init__(self, saved: list[Any] | None = None) -> None:
        self._users: dict[str, dict[int, tuple[int, ...]]] = {
            key: {item: tuple(users) for item, users in items} for key, items in saved or ()
        }

    def __bool__(self) -> bool:
        return bool(self._users)

    def as_json(self) -> list[Any]:
        return [(key, list(items.items())) for key, items in self._users.items()]

    def note(self, query: str, user: int, item: int) -> None:
        key = _key(query)
        items = self._users[key] = self._users.pop(key, {})
        users = items.pop(item, ())
        if len(items) == _MOST_ITEMS:
            del items[min(items, key=lambda own: len(items[own]))]
        items[item] = users if user in users else (*users, user)[-_MOST_USERS:]
        if len(self._users) > _MOST_QUERIES:
            del self._users[next(iter(self._users))]

    def choosers(self, query: str) -> dict[int, int]:
        """How many users chose each item."""
        return {item: len(users) for item, users in self._users.get(_key(query), {}).items()}
