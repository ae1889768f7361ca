"""Runs commands on each kind of Redis that a user can give: a URL, or a sync or async client."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from inspect import iscoroutinefunction
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from letup.errors import PolicyError
from letup.runtime.backends.asyncio_loop import AsyncioBackend
from letup.runtime.backends.base import Backend
from letup.store.redis.address import connection_settings, location
from letup.store.redis.failures import explain, is_from_replica
from letup.store.storage import TIMEOUT

RedisCommand = Callable[[Any], Any]
"""Takes a redis-py client and calls one of its methods."""

_GIVE_UP_AFTER = 1.25 * TIMEOUT
"""The seconds after which the worker of an abandoned command is freed."""
_TRIES_WHILE_KEYS_MOVE = 48
"""redis-py sleeps for 50 ms before each of the second half, so these outlast `TIMEOUT`."""


class RedisClient:
    """Runs commands on the user's blocking client. They block, and raise only `Unavailable`."""

    label = "the store"

    def __init__(self, client: Any) -> None:
        self._client = client
        self._scripts: dict[str, Any] = {}

    def run(self, command: RedisCommand) -> Any:
        try:
            return self._execute_on_primary(command)
        except Exception as error:  # the errors of redis-py's clients have no common base class
            failure = explain(error)
        raise failure  # outside the handler, so that an error that quotes a password is not chained

    def run_script(self, source: str, keys: Sequence[str | bytes], *arguments: str) -> Any:
        """Runs a Lua script, which redis-py loads if the server does not have it."""

        def command(client: Any) -> Any:
            if source not in self._scripts:
                self._scripts[source] = client.register_script(source)
            return self._scripts[source](keys, arguments, client)

        return self.run(command)

    def check_caller(self, backend: Backend) -> None:
        """As `Storage.check_caller`."""

    def _execute_on_primary(self, command: RedisCommand) -> Any:
        """Follows a failover behind one address, where open connections lead to the old primary.

        The command can be sent again, since a replica has let it write nothing.
        """
        try:
            return self._execute(command)
        except redis.ResponseError as error:
            if not (is_from_replica(error) and hasattr(self._client, "connection_pool")):
                raise
        self._execute(lambda it: it.connection_pool.update_active_connections_for_reconnect())
        self._execute(lambda it: it.connection_pool.disconnect(inuse_connections=False))
        return self._execute(command)

    def _execute(self, command: RedisCommand) -> Any:
        return command(self._client)


class _AsyncioClient(RedisClient):
    """Runs the user's asyncio client on the callers' event loop, the only one on which it works."""

    _loop: asyncio.AbstractEventLoop | None = None

    def check_caller(self, backend: Backend) -> None:
        if not isinstance(backend, AsyncioBackend):
            raise TypeError(
                "the store is an asyncio client, which serves only async calls on asyncio: "
                "give a URL or a plain client, which serve all kinds"
            )
        self._loop = asyncio.get_running_loop()

    def _execute(self, command: RedisCommand) -> Any:
        if self._loop is None or not self._loop.is_running():
            raise redis.ConnectionError
        future = asyncio.run_coroutine_threadsafe(command(self._client), self._loop)
        try:
            return future.result(_GIVE_UP_AFTER)
        finally:
            future.cancel()


class _UrlClient(RedisClient):
    """Runs a client of our own, made on first use: a cluster client, if the URL names a node."""

    def __init__(self, url: str) -> None:
        super().__init__(None)
        self.label = f"the store at {location(url)}"
        self._settings: dict[str, Any] = {
            "protocol": 2,
            **connection_settings(url),
            "decode_responses": True,
            "encoding_errors": "replace",
            "socket_timeout": _GIVE_UP_AFTER,
            "socket_connect_timeout": _GIVE_UP_AFTER,
            # The retry is for a pooled connection that the server has closed.
            "retry": Retry(NoBackoff(), 1, (redis.ConnectionError,)),
            "retry_on_timeout": False,
        }
        self._connecting = threading.Lock()

    def _execute(self, command: RedisCommand) -> Any:
        if self._client is None:
            with self._connecting:
                self._client = self._client or self._connect()
        try:
            return command(self._client)
        except redis.TimeoutError:
            if isinstance(self._client, redis.Redis):  # its other connections are likely dead too
                self._client.connection_pool.disconnect(inuse_connections=False)
            raise

    def _connect(self) -> redis.Redis | redis.RedisCluster:
        settings = dict(self._settings)
        client = redis.Redis.from_pool(redis.ConnectionPool(**settings))
        if not _is_cluster_node(client, settings["protocol"]):
            return client
        client.close()
        settings.pop("db", None)
        secure = settings.pop("connection_class", None) is redis.SSLConnection
        cluster = redis.RedisCluster(
            **{"host": "localhost", **settings}, ssl=secure, require_full_coverage=False
        )
        cluster.RedisClusterRequestTTL = _TRIES_WHILE_KEYS_MOVE
        return cluster


def client_for(source: Any) -> RedisClient:
    """Wraps a URL or a redis-py client, with no I/O. Raises `PolicyError` for anything else."""
    if isinstance(source, str):
        return _UrlClient(source)
    if isinstance(source, type) or not callable(getattr(source, "execute_command", None)):
        kind = type(source).__name__
        raise PolicyError(f"store is of type {kind}: give a path, a URL or a client")
    if iscoroutinefunction(source.execute_command):
        return _AsyncioClient(source)
    return RedisClient(source)


def _is_cluster_node(client: Any, protocol: int) -> bool:
    with suppress(redis.ResponseError):  # a proxy may not know HELLO
        facts = client.execute_command("HELLO", protocol)
        return "cluster" in (facts.values() if isinstance(facts, dict) else facts)
    return False
