"""The places where keys are kept: a SQLite file or a Redis server."""

import os
import re
from pathlib import Path

from letup.errors import PolicyError
from letup.idempotency.stores.base import KeyStore
from letup.idempotency.stores.sqlite import SqliteKeyStore

_ADVICE = "give the path of a SQLite file, or a URL such as redis://host:6379/0"
# Each of these would otherwise become the name of a file, which other machines do not share.
_NOT_A_PATH = re.compile(r"|:memory:|[\w.-]+:\d+(/\d*)?|[\"']?[A-Za-z][\w+]+:/.*")


def open_store(store: object, accept_key_loss: bool) -> KeyStore:
    """The store that a `store` argument names. A forked child can go on using it."""
    if isinstance(store, str) and re.match(r"(?i)\s*(rediss?|unix)://", store):
        from letup.idempotency.stores.redis import RedisKeyStore  # redis-py is optional

        return RedisKeyStore(store, accept_key_loss)
    if not isinstance(store, str | os.PathLike):
        raise PolicyError(f"store is of type {type(store).__name__}: {_ADVICE}")
    if _NOT_A_PATH.fullmatch(str(store).strip()):  # not quoted, since it may hold a password
        raise PolicyError(f"store is neither a file nor a Redis URL: {_ADVICE}")
    return SqliteKeyStore(Path(store).expanduser())
