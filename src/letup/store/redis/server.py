"""Sends scripts and commands to a Redis server, and turns every error into `Unavailable`."""

from collections.abc import Sequence
from typing import Any

from letup.store.redis.clients import RedisCommand, client_for
from letup.store.redis.failures import explain


class RedisServer:
    """The server, Sentinel group or cluster that a URL or a client names. Its methods block."""

    def __init__(self, source: object) -> None:
        self.client = client_for(source)
        self._scripts: dict[str, Any] = {}

    def run(self, command: RedisCommand) -> Any:
        try:
            return self.client.run(command)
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
