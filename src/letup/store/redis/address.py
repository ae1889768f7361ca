"""Reads a store's URL. No message here quotes the URL, because it may hold a password."""

import re
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.connection import ConnectionPool, parse_url

from letup.policy import PolicyError

_EXAMPLE = "redis://host:6379/0"


def connection_settings(url: str) -> dict[str, Any]:
    """Returns redis-py's keyword arguments for a URL, or raises `PolicyError`."""
    try:
        return _parse(url)
    except PolicyError as error:
        advice = str(error)
    except (ValueError, TypeError, redis.RedisError):
        advice = "check its host, its port and the options after ?"
    # Raised outside the handler, so that redis-py's error, which may quote the URL, is not chained.
    raise PolicyError(f"the store's address cannot be read: {advice}")


def location(url: str) -> str:
    """The host and port, or the socket's path, for use in messages."""
    settings = connection_settings(url)
    host = settings.get("host", "localhost")
    host = f"[{host}]" if ":" in host else host
    return str(settings.get("path") or f"{host}:{settings.get('port', 6379)}")


def _parse(url: str) -> dict[str, Any]:
    parts = urlsplit(url)
    on_socket = parts.scheme == "unix"
    if "@" in parts.fragment + parts.query + ("" if on_socket else parts.path):
        raise PolicyError("in a password, write / as %2F, ? as %3F, # as %23 and @ as %40")
    if not (parts.path if on_socket else re.fullmatch(r"/?\d*/?", parts.path)):
        raise PolicyError(f"give a socket's path, or a database's number as in {_EXAMPLE}")
    settings: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
    pool: Any = ConnectionPool(**settings)
    pool.make_connection()  # checks the options, and does not connect
    return settings
