"""The tables `keys` and `master_keys`. `sealing.py` says what they are for. Every change is made inside `writing`."""

import contextlib
from collections.abc import Collection
from typing import Any, Protocol

from palate.store.codec import as_json
from palate.store.sealing import bucket_of, new_key, seal, unwrap


class Database(Protocol):
    EACH: str  # a query for the values of a JSON array
    EMPTY: str  # the statement that empties a table and leaves none of its bytes

    def _all(self, statement: str, *values: Any) -> list[Any]: ...

    def _many(self, statement: str, rows: Any) -> None: ...


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, owners: Collection[str]) -> dict[str, bytes]:
        """An owner who has none gets one. So does one whose key is damaged, since it is of no use."""
        database = self._database
        query = "SELECT owner, secret, wrapped FROM keys JOIN master_keys USING (bucket)"
        keys = {}
        for owner, secret, wrapped in database._all(f"{query} WHERE owner IN ({database.EACH})", as_json([*owners])):
            with contextlib.suppress(ValueError):
                keys[owner] = unwrap(secret, wrapped)
        if new := {owner: new_key() for owner in owners if owner not in keys}:
            self._add(new)
        return keys | new

    def _add(self, keys: dict[str, bytes]) -> None:
        buckets = {owner: bucket_of(owner) for owner in keys}
        secrets = self._master_keys(set(buckets.values()))
        rows = [(owner, bucket, seal(secrets[bucket], keys[owner])) for owner, bucket in buckets.items()]
        replacing = "ON CONFLICT (owner) DO UPDATE SET bucket = excluded.bucket, wrapped = excluded.wrapped"
        self._database._many(f"INSERT INTO keys VALUES (?, ?, ?) {replacing}", rows)

    def _master_keys(self, buckets: set[int]) -> dict[int, bytes]:
        database = self._database
        listed = f"SELECT CAST(value AS integer) FROM ({database.EACH}) AS buckets"
        secrets = dict(
            database._all(f"SELECT bucket, secret FROM master_keys WHERE bucket IN ({listed})", as_json([*buckets]))
        )
        if new := {bucket: new_key() for bucket in buckets - secrets.keys()}:
            database._many("INSERT INTO master_keys VALUES (?, ?, 0)", new.items())
        return secrets | new

    def drop(self, owners: Collection[str]) -> None:
        """Their master keys become due for replacing."""
        database = self._database
        database._all(f"DELETE FROM keys WHERE owner IN ({database.EACH})", as_json([*owners]))
        buckets = {bucket_of(owner) for owner in owners}
        database._many("UPDATE master_keys SET due = 1 WHERE bucket = ?", [(bucket,) for bucket in buckets])

    def replace_a_master_key(self) -> bool:
        """Returns whether one was due."""
        database = self._database
        if not (due := database._all("SELECT bucket, secret FROM master_keys WHERE due = 1 LIMIT 1")):
            return False
        ((bucket, old),) = due
        new = new_key()
        rewrapped = []
        for owner, wrapped in database._all("SELECT owner, wrapped FROM keys WHERE bucket = ?", bucket):
            with contextlib.suppress(ValueError):  # a damaged one stays so
                rewrapped.append((seal(new, unwrap(old, wrapped)), owner))
        database._many("UPDATE keys SET wrapped = ? WHERE owner = ?", rewrapped)
        database._all("UPDATE master_keys SET secret = ?, due = 0 WHERE bucket = ?", new, bucket)
        return True

    def rewrite_master_keys(self) -> None:
        """So that the table's pages hold no earlier ones."""
        database = self._database
        rows = database._all("SELECT * FROM master_keys")
        database._all(f"{database.EMPTY} master_keys")
        database._many("INSERT INTO master_keys VALUES (?, ?, ?)", rows)
