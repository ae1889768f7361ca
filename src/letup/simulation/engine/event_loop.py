"""A discrete-event loop: a virtual clock that jumps from one scheduled event to the next."""

from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from random import Random
from typing import Any, TypeVar

Argument = TypeVar("Argument")

HORIZON = 365 * 86_400.0
"""Virtual seconds after which any run is stopped, before floats become too coarse for a latency."""

_EVENTS_PER_YIELD = 10_000


class EventLoop:
    """Runs events in time order until `ends`, and those of one instant in the order scheduled.

    It also holds what a run's clients share: the random source, and a count of their attempts.
    """

    def __init__(self, random: Random, ends: float) -> None:
        self.now = 0.0
        self.random = random
        self.attempts = 0
        self._ends = ends
        # A heap of bare floats is several times faster than one of tuples, and holds each instant
        # once. An instant's list has each action followed by its argument.
        self._times: list[float] = []
        self._events: dict[float, list[Any]] = {}

    def at(self, time: float, action: Callable[[Argument], object], argument: Argument) -> None:
        """Schedules `action(argument)`."""
        if (events := self._events.get(time)) is not None:
            events += action, argument
        elif time < self._ends:
            self._events[time] = [action, argument]
            heappush(self._times, time)

    def run(self) -> Iterator[None]:
        """Runs every event. Yields regularly, so that the caller can report progress or stop."""
        times, until_yield = self._times, _EVENTS_PER_YIELD
        while times:
            self.now = now = heappop(times)
            events = iter(self._events.pop(now))
            for action in events:
                action(next(events))
                if not (until_yield := until_yield - 1):
                    until_yield = _EVENTS_PER_YIELD
                    yield
        yield
