"""Reads the current state of every guard on a store, for `letup status`. It writes nothing."""

import json
from operator import methodcaller
from typing import Any

from redis.asyncio.cluster import RedisCluster

from letup.errors import StoreError
from letup.store.connection.connection import Connection
from letup.store.connection.failures import Unavailable
from letup.store.redis import keys, scripts
from letup.store.store import Store


def read_status(url: str) -> list[dict[str, Any]]:
    """Returns a row for each guard, sorted by name. Raises `StoreError` if it cannot."""
    store = Store(url)
    connection = store.connection()
    try:
        return connection.io.run(_read_rows(connection))
    except Unavailable as error:
        raise StoreError(f"{store} {error}") from None


async def _read_rows(connection: Connection) -> list[dict[str, Any]]:
    names: set[str] = set()
    for node in await connection.run(_primaries):
        names |= await _scan(connection, node)
    rows = []
    for name in sorted(names):
        if answer := await connection.run_script(scripts.source("status"), keys.script_keys(name)):
            rows.append(_row(name, json.loads(answer)))
    return rows


async def _primaries(client: Any) -> list[Any]:
    """The nodes that hold keys. A single server is None."""
    if isinstance(client, RedisCluster):
        return list((await client.initialize()).get_primaries())
    return [None]


async def _scan(connection: Connection, node: Any) -> set[str]:
    """Each page is a command of its own, so that the timeout does not limit the store's size."""
    names, cursor = set(), 0
    options = {"target_nodes": node} if node else {}
    while True:
        scan = methodcaller("scan", cursor, keys.STATE_PATTERN, 1000, **options)
        after, found = await connection.run(scan)
        names |= {keys.guard_name(key) for key in found}
        if not (cursor := after[node.name] if node else after):
            return names


def _row(name: str, reply: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": name,
        "processes": reply["members"],
        "waiting": reply["waiting"],
        "in_flight": reply["in_flight"],
        "concurrency": int(reply["concurrency"]) if "concurrency" in reply else None,
        "rate": reply.get("rate"),
        "found_limit": reply.get("found_limit"),
        "paused": reply.get("paused", 0.0),
        "breaker": reply.get("breaker"),
        "retry_after": reply.get("cooldown", 0.0),
    }
