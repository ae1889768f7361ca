"""A process's connection to one store, which all its guards on that store share."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from time import perf_counter
from typing import Any
from weakref import finalize

import redis

from letup.store.connection.failures import TIMEOUT, explain
from letup.store.connection.io_thread import IoThread
from letup.store.connection.transports import Command, Transport, transport_for

_MAX_COMMANDS = 16
_MAX_BLOCKING_POPS = 32
_POP_TIMEOUT = 0.5  # below TIMEOUT, and below any socket timeout that a user's client may have
_LAST_PART = 0.1


class Connection:
    """Runs commands within `TIMEOUT`, whatever the server or the client does.

    After a timeout, commands fail at once, so that a frozen store delays only those that were
    under way. Probes are still sent, one at a time, and the first answer ends that state.

    The coroutines run on the I/O thread, and raise `Unavailable` for any failure.
    """

    def __init__(self, source: object, io: IoThread) -> None:
        self.io = io
        self.transport = transport_for(source)
        self._scripts: dict[str, Any] = {}
        self._commands = asyncio.Semaphore(_MAX_COMMANDS)
        self._pops = asyncio.Semaphore(_MAX_BLOCKING_POPS)
        self._fail_fast_until = -inf
        self._probing = False
        self._opened = False

    async def run(self, command: Command, probe: bool = False) -> Any:
        """Runs a command. A `probe` is sent even if the last command timed out."""
        if not self._opened:
            self._opened, collected = True, asyncio.Event()
            self.io.spawn(_close_when(collected, self.transport))
            finalize(self, self.io.call, collected.set).atexit = False
        async with self._commands:
            if perf_counter() >= self._fail_fast_until:
                return await self._run(command)
            if not probe or self._probing:
                raise explain(TimeoutError())
            self._probing = True
            try:
                return await self._run(command)
            finally:
                self._probing = False

    async def run_script(
        self,
        source: str,
        keys: Sequence[str | bytes],
        arguments: Sequence[str] = (),
        probe: bool = False,
    ) -> Any:
        """Runs a Lua script, which redis-py loads if the server does not have it."""

        def command(client: Any) -> Any:
            if source not in self._scripts:
                self._scripts[source] = client.register_script(source)
            return self._scripts[source](keys, arguments, client)

        return await self.run(command, probe)

    async def pop(self, key: str) -> bool:
        """Waits briefly for a push to a list, and returns whether there was one.

        The wait is short so that callers take turns when there are more than connections.
        """
        async with self._pops:
            try:
                async with asyncio.timeout(_POP_TIMEOUT + TIMEOUT):
                    return bool(await self.transport.run(lambda c: c.blpop([key], _POP_TIMEOUT)))
            except Exception as error:
                failure = explain(error)
        raise failure

    async def _run(self, command: Command) -> Any:
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(None) as timeout:
                # The timeout runs in two parts. If this whole process stalls, as under a debugger,
                # the second part still leaves time to read an answer that has already arrived.
                timer = loop.call_later(
                    TIMEOUT - _LAST_PART, lambda: timeout.reschedule(loop.time() + _LAST_PART)
                )
                try:
                    answer = await self.transport.run(command)
                finally:
                    timer.cancel()
        except Exception as error:  # the errors of redis-py's clients have no common base class
            failure, timed_out = (
                explain(error),
                isinstance(error, TimeoutError | redis.TimeoutError),
            )
        else:
            self._fail_fast_until = -inf
            return answer
        self._fail_fast_until = perf_counter() + 2 * TIMEOUT if timed_out else -inf
        if timed_out:
            # The other pooled connections are probably dead too, or lead to a node that failed.
            self.io.spawn(_disconnect(self.transport))
        raise failure  # outside the handler, so that an error that quotes a password is not chained


async def _close_when(collected: asyncio.Event, transport: Transport) -> None:
    await collected.wait()
    await _disconnect(transport)


async def _disconnect(transport: Transport) -> None:
    with suppress(redis.RedisError, OSError):
        await transport.disconnect()
