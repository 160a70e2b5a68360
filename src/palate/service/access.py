"""Who may call what: keys, and without keys, only this machine's programs and the service's own pages."""

import base64
import contextlib
import functools
import hashlib
import ipaddress
import os
import re
from collections.abc import Mapping, Sequence
from typing import Self
from urllib.parse import urlsplit

from palate.errors import SettingError, brief
from palate.service.refusals import Refusal
from palate.tokens import split_secrets

OPEN, SITE, SERVER, ADMIN = "open", "site", "server", "admin"
ROLES = [SITE, SERVER, ADMIN]  # each may call the routes of those before it
PROMPT = 'Basic realm="Palate: any name, and the admin key"'  # makes a browser ask
Headers = dict[bytes, bytes]


@functools.lru_cache(maxsize=16)
def _is_local(host: bytes) -> bool:
    with contextlib.suppress(ValueError):
        name = urlsplit(f"//{host.decode()}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    return False


def _digest(key: bytes) -> bytes:
    """Digests are compared, so that the time taken shows nothing of a key."""
    return hashlib.sha256(key.strip()).digest()


def _variable(role: str) -> str:
    return f"PALATE_{role.upper()}_KEY"


class Access:
    """`keys` has each role's, and `secret` those of users' tokens. Several are separated by commas, for rotation."""

    def __init__(self, keys: Mapping[str, str] | None = None, origins: Sequence[str] = (), secret: str = "") -> None:
        self.secrets = split_secrets(secret) if secret else []
        self._roles: dict[bytes, str] = {}  # by a key's digest
        for role, listed in (keys or {}).items():
            for key in filter(str.strip, listed.split(",")):
                if (other := self._roles.setdefault(_digest(key.encode()), role)) != role:
                    raise SettingError(f"{_variable(other)} and {_variable(role)} must differ in every key.")
        self.keyed, self.origins = bool(self._roles), [origin.lower().rstrip("/") for origin in origins]
        for origin in self.origins:
            if not (re.fullmatch(r"https?://[^/\s*]+", origin) or (origin == "*" and self.keyed)):
                raise SettingError(f"An origin looks like https://shop.example, not {brief(origin)}. * needs keys.")

    @classmethod
    def from_environment(cls, origins: Sequence[str]) -> Self:
        keys = {role: os.getenv(_variable(role), "") for role in ROLES}
        return cls(keys, origins, os.getenv("PALATE_TOKEN_SECRET", ""))

    def check(self, role: str, method: str, headers: Headers) -> str:
        """Returns the caller's own role. Without keys, that of a page on another origin is the site's."""
        if not self.keyed:
            self._check_origin(role, method, headers)
            is_foreign = headers.get(b"origin") not in (None, b"http://" + headers.get(b"host", b""))
            has_tokens = self.secrets and (b"origin" in headers or b"palate-token" in headers)
            return SITE if role == SITE and (is_foreign or has_tokens) else ADMIN
        held = self._roles.get(_digest(self._offered(method, headers)))
        enough = " or ".join(map(_variable, ROLES[ROLES.index(role) :]))
        if not held:
            message = f"Send the header 'Authorization: Bearer KEY', with the service's {enough}."
            raise Refusal(401, message, {"WWW-Authenticate": PROMPT if method == "GET" else "Bearer"}).at(
                "Authorization"
            )
        if ROLES.index(held) < ROLES.index(role):
            raise Refusal(403, f"The {held} key may not call this route. Use {enough}.").at("Authorization")
        return held

    def from_url(self, key: str) -> bytes:
        """The Authorization header that a key in a URL stands for."""
        if self._roles.get(_digest(key.encode())) not in (None, SITE):
            raise Refusal(403, "Only the site key may be in a URL, for proxies log those.").at("key")
        return f"Bearer {key}".encode()

    @staticmethod
    def _offered(method: str, headers: Headers) -> bytes:
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"basic" and method == "GET":  # a browser resends it for any page, so it only reads
            with contextlib.suppress(ValueError):
                return base64.b64decode(key).partition(b":")[2]
        return key if scheme.lower() == b"bearer" else b""

    def _check_origin(self, role: str, method: str, headers: Headers) -> None:
        host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
        if not _is_local(host):  # a page can point its own name at 127.0.0.1
            raise Refusal(403, "Without keys only localhost is served. Set PALATE_ADMIN_KEY.").at("Host")
        if origin is None:
            followed_link = method == "GET" and headers.get(b"sec-fetch-dest") == b"document"
            allowed = followed_link or headers.get(b"sec-fetch-site", b"none") in (b"none", b"same-origin")
        else:
            allowed = origin == b"http://" + host or (role == SITE and origin.decode("latin-1") in self.origins)
        if not allowed:
            raise Refusal(403, "A page on another origin may not call this. See --allow-origin.").at("Origin")
