"""A log in the SQL that SQLite and PostgreSQL share."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from palate.errors import StoreError
from palate.store import erasure, migration
from palate.store.codec import as_json, encode
from palate.store.log import Appending
from palate.store.records import FORMAT_VERSION, KIND_OF, Entry, Experiment, Feedback, Record, ValueFeedback, event_keys
from palate.store.rows import RowTable, damaged
from palate.store.sealing import digest
from palate.store.settings import StoreSettings

_PROBE_BYTES, _PROBE_SECONDS = 2**18, 0.1


class SQLLog(RowTable):
    """With a backend's connection, transactions and snapshots, it meets `Log`."""

    durable, reconnections = True, 0
    _CREATION: list[str]  # the statements that make a new store's tables

    def migrate(self) -> None:
        """In one transaction, so that a kill leaves the old format whole."""
        if self.version < FORMAT_VERSION:
            self.verify()
            with self.writing(long=True):
                self._read_version()  # another process may have been first
                if self.version < FORMAT_VERSION:
                    migration.to_format_3(self, self._CREATION)
            self.version = FORMAT_VERSION
            self._after_migrating()

    def _after_migrating(self) -> None:
        """Remove what the old format left outside the tables."""

    def _entries(self, condition: str, *values: Any) -> list[Entry]:
        return list(self.sound(self._select(condition, *values), self.entry))

    def append(self, entry: Entry) -> None:
        self.insert(encode(entry))
        self.note_keys(entry)

    def rewrite(self, entry: Entry, record: Record) -> None:
        (row,) = self._select("seq = ?", entry.offset, events="NULL")
        self.replace(row, encode(entry._replace(record=record)))
        self.forget_keys(event_keys(entry.record))

    def read(self, after: int, upto: int, slates: bool = False) -> Iterator[Entry]:
        return self._read(after, upto, () if slates else ["slate"])

    def read_without(self, after: int, upto: int, kinds: Collection[str]) -> Iterator[Entry]:
        return self._read(after, upto, ["slate", *kinds])

    def _read(self, after: int, upto: int, left_out: Collection[str]) -> Iterator[Entry]:
        rows = self.rows(after, upto, f"kind NOT IN {('erased', 'set_aside', *left_out)}")
        entries = self.sound(rows, lambda row: self.entry(row) if row.seq <= upto else self.opened(row))
        return (entry for entry in entries if isinstance(entry, Entry))

    def bytes_by_kind(self, after: int, upto: int) -> dict[str, int]:
        size = "sum(length(body) + coalesce(length(events), 0))"
        return dict(self._all(f"SELECT kind, {size} FROM log WHERE seq > ? AND seq <= ? GROUP BY kind", after, upto))

    def entry_at(self, offset: int) -> Entry | None:
        return next(iter(self._entries("seq = ?", offset)), None)

    def offsets_of(self, kind: type[Record]) -> list[int]:
        return [seq for (seq,) in self._all(f"SELECT seq FROM log WHERE kind = '{KIND_OF[kind]}' ORDER BY seq")]

    def entries_of(self, kind: type[Record], after: int = 0, most: int = -1) -> list[Entry]:
        condition = f"kind = '{KIND_OF[kind]}' AND seq > ? ORDER BY seq DESC LIMIT ?"
        return self._entries(condition, after, most if most > 0 else 2**62)[::-1]

    def live_actions(self, since: int) -> Iterator[Entry]:
        return self.sound(self.rows(0, self.last(), "kind IN ('event', 'feedback') AND time >= ?", since), self.entry)

    def _latest(self, kind: str) -> Any:
        """The last sound entry of a kind."""
        before = 2**62
        while rows := self._select(f"kind = '{kind}' AND seq < ? ORDER BY seq DESC LIMIT 1", before):
            for entry in self.sound(rows, self.entry):
                return entry
            before = rows[0].seq
        return None

    def settings(self) -> StoreSettings | None:
        is_empty = not self.last()  # asked first, since the store may be being made
        if entry := self._latest("settings"):
            return entry.record
        if not is_empty and self.damage is None:
            raise damaged(self.name, f"{self.name} is damaged: it has records, but no settings.")
        return None if is_empty else StoreSettings()

    def experiments(self, most: int = -1) -> list[Entry]:
        return self.entries_of(Experiment, most=most)

    def slate(self, offset: int) -> tuple[Entry | None, Feedback | ValueFeedback | None]:
        shown, feedback = self._entries("seq = ? AND kind = 'slate'", offset), self._entries("slate = ?", offset)
        return shown[0] if shown else None, max(feedback).record if feedback else None  # type: ignore[return-value]

    def slates_since(self, time: int) -> Iterator[Entry]:
        return self.sound(self.rows(self.last_expired(), self.last(), "kind = 'slate' AND time >= ?", time), self.entry)

    def about(self, users: list[str]) -> Iterator[Entry]:
        return erasure.entries_about(self, users)

    def was_shown(self, user: str) -> bool:
        slates = self.rows(self.last_expired(), self.last(), "owner = ?", digest(user))
        return bool(self.expired_slates([user]) or next(slates, None))

    def expired_slates(self, users: list[str]) -> int:
        query = f"SELECT coalesce(sum(slates), 0) FROM expired WHERE owner IN ({self.EACH})"
        return int(self._all(query, as_json(list(map(digest, users))))[0][0])

    def erase(self, users: list[str], appending: Appending) -> set[str]:
        return erasure.erase(self, users, appending)

    def finish_erasures(self, seconds: float, appending: Appending) -> None:
        erasure.finish_interrupted(self, seconds, appending)

    def tombstones(self) -> list[Entry]:
        return self._entries("kind = 'erasure'") + self._entries("kind = 'tombstone'")

    def last_erasure(self) -> int:
        return self._all("SELECT coalesce(max(seq), 0) FROM log WHERE kind = 'erasure'")[0][0]

    def replace_a_master_key(self) -> bool:
        with self.writing():
            return self.keys.replace_a_master_key()

    def last_scrubbed(self) -> int:
        return self._all("SELECT coalesce(max(scrubbed), 0) FROM upkeep")[0][0]

    def mark_scrubbed(self, offset: int) -> None:
        with self.writing():
            self._all("UPDATE upkeep SET scrubbed = ? WHERE scrubbed < ?", offset, offset)

    def probe(self) -> None:
        for text in "x" * _PROBE_BYTES, None:
            with self.writing(patience=_PROBE_SECONDS):
                self._all("UPDATE upkeep SET probe = ?", text)

    def expire(self, before: int, most: int) -> tuple[int, int]:
        after = self.last_expired()
        oldest = "SELECT seq, time FROM log WHERE seq > ? AND kind = 'slate' ORDER BY seq LIMIT ?"
        ((upto,),) = self._all(f"SELECT max(seq) FROM ({oldest}) AS oldest WHERE time < ?", after, most, before)
        old, span = "seq > ? AND seq <= ? AND kind = 'slate'", (after, upto or after)
        rows = self._select(old, *span)
        totals = Counter(self.sound(rows, lambda row: (row.owner or "", self.entry(row).record.policy)))  # type: ignore[union-attr]
        self._count_expired((*key, count) for key, count in totals.items())
        self._all(f"DELETE FROM log WHERE {old}", *span)
        return len(rows), span[1]

    def expired_totals(self) -> list[Any]:
        totals = self._all("SELECT * FROM expired")
        return totals if self.is_sealed else [(user and digest(user), *rest) for user, *rest in totals]

    def _count_expired(self, totals: Iterable[tuple[Any, ...]]) -> None:
        adding = "ON CONFLICT (owner, policy) DO UPDATE SET slates = expired.slates + excluded.slates"
        self._many(f"INSERT INTO expired VALUES (?, ?, ?) {adding}", totals)

    def last_expired(self) -> int:
        return entry.record.upto if (entry := self._latest("expiry")) else 0

    def known(self, keys: list[str]) -> set[str]:
        stored = {digest(key) if self.is_sealed else key.partition("\n")[0]: key for key in keys}
        rows = self._all(f"SELECT id FROM event_ids WHERE id IN ({self.EACH})", as_json([*stored]))
        return {stored[id] for (id,) in rows}

    def fill(self, entries: Iterable[Entry], expired: Iterable[tuple[Any, ...]]) -> None:
        """Give a log that holds at most its settings the contents of another, whole or not at all."""
        self.migrate()
        with self.writing(long=True):
            if self.last() > 1:
                raise StoreError(f"{self.name} is not empty. Name a new store.")
            self._all("DELETE FROM log")
            for entry in entries:
                self.append(entry)
            self._count_expired(expired)

    def copy_to(self, target: "SQLLog") -> int:
        """Returns the last offset."""
        with self.reading():
            self.verify()
            target.fill(map(self.entry, self.rows(0, last := self.last())), self.expired_totals())
        return last
