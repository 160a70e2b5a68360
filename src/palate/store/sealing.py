"""Personal records are encrypted, so that an erasure need only destroy keys.

Neither SQLite nor PostgreSQL promises to overwrite what it deletes, short of rewriting a whole table. So a record is
sealed with its owner's key, and that key is wrapped with one of a few master keys. To erase an owner is to drop their
key, wrap its neighbours with a new master key, and rewrite the one small table that held the old one. What the
database's free space still holds can then be read by nobody. This is no protection from someone who has the store.
"""

import functools
import hashlib
import os
import zlib

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

BUCKETS = 1024  # of owners, each with one master key
_KEY_BYTES = 16
_NONCE_BYTES = 12


def digest(id: str) -> str:
    """What stands for a user's or an event's id where it must be looked up."""
    return hashlib.blake2b(id.encode(), digest_size=16, person=b"palate").hexdigest()


def bucket_of(owner: str) -> int:
    return zlib.crc32(owner.encode()) % BUCKETS


def new_key() -> bytes:
    return os.urandom(_KEY_BYTES)


def seal(key: bytes, plain: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, plain, None)


def unseal(key: bytes, sealed: bytes) -> bytes:
    """Raises ValueError if either is damaged or missing."""
    try:
        return AESGCM(key).decrypt(sealed[:_NONCE_BYTES], memoryview(sealed)[_NONCE_BYTES:], None)
    except (InvalidTag, TypeError) as error:
        raise ValueError("it cannot be decrypted") from error


unwrap = functools.lru_cache(maxsize=1024)(unseal)
"""An owner's key, from its master key and its wrapped form."""
