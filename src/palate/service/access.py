"""Who may call what: keys, and without keys, only this machine's programs and the service's own pages."""

import base64
import contextlib
import functools
import hashlib
import hmac
import ipaddress
import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from palate.errors import SettingError, brief
from palate.service.refusals import Refusal
from palate.tokens import check_secret

OPEN, SITE, ADMIN = "open", "site", "admin"
PROMPT = 'Basic realm="Palate: any name, and the admin key"'  # makes a browser ask
Headers = dict[bytes, bytes]


@functools.lru_cache(maxsize=16)
def _is_local(host: bytes) -> bool:
    with contextlib.suppress(ValueError):
        name = urlsplit(f"//{host.decode()}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    return False


def _digest(key: bytes) -> bytes:
    """Digests are compared, so that the time taken shows not even a key's length."""
    return hashlib.sha256(key.strip()).digest()


class Access:
    def __init__(self, site_key: str = "", admin_key: str = "", origins: Sequence[str] = (), secret: str = "") -> None:
        self.secret = secret and check_secret(secret)  # of users' tokens
        keys = {SITE: site_key, ADMIN: admin_key}
        self._keys = {role: _digest(key.encode()) for role, key in keys.items() if key.strip()}
        self.keyed, self.origins = bool(self._keys), [origin.lower().rstrip("/") for origin in origins]
        if len(set(self._keys.values())) < len(self._keys):
            raise SettingError("PALATE_SITE_KEY and PALATE_ADMIN_KEY must differ: web pages show the site key.")
        for origin in self.origins:
            if not (re.fullmatch(r"https?://[^/\s*]+", origin) or (origin == "*" and self.keyed)):
                raise SettingError(f"An origin looks like https://shop.example, not {brief(origin)}. * needs keys.")

    def check(self, role: str, method: str, headers: Headers) -> str:
        """Returns the caller's own role. Without keys, that of a page on another origin is the site's."""
        if not self.keyed:
            self._check_origin(role, method, headers)
            is_foreign = headers.get(b"origin") not in (None, b"http://" + headers.get(b"host", b""))
            return SITE if role == SITE and (is_foreign or self.secret) else ADMIN
        offered = _digest(self._offered(method, headers))
        held = [name for name, key in self._keys.items() if hmac.compare_digest(key, offered)]
        if not held:
            scheme = PROMPT if method == "GET" else "Bearer"
            wanted = "PALATE_SITE_KEY" if role == SITE and SITE in self._keys else "PALATE_ADMIN_KEY"
            message = f"Send the header 'Authorization: Bearer KEY', with the server's {wanted}."
            raise Refusal(401, message, {"WWW-Authenticate": scheme}).at("Authorization")
        if held == [SITE] and role == ADMIN:
            raise Refusal(403, "The site key may not call this route. Use PALATE_ADMIN_KEY.").at("Authorization")
        return held[0]

    def from_url(self, key: str) -> bytes:
        """The Authorization header that a key in a URL stands for."""
        if hmac.compare_digest(self._keys.get(ADMIN, b""), _digest(key.encode())):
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
