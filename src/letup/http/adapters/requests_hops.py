"""Charges the hops that requests sends past its session: those of a hook, and of urllib3."""

from copy import copy
from functools import cache
from typing import Any

from requests import PreparedRequest, Response
from urllib3 import Retry

from letup.http.adapters.hops import charge_hop
from letup.runtime.backends.base import run_sync


def charge_resends(request: PreparedRequest) -> None:
    """Charges what a response's hook sends, as when digest and NTLM answer a challenge."""
    if (hooks := request.hooks["response"]) and _watch_connection not in hooks:
        request.hooks = {**request.hooks, "response": [_watch_connection, *hooks]}


def _watch_connection(response: Response, **_: object) -> Response:
    if hasattr(response, "connection"):
        response.connection = _ChargingAdapter(response.connection)  # type: ignore[assignment]
    return response


class _ChargingAdapter:
    """A proxy for a response's adapter, which charges each request that it sends."""

    def __init__(self, adapter: Any) -> None:
        self._adapter = adapter

    def send(self, request: PreparedRequest, *args: Any, **options: Any) -> Response:
        run_sync(charge_hop(request.url))
        return _watch_connection(self._adapter.send(request, *args, **options))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._adapter, name)


def charging_retries(retries: Retry, url: str) -> Retry:
    """A copy of an adapter's `max_retries`, which charges each retry to the guard of `url`."""
    charging: Any = copy(retries)
    charging.__class__, charging.letup_url = _charging_class(charging.__class__), url
    return charging  # type: ignore[no-any-return]


@cache
def _charging_class(base: Any) -> type:
    class ChargingRetry(base):  # type: ignore[misc]
        """Waits for the guard after each of its own waits."""

        letup_url: str

        def new(self, **changes: Any) -> Any:
            following = super().new(**changes)
            following.letup_url = self.letup_url
            return following

        def sleep(self, response: Any = None) -> None:
            super().sleep(response)
            run_sync(charge_hop(self.letup_url))

    return ChargingRetry
