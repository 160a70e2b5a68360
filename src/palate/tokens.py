"""User tokens: JSON Web Tokens that a shop's server signs, and by which a page proves whom it speaks for."""

import os
import time
from typing import Any

import jwt

from palate.data.ids import as_id
from palate.errors import DataError, SettingError
from palate.settings import number

_ALGORITHM = "HS256"
_SHORTEST_SECRET = 32  # bytes, as RFC 7518 asks
_LONGEST_LIFE = 366 * 86_400
_SKEW_SECONDS = 60  # by which the signer's clock may differ
_OPTIONS: Any = {"require": ["sub", "exp"], "verify_sub": False, "verify_aud": False, "verify_jti": False}
_FAULTS = {
    jwt.ExpiredSignatureError: "has expired. Get a new one from your server",
    jwt.ImmatureSignatureError: "is not valid yet: its iat or nbf is ahead of the service's clock, or not in seconds",
    jwt.InvalidAlgorithmError: f"is not signed by {_ALGORITHM}",
    jwt.MissingRequiredClaimError: "needs the claims sub, the user's id, and exp",
    jwt.InvalidTokenError: "is no JSON Web Token, or its exp, iat or nbf is no number",
}


def split_secrets(text: str) -> list[str]:
    """Several are separated by commas, for rotation."""
    secrets = [secret.strip() for secret in text.split(",")]
    if any(len(secret.encode()) < _SHORTEST_SECRET for secret in secrets):
        raise SettingError(
            f"PALATE_TOKEN_SECRET needs {_SHORTEST_SECRET} characters or more, and a comma starts another secret. "
            "Make one with: openssl rand -hex 32"
        )
    return secrets


def user_token(user: str | int, secret: str | None = None, *, seconds: float = 3600) -> str:
    """A token that lets a page speak for `user` for that long. `secret` is by default `PALATE_TOKEN_SECRET`'s first."""
    claims = {"sub": as_id("user", user), "exp": time.time() + number("seconds", seconds, 0, _LONGEST_LIFE)}
    return jwt.encode(claims, split_secrets(secret or os.getenv("PALATE_TOKEN_SECRET") or "")[0], _ALGORITHM)


def _claims(token: str | bytes, secrets: list[str]) -> dict[str, Any]:
    for secret in secrets:
        try:
            return jwt.decode(token, secret, [_ALGORITHM], _OPTIONS, leeway=_SKEW_SECONDS)
        except jwt.InvalidSignatureError:
            continue
        except (jwt.InvalidTokenError, TypeError, OverflowError) as error:
            fault = next(
                (text for kind, text in _FAULTS.items() if isinstance(error, kind)), _FAULTS[jwt.InvalidTokenError]
            )
            raise SettingError(f"The user's token {fault}.") from error
    if not secrets:
        raise SettingError("The user's token cannot be checked, since the service has no PALATE_TOKEN_SECRET.")
    raise SettingError("The user's token has a wrong signature. Sign it with the service's PALATE_TOKEN_SECRET.")


def user_of(token: str | bytes, secrets: list[str]) -> str:
    """Raises a `SettingError` that says what is wrong with it."""
    claims = _claims(token, secrets)
    if int(claims["exp"]) > time.time() + _LONGEST_LIFE + _SKEW_SECONDS:
        raise SettingError("The user's token lasts over a year. Give its exp in seconds, not milliseconds.")
    try:
        return as_id("user", claims["sub"])
    except DataError as error:
        raise SettingError("The user's token needs text or a whole number as its sub.") from error
