"""Errors that a user can cause. Each message names the cause and the cure."""

import difflib
import re
from collections.abc import Iterable
from typing import Self

_URL, _PASSWORD = re.compile(r"(postgres\w{0,2}:/*|://)(\S*)"), re.compile(r"(password=)[^&\s]*")


def without_password(text: str) -> str:
    """Text in which any database URL is safe to show."""
    text = _URL.sub(lambda url: f"{url[1]}***@{url[2].rpartition('@')[2]}" if "@" in url[2] else url[0], text)
    return _PASSWORD.sub(r"\1***", text)


class PalateError(Exception):
    """The base of every error that is the caller's to fix."""

    field: str | None = None

    def __init__(self, message: str = "") -> None:
        super().__init__(without_password(message))

    def at(self, field: str) -> Self:
        """This error, marked with the argument that caused it."""
        self.field = field
        return self


class DataError(PalateError, ValueError):
    """A file, table or value cannot be used as it is."""


class SettingError(PalateError, ValueError):
    """A name or setting is unknown or out of range."""


class ConflictError(SettingError):
    """A change was meant for a placement or an experiment that has since been replaced."""


class StoreError(PalateError):
    """A store cannot be opened or written."""


class NoStoreError(StoreError):
    """There is none at that place."""


class DamagedStoreError(StoreError):
    """A store holds something other than what was written to it."""


class BusyStoreError(StoreError):
    """Another process held a lock for too long."""


class UncertainCommitError(StoreError):
    """The database was lost while it committed, so the change may or may not have been made."""


class UnknownSlateError(PalateError):
    """Feedback names a slate that this store never showed."""


class ExpiredSlateError(UnknownSlateError):
    """Feedback names a slate that the store no longer keeps."""


class PalateWarning(UserWarning):
    """Something was left out or assumed, and the work went on."""


def unknown(what: str, name: object, valid: Iterable[str]) -> SettingError:
    """The error for a name that is not among `valid`, with the nearest ones that are."""
    valid = list(valid)
    near = difflib.get_close_matches(str(name).lower(), valid)
    hint = f" Did you mean {' or '.join(near)}?" if near else ""
    choices = f"Choose from: {', '.join(valid)}." if valid else "There are none."
    return SettingError(f"Unknown {what} {brief(name)}.{hint} {choices}")


def brief(value: object) -> str:
    """A user's value, quoted and short enough for a message."""
    text = without_password(repr(value))
    return text if len(text) <= 60 else f"{text[:57]}..."
