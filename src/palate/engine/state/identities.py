"""Which ids are one person."""

from palate.data.ids import Index

MAX_ALIASES = 1000  # visitors' ids that are merged into one user


class Identities:
    """An alias is a merged visitor's id. It finds its user's row in the index of users."""

    def __init__(self, users: Index, saved: dict[str, list[str]] | None = None) -> None:
        self._users, self._owners, self._aliases = users, dict[str, str](), dict[str, list[str]]()
        for user, aliases in (saved or {}).items():
            self._attach(user, aliases)

    def as_json(self) -> dict[str, list[str]]:
        """A copy."""
        return {user: aliases.copy() for user, aliases in self._aliases.items()}

    def owner(self, id: str) -> str:
        return self._owners.get(id, id)

    def aliases(self, user: str) -> list[str]:
        return self._aliases.get(user, [])

    def owners(self) -> dict[str, str]:
        """A copy, by alias."""
        return self._owners.copy()

    def _attach(self, user: str, aliases: list[str]) -> None:
        self._aliases.setdefault(user, []).extend(aliases)
        for alias in aliases:
            self._owners[alias] = user
            self._users.alias(alias, self._users.row(user))

    def join(self, visitor: str, user: str) -> None:
        """The user has a row, and the visitor no longer has one."""
        self._attach(user, [*self._aliases.pop(visitor, ()), visitor])

    def forget(self, user: str) -> None:
        for alias in self._aliases.pop(user, ()):
            del self._owners[alias]
            self._users.drop_alias(alias)
