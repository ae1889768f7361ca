"""Runs a batch through real guards, or through any other client, in virtual time."""

import asyncio
from contextlib import suppress

import letup
from letup.core.verdict import FailureVerdict
from tests.rig.services.quick import IN_HAND
from tests.rig.services.scores import MOST_REFUSED, Score, stop_time
from tests.rig.services.server import BULK, Server, ideal_seconds


class RefusedError(Exception):
    """A response that is a failure. Its argument is the verdict."""


class StoppedError(Exception):
    """The batch has taken too long, or has had too many refusals."""


def classify(error):
    """A timeout is retried, as letup's clients do for a GET."""
    return error.args[0] if isinstance(error, RefusedError) else isinstance(error, TimeoutError)


def guard_client(send, _clock):
    guard = letup.Guard(BULK, on=classify)
    return lambda: guard.acall(send)


def run_through(service, seed=0, client=guard_client):
    """Runs the service's batch, and scores it.

    `client` takes the async function that sends one request, and the clock. It returns the async
    function that makes one call.
    """
    server, calls, done = Server(service, seed), iter(range(service.calls)), []
    stop_at = stop_time(service)

    async def send():
        if clock.now > stop_at or len(server.refusals) > MOST_REFUSED * service.calls:
            raise StoppedError
        await clock.asleep(server.travel())
        ends, verdict = server.respond(clock.now)
        await clock.asleep(ends - clock.now + server.travel())
        if isinstance(verdict, FailureVerdict):
            raise RefusedError(verdict)

    async def work(call):
        for number in calls:
            with suppress(RefusedError, StoppedError, letup.Error, TimeoutError):
                await call()
                done.append(number)

    async def batch():
        clients = [client(send, clock) for _ in range(service.clients)]
        await asyncio.gather(*(work(call) for _ in range(IN_HAND) for call in clients))

    with letup.testing.virtual_time(seed) as clock:
        asyncio.run(batch())
    lost = service.calls - len(done)
    return Score(service, lost, clock.now, ideal_seconds(service), len(server.refusals))
