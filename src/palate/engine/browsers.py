"""What a browser may do. Its key is printed in every page, so it proves nothing about who holds it.

A visitor's id is too long to guess, and any other user needs their token.
"""

import math
import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from palate.data.catalogue import IDS
from palate.data.where import references_of, tests_of
from palate.engine.state.state import State
from palate.errors import DataError, PalateError, brief
from palate.ranking.request import Request
from palate.ranking.request_checks import check_window
from palate.ranking.wordings import reason
from palate.slate import Reason
from palate.store.records import Event
from palate.store.sealing import digest

TOKEN = "Palate-Token"  # the header
_WINDOWS = [check_window(window) for window in ("1h", "24h", "7d", "30d")]  # any other would be counted anew
_VISITOR = re.compile("visitor-[0-9a-f]{32}")


class NotAllowedError(PalateError):
    """A browser asked for what only a back end may."""


class TokenNeededError(NotAllowedError):
    """A browser named a user, and had no token."""


class Browser(NamedTuple):
    user: str | None  # of its token
    is_heard: Callable[[str, float], bool]  # whether that many events of a visitor count for everyone. It spends them

    def speak_for(self, state: State, user: str | None) -> None:
        """Refuse unless it may."""
        owner = state.identities.owner
        if user is None or (owner(user) == user and _VISITOR.fullmatch(user)):
            return
        if self.user is None:
            cure = f"Send their token in the header {TOKEN}, or call from your back end with PALATE_SERVER_KEY."
            raise TokenNeededError(f"The site key speaks only for visitors, unless a user vouches. {cure}").at(TOKEN)
        if owner(user) != owner(self.user):
            raise NotAllowedError("The token is another user's.").at(TOKEN)

    def merge(self, state: State, visitor: str, user: str) -> None:
        """Refuse unless it may."""
        if self.user is None:
            raise TokenNeededError(f"A merge needs the user's token, in the header {TOKEN}.").at(TOKEN)
        if state.identities.owner(user) != state.identities.owner(self.user):
            raise NotAllowedError("The token is another user's.").at(TOKEN)
        if not _VISITOR.fullmatch(visitor):
            message = "The site key merges only a visitor's id: visitor- and 32 hexadecimal digits."
            raise NotAllowedError(f"{message} Use PALATE_SERVER_KEY.").at("visitor")


def as_sent_by_browser(event: Event, now: int) -> Event:
    """It sets no time and no amount, and its id can clash with nobody else's."""
    return event._replace(
        time=now,
        quantity=event.quantity and math.copysign(1.0, event.quantity),
        value=None,
        id=event.id and f"browser-{digest(f'{event.user} {event.id}')}",
        from_browser=True,
    )


def _names(request: Request, field: str) -> list[str]:
    """Of the attributes in one of its fields."""
    if field == "where":
        return [name for name, _, _ in tests_of(request.where)]
    return list(request.cap or ()) if field == "cap" else [request.of] if request.of else []


def check_filters(state: State, request: Request, public: Collection[str]) -> None:
    """A few filters would find out any value. The answer is the same whether or not a private attribute exists."""
    names = state.catalogue.names
    for side, name in references_of(request.where):
        if side == "user" or name not in public:
            raise NotAllowedError(f"The site key may not refer to {brief(name)}. Do so in a placement.").at("where")
    if request.window and request.window not in _WINDOWS:
        raise NotAllowedError("With the site key, a window is 1h, 24h, 7d or 30d.").at("window")
    for field in "where", "cap", "of":
        for name in _names(request, field):
            means_ids = field == "where" and name in IDS and name not in names
            if not means_ids and name not in public:
                cure = "Mark it public, or filter in a placement."
                raise NotAllowedError(f"The site key may not filter by {brief(name)}. {cure}").at(f"{field}.{name}")
            if not means_ids and name not in names:
                raise DataError(f"No item has the attribute {brief(name)}.").at(f"{field}.{name}")


def without_secrets(error: PalateError, request: Request) -> PalateError:
    """An error about a placement can list the others, or name the attributes of its own rules."""
    if isinstance(error, NotAllowedError):
        return error
    field, _, name = (error.field or "").partition(".")
    if field == "placement" or (field in ("where", "cap") and name not in _names(request, field)):
        message = "That placement is unknown, or one of its rules does not suit the catalogue. See the console."
        return DataError(message).at("placement")
    return error


def _is_public(given: Reason, public: Collection[str]) -> bool:
    if given["kind"] == "profile":  # it names an attribute of the user
        return False
    if given["kind"] == "scarce":
        return "stock" in public
    return "attribute" not in given or given["attribute"] in public


def _reworded(state: State, given: Reason, public: Collection[str]) -> Reason:
    """Without its weight, which is part of a score, and with only public titles."""
    shown = {name: value for name, value in given.items() if name != "weight"}
    if "items" in given:
        names = [state.catalogue.title(state.items.row(item), public) or item for item in given["items"]]
        shown["text"] = reason(given["kind"], 0, names)["text"]
    return shown


def public_reasons(state: State, reasons: list[Reason], public: Collection[str]) -> list[Reason]:
    return [_reworded(state, given, public) for given in reasons if _is_public(given, public)]
