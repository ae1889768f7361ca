"""A guard per origin, in memory that does not grow with the origins that a crawler has left."""

from collections.abc import Callable
from functools import partial

from letup.guard import Guard, state_of
from letup.http.origins import origin_of
from letup.runtime.registry import Registry


class GuardRegistry:
    """The guards by origin. An idle one is dropped, unless a call or the user still holds it."""

    def __init__(self, make: Callable[..., Guard]) -> None:
        self.guards = Registry(partial(_named, make), _is_idle)

    def of(self, url: str) -> Guard:
        try:
            origin = origin_of(url)
        except ValueError:  # the client raises its own error, or has a transport for it
            origin = "no origin"
        return self.guards.get(origin)


def _named(make: Callable[..., Guard], origin: str) -> Guard:
    return make(name=origin)


def _is_idle(guard: Guard) -> bool:
    return state_of(guard).snapshot().idle
