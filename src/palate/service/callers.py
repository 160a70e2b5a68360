"""Whom a request may speak for, and what it may read.

A visitor's id is too long to guess, and a user's needs their token.
"""

import re
from asyncio import to_thread
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import NamedTuple

import jwt

from palate.errors import brief
from palate.ranking.request import Request
from palate.service.access import SITE
from palate.service.refusals import Refusal
from palate.tokens import user_of

TOKEN = "Palate-Token"  # the header
_VISITOR = re.compile("visitor-[0-9a-f]{32}")


class Caller(NamedTuple):
    role: str
    token: bytes | None
    secret: str  # the server's

    @property
    def is_site(self) -> bool:
        return self.role == SITE

    def _signed_in_as(self, secret: str) -> str | None:
        try:
            return None if self.token is None else user_of(self.token, secret)
        except jwt.ExpiredSignatureError as error:
            raise Refusal(401, "The user's token has expired. Get a new one from your server.").at(TOKEN) from error
        except jwt.InvalidTokenError as error:
            message = "The user's token is wrong. Sign `sub` and `exp` by HS256, with the server's PALATE_TOKEN_SECRET."
            raise Refusal(401, message).at(TOKEN) from error

    async def speak_for(self, users: Iterable[str | None], owners: Callable[[list[str]], list[str]]) -> None:
        """Refuse unless it may. `owners` gives the user that each id was merged into, or else the id itself."""
        if not (self.secret and self.is_site):
            return
        own = self._signed_in_as(self.secret)
        if others := list({user for user in users if user not in (None, own)}):
            *theirs, mine = await to_thread(owners, [*others, own or ""])
            if any(
                owner != mine and not (owner == id and _VISITOR.fullmatch(owner))
                for id, owner in zip(others, theirs, strict=True)
            ):
                if own is None:
                    raise Refusal(401, f"A request that names a user needs their token, in the header {TOKEN}.").at(
                        TOKEN
                    )
                raise Refusal(403, "The token is another user's.").at(TOKEN)

    async def filter_by(self, request: Request, private: Callable[[list[str]], list[str]]) -> None:
        """Refuse unless it may: a few filters would find out any value."""
        for field in request.keys() & {"where", "cap"} if self.is_site else ():
            for name in await to_thread(private, list(request[field])):
                message = f"The site key may not filter by {brief(name)}. Mark it public, or filter in a placement."
                raise Refusal(403, message).at(f"{field}.{name}")

    def merge(self, visitor: str) -> None:
        """Refuse unless it may."""
        if self.is_site and not _VISITOR.fullmatch(visitor):
            message = (
                "The site key merges only a visitor's id: visitor- and 32 hexadecimal digits. Use PALATE_ADMIN_KEY."
            )
            raise Refusal(403, message).at("visitor")


CALLER = ContextVar[Caller]("caller")
"""That of the request which is being answered."""
