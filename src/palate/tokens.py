"""User tokens: JSON Web Tokens that a shop's server signs, and by which a page proves whom it speaks for."""

import os
import time

import jwt

from palate.data.ids import as_id
from palate.errors import SettingError
from palate.settings import number

_ALGORITHM = "HS256"
_SHORTEST_SECRET = 32  # bytes, as RFC 7518 asks
_LONGEST_LIFE = 366 * 86_400


def check_secret(secret: str) -> str:
    if len((secret := secret.strip()).encode()) < _SHORTEST_SECRET:
        raise SettingError(
            f"PALATE_TOKEN_SECRET needs {_SHORTEST_SECRET} characters or more. Make one with: openssl rand -hex 32"
        )
    return secret


def user_token(user: str | int, secret: str | None = None, *, seconds: float = 3600) -> str:
    """A token that lets a page speak for `user` for that long. `secret` is by default `PALATE_TOKEN_SECRET`."""
    claims = {"sub": as_id("user", user), "exp": time.time() + number("seconds", seconds, 0, _LONGEST_LIFE)}
    return jwt.encode(claims, check_secret(secret or os.getenv("PALATE_TOKEN_SECRET") or ""), _ALGORITHM)


def user_of(token: bytes, secret: str) -> str:
    """Raises a `jwt.InvalidTokenError` for one that is wrong or expired."""
    return jwt.decode(token, secret, [_ALGORITHM], options={"require": ["sub", "exp"]})["sub"]
