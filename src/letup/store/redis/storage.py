"""Redis as a `Storage`."""

import json
from collections.abc import Iterator
from typing import Any

from letup.core.adaptive.learned import LearnedLimit
from letup.core.limit_flags import limit_flags
from letup.policy import Policy
from letup.runtime.backends.base import Backend
from letup.store.redis import keys, scripts
from letup.store.redis.clients import client_for
from letup.store.redis.learning import unix_time_of
from letup.store.redis.membership import RedisMembership
from letup.store.storage import Storage


class RedisStorage(Storage):
    """Keeps limits on the server of a URL or a redis-py client. Raises `PolicyError` for others."""

    def __init__(self, source: object) -> None:
        self.client = client_for(source)
        self.label = self.client.label

    def join(self, name: str, policy: Policy) -> RedisMembership:
        return RedisMembership(self.client, name, policy)

    def read_status(self) -> list[dict[str, Any]]:
        found = self.client.run(lambda it: set(it.scan_iter(keys.STATE_PATTERN, count=1000)))
        return list(self._rows(sorted(map(keys.guard_name, found))))

    def check_caller(self, backend: Backend) -> None:
        self.client.check_caller(backend)

    def _rows(self, names: list[str]) -> Iterator[dict[str, Any]]:
        for name in names:
            if answer := self.client.run_script(scripts.source("status"), keys.script_keys(name)):
                reply = json.loads(answer)
                learned = LearnedLimit.from_json(reply.get("learned"), unix_time_of(reply))
                yield {
                    "name": name,
                    "processes": reply["members"],
                    "waiting": reply["waiting"],
                    "in_flight": reply["in_flight"],
                    "concurrency": int(reply["concurrency"]) if "concurrency" in reply else None,
                    "rate": reply.get("rate"),
                    "found_limit": reply.get("found_limit"),
                    "limit_flags": learned and limit_flags(learned),
                    "paused": reply.get("paused", 0.0),
                    "breaker": reply.get("breaker"),
                    "retry_after": reply.get("cooldown", 0.0),
                }
