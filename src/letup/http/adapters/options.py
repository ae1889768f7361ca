"""What a client does for each request besides its policy: keys, costs, hedging and held slots."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from letup.errors import quoted
from letup.guard import Guard, options_of, state_of
from letup.policy.validation import switch
from letup.runtime.calls.attempt_scope import enclosing_attempts
from letup.runtime.calls.options import CallOptions

_OVERRIDES = ("key", "cost", "priority", "hedge", "before_retry", "fallback")


class RequestOptions(NamedTuple):
    """A client's keywords for its requests.

    Attributes:
        overrides: Those that `Guard.using` takes too. A function among them gets the request.
        usage: Gives a response's real cost.
        hold_slot: Whether a streamed response keeps its slot until it is closed.
    """

    overrides: dict[str, Any]
    usage: Callable[[Any], Any] | None
    hold_slot: bool

    @classmethod
    def take(cls, keywords: dict[str, Any]) -> "RequestOptions":
        """Removes its own keywords from a client's."""
        overrides = {name: keywords.pop(name) for name in _OVERRIDES if name in keywords}
        usage = keywords.pop("usage", None)
        if usage is not None and not callable(usage):
            raise TypeError(f"usage is {quoted(usage)}: give a function of the response")
        return cls(overrides, usage, switch("hold_slot", keywords.pop("hold_slot", False)))

    def for_request(self, guard: Guard) -> CallOptions:
        """The options for a request through `guard`.

        Inside an attempt of the same guard, the guard's functions are meant for that call's
        arguments and not for a request. The request then has that call's key and priority.
        """
        state, options = state_of(guard), options_of(guard)
        inherited: dict[str, Hashable] = {}
        for outer in enclosing_attempts():
            if outer.state is state:
                key = getattr(outer.limiter, "key", None)
                inherited = dict.fromkeys(_OVERRIDES)
                inherited.update(key=key, priority=outer.call.demand.priority)
                break
        if not (inherited or self.overrides):
            return options
        return CallOptions(state.config, {**options.given, **inherited, **self.overrides})
