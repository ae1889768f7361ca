"""Runs commands on each kind of store that a user can give: a URL, or a sync or async client."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from inspect import iscoroutinefunction
from random import sample
from typing import Any

import redis
from redis.asyncio import ConnectionPool, Redis, SSLConnection
from redis.asyncio.cluster import ClusterNode, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from letup.runtime.backends.asyncio_loop import AsyncioBackend
from letup.runtime.backends.base import Backend
from letup.store.redis.address import connection_settings

Command = Callable[[Any], Any]
"""Takes a redis-py client and calls one of its methods."""

_MAX_BLOCKED_THREADS = 64


class Transport:
    """Runs commands for the I/O thread. `Connection` adds the timeout."""

    async def run(self, command: Command) -> Any:
        raise NotImplementedError

    def accept(self, backend: Backend) -> None:
        """Called by each caller before it acquires. Raises `TypeError` if it cannot be served."""

    async def disconnect(self) -> None:
        """Closes the connections that letup opened. The next command opens new ones."""


def transport_for(source: Any) -> Transport:
    if isinstance(source, str):
        return UrlTransport(source)
    if iscoroutinefunction(source.execute_command):
        return AsyncClientTransport(source)
    return SyncClientTransport(source)


class SyncClientTransport(Transport):
    """Runs the user's blocking client on other threads, since its timeouts are not ours to set."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._threads = asyncio.Semaphore(_MAX_BLOCKED_THREADS)

    async def run(self, command: Command) -> Any:
        await self._threads.acquire()
        job = asyncio.get_running_loop().run_in_executor(None, command, self._client)
        job.add_done_callback(self._finished)
        return await asyncio.shield(job)  # a timeout cannot stop the thread, so it still counts

    def _finished(self, job: "asyncio.Future[Any]") -> None:
        self._threads.release()
        job.exception()  # after a timeout nobody else reads it, and asyncio would log it


class AsyncClientTransport(Transport):
    """Runs the user's asyncio client on the callers' event loop, the only one on which it works."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._loop: asyncio.AbstractEventLoop | None = None

    def accept(self, backend: Backend) -> None:
        if not isinstance(backend, AsyncioBackend):
            raise TypeError(
                "the store is an asyncio client, which serves only async calls on asyncio: "
                "give a URL or a plain client, which serve all kinds"
            )
        self._loop = asyncio.get_running_loop()

    async def run(self, command: Command) -> Any:
        if self._loop is None or not self._loop.is_running():
            raise redis.ConnectionError
        job = asyncio.run_coroutine_threadsafe(command(self._client), self._loop)
        try:
            await asyncio.wait([result := asyncio.wrap_future(job)])
        finally:
            job.cancel()
        if result.cancelled():  # the user's loop is shutting down
            raise redis.ConnectionError
        return result.result()


class UrlTransport(Transport):
    """Runs a `redis.asyncio` client of our own: a cluster client, if the URL names a node."""

    def __init__(self, url: str) -> None:
        self._settings: dict[str, Any] = {
            "protocol": 2,
            **connection_settings(url),
            "decode_responses": True,
            "encoding_errors": "replace",
            "socket_timeout": None,
            "socket_connect_timeout": None,
            "retry": Retry(NoBackoff(), 1),  # for a pooled connection that the server has closed
        }
        self._settings.pop("retry_on_timeout", None)  # a cluster client does not accept it
        self._client: Redis | RedisCluster | None = None
        self._connecting = asyncio.Lock()
        self._nodes: set[tuple[str, int]] = set()

    async def run(self, command: Command) -> Any:
        if self._client is None:
            async with self._connecting:
                self._client = self._client or await self._connect()
        return await command(self._client)

    async def disconnect(self) -> None:
        client, self._client = self._client, None
        if isinstance(client, RedisCluster) and (nodes := client.get_nodes()):
            self._nodes = {(node.host, int(node.port)) for node in nodes}
        if client is not None:
            await client.aclose()

    async def _connect(self) -> Redis | RedisCluster:
        settings = dict(self._settings)
        if not self._nodes:
            client = Redis.from_pool(ConnectionPool(**settings))
            if not await _is_cluster_node(client, settings["protocol"]):
                return client
            await client.aclose()
        # Any node can describe the cluster, so the one in the URL need not stay up.
        nodes = {(settings.pop("host", "localhost"), settings.pop("port", 6379)), *self._nodes}
        return RedisCluster(
            startup_nodes=[ClusterNode(*node) for node in sample(list(nodes), len(nodes))],
            ssl=settings.pop("connection_class", None) is SSLConnection,
            require_full_coverage=False,
            **settings,
        )


async def _is_cluster_node(client: Any, protocol: int) -> bool:
    with suppress(redis.ResponseError):  # a proxy may not know HELLO
        facts = await client.execute_command("HELLO", protocol)
        return "cluster" in (facts.values() if isinstance(facts, dict) else facts)
    return False
