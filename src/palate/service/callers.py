"""Who sent a request with the site key: a token's user, a crawler, or a visitor at some address."""

import contextlib
import functools
import ipaddress
import re
from collections.abc import Sequence
from contextvars import ContextVar
from typing import NamedTuple

import crawleruseragents

from palate.engine.browsers import TOKEN, Browser
from palate.errors import SettingError, brief
from palate.service.access import SITE, Access, Headers
from palate.service.allowances import Allowance, Allowances
from palate.service.monitor import Monitor, log
from palate.service.refusals import Refusal
from palate.tokens import user_of

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network
_USED_BY_PEOPLE_TOO = {"http-library", "browser-automation", "social-preview"}  # in apps, tests and in-app browsers
_AGENT_BYTES = 300
_SUBSCRIBER_BITS = 56  # of an IPv6 address, since one subscriber is given all that start alike


@functools.cache
def _crawlers() -> list[re.Pattern[str]]:
    listed = crawleruseragents.CRAWLER_USER_AGENTS_DATA
    return [re.compile(own["pattern"]) for own in listed if _USED_BY_PEOPLE_TOO.isdisjoint(own.get("tags", ()))]


@functools.lru_cache(maxsize=10_000)
def _is_crawler(agent: bytes) -> bool:
    text = agent.decode("latin-1")
    return any(pattern.search(text) for pattern in _crawlers())


@functools.lru_cache(maxsize=1024)
def _address(text: str) -> Address | None:
    """Some proxies add the port."""
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(re.sub(r"^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$", r"\1\2", text.strip()))
        return getattr(address, "ipv4_mapped", None) or address
    return None


def networks_of(proxies: Sequence[str]) -> list[Network]:
    try:
        return [ipaddress.ip_network(proxy, strict=False) for proxy in proxies]
    except ValueError as error:
        message = f"A proxy is an address or a network, such as 10.0.0.0/8, unlike in {brief(proxies)}."
        raise SettingError(message) from error


class Caller(NamedTuple):
    role: str
    peer: str  # the address at the other end of the connection
    headers: Headers


CALLER = ContextVar[Caller]("caller")
"""That of the request which is being answered."""


class Browsers:
    def __init__(self, access: Access, monitor: Monitor, allowances: Allowances, proxies: Sequence[Network]) -> None:
        self._secrets, self._monitor, self._allowances = access.secrets, monitor, allowances
        self._has_warned = False
        self._proxies = proxies
        _crawlers()

    def _is_proxy(self, address: Address) -> bool:
        return any(address in network for network in self._proxies)

    def _origin(self, caller: Caller) -> str:
        """The last address that is no named proxy's. Whatever stands before it, the sender may have made up."""
        address = _address(caller.peer)
        forwarded = caller.headers.get(b"x-forwarded-for", b"").decode("latin-1").split(",")
        if address and forwarded != [""] and not (self._proxies or self._has_warned):
            self._has_warned = True
            log.warning(
                "Requests come through a proxy. Name it with --proxy, or all its visitors count as one household."
            )
        while address and forwarded and self._is_proxy(address) and (earlier := _address(forwarded.pop())):
            address = earlier
        if isinstance(address, ipaddress.IPv6Address):
            return str(int(address) >> (128 - _SUBSCRIBER_BITS))
        return str(address)

    def is_crawler(self) -> bool:
        caller = CALLER.get()
        return caller.role == SITE and _is_crawler(caller.headers.get(b"user-agent", b"")[:_AGENT_BYTES])

    def _signed_in_as(self, token: str | bytes | None) -> str | None:
        if not token:
            return None
        try:
            return user_of(token, self._secrets)
        except SettingError as error:
            raise Refusal(401, str(error)).at(TOKEN) from error

    def current(self, writes: int = 0, token: str | None = None) -> Browser | None:
        """None for a back end. `writes` is how many events or reports it sends, and `token` one from its body."""
        if (caller := CALLER.get()).role != SITE:
            return None
        user = self._signed_in_as(token or caller.headers.get(TOKEN.lower().encode()))
        allowance = self._allowances.of("address", self._origin(caller))
        if not allowance.writes.take(writes):
            message = "This address has sent too many events. If it is a proxy's, name it with --proxy."
            raise Refusal(429, message, {"Retry-After": str(allowance.writes.seconds_until(writes))})
        return Browser(user, functools.partial(self._is_heard, allowance, user, self.is_crawler()))

    def _is_heard(self, allowance: Allowance, user: str | None, is_crawler: bool, visitor: str, events: float) -> bool:
        if visitor == user:
            allowance = self._allowances.of("user", visitor)
        is_heard = not is_crawler and allowance.is_heard(visitor, events)
        if events:
            self._monitor.from_browsers.labels("everyone" if is_heard else "personal").inc()
        return is_heard
