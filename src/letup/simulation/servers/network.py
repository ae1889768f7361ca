"""The network between a simulated client and a model server."""

from dataclasses import dataclass
from random import Random

from letup.simulation.engine.call import SimCall
from letup.simulation.servers.basic import RefusingServer

JITTER = 0.15
"""The share of a mean delay that is random. It is exponential, as the wait in a queue is."""


def one_way(round_trip: float, random: Random) -> float:
    """Draws the delay of one message. The mean is half of `round_trip`."""
    return round_trip / 2 * (1 - JITTER + JITTER * random.expovariate(1))


@dataclass
class DistantServer:
    """Delays each attempt on its way to `server`, and each response on its way back.

    So attempts can overtake each other, and many can start before the first refusal returns.
    """

    server: RefusingServer
    round_trip: float

    def serve(self, call: SimCall, now: float) -> None:
        arrives = now + one_way(self.round_trip, call.loop.random)
        call.loop.at(arrives, self._arrive, (call, call.attempts))

    def _arrive(self, sent: tuple[SimCall, int]) -> None:
        call, attempt = sent
        ends, response = self.server.serve(call, call.loop.now)
        call.respond(attempt, ends + one_way(self.round_trip, call.loop.random), response)
