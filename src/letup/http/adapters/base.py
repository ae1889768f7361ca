"""The arguments that every adapter takes."""

from functools import partial
from typing import Any

from letup.errors import quoted
from letup.guard import Guard, options_of, renamed, state_of
from letup.http.adapters.options import RequestOptions
from letup.http.adapters.route_quotas import RouteQuotas
from letup.http.classifier import classify
from letup.http.origins import origin_of
from letup.policy import Policy
from letup.policy.model import SETTINGS
from letup.policy.validation import switch
from letup.runtime.classify import On
from letup.runtime.registry import Registry
from letup.runtime.telemetry.events import Listener


class AdapterMixin:
    """Adds guards to a client class. It comes first in the bases, and passes other keywords on."""

    _takes_options = False
    """Whether the client has keywords of its own. `timeout` is then one of them."""

    def __init__(
        self,
        policy: Policy | None = None,
        *,
        on: On | None = None,
        on_event: Listener | None = None,
        store: object = None,
        guard: Guard | None = None,
        idempotency_key: bool = False,
        retry_refused: bool = True,
        **options: Any,
    ) -> None:
        self._request_options = RequestOptions.take(options)
        ceiling = options.pop("ceiling", None)
        self._check(options)
        if store is not None:  # guards are made later, perhaps in another working directory
            from letup.store.address import locate

            store = locate(store)
        own = {"policy": policy, "on": on, "on_event": on_event, "store": store, "ceiling": ceiling}
        given = [name for name, value in own.items() if value is not None]
        self._makes_keys = switch("idempotency_key", idempotency_key)
        self._retry_refused = switch("retry_refused", retry_refused)
        self._route_quotas = RouteQuotas()
        self._guards: Guard | Registry[str, Guard]
        """One guard for all, or one for each origin, which is dropped when idle and not held."""
        if guard is None:
            own["on"] = classify if on is None else on
            guard = _new_guard(own)
            self._guards = Registry(partial(renamed, options_of(guard)), _is_idle)
        elif not isinstance(guard, Guard):
            raise TypeError(f"guard is {quoted(guard)}: give a Guard, or a Policy as policy=")
        elif given:
            raise TypeError(f"a ready guard has its own {given[0]}: give it to Guard(...) instead")
        else:
            self._guards = guard
        # A bad argument is reported here, and not at the first request.
        guard.using(**self._request_options.overrides)
        self._init_client(options)

    def guard_for(self, url: object) -> Guard:
        """Finds the guard of an origin, for its `stats()` or to make other calls through it.

        Args:
            url: Any URL of the origin.

        Returns:
            The guard through which requests to `url` go.
        """
        if isinstance(self._guards, Guard):
            return self._guards
        try:
            origin = origin_of(str(url))
        except ValueError:  # the client raises its own error, or has a transport for it
            origin = "no origin"
        return self._guards.get(origin)

    def _init_client(self, arguments: dict[str, Any]) -> None:
        super().__init__(**arguments)

    def _check(self, options: dict[str, Any]) -> None:
        for name in options:
            if name in SETTINGS and not (name == "timeout" and self._takes_options):
                raise TypeError(f"{name} is a policy's setting: give policy=Policy({name}=...)")
            if not self._takes_options:
                raise TypeError(f"{type(self).__name__}() has no argument {name!r}")

    def _keep_guard(self, guard: Guard) -> None:
        if isinstance(self._guards, Registry):
            self._guards.keep(guard)


def _new_guard(arguments: dict[str, Any]) -> Guard:
    """Makes the guard whose settings each origin's guard gets."""
    on = arguments["on"]
    # To an adapter a bad status is a result, which a guard would not show to a plain function.
    plain = callable(on) and not isinstance(on, type) and not hasattr(on, "judge_result")
    return Guard(**arguments, on_result=on if plain else None, name="any origin")


def _is_idle(guard: Guard) -> bool:
    return state_of(guard).snapshot().idle
