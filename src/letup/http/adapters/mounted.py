"""Limits the time of a requests adapter that may have a default timeout of its own.

Such an adapter uses its default only when it is given no timeout. So it is given none, and
whichever timeout it chooses is shortened on the way to its connection pool.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

from requests.adapters import BaseAdapter, HTTPAdapter

shorten_timeout: ContextVar[Callable[[Any], Any] | None] = ContextVar(
    "letup.shorten_timeout", default=None
)
"""Set during an attempt that has a time limit."""


def may_set_timeout(adapter: BaseAdapter) -> bool:
    """Whether it has a `send` of its own, above the usual connection pools."""
    pooled = hasattr(adapter, "get_connection_with_tls_context")
    return pooled and type(adapter).send is not HTTPAdapter.send


def with_time_limit(adapter: Any) -> BaseAdapter:
    """A view of the adapter that shares all its attributes, and so its pools."""
    view: BaseAdapter = object.__new__(_limited_class(adapter.__class__))
    view.__dict__ = vars(adapter)
    return view


@cache
def _limited_class(base: Any) -> Any:
    def get_pool(self: Any, *args: Any, **options: Any) -> "_Pool":
        return _Pool(base.get_connection_with_tls_context(self, *args, **options))

    return type(base.__name__, (base,), {"get_connection_with_tls_context": get_pool})


class _Pool:
    """A proxy for a urllib3 pool, which shortens the timeout of each request."""

    def __init__(self, pool: Any) -> None:
        vars(self)["_pool"] = pool

    def urlopen(self, *args: Any, timeout: Any = None, **options: Any) -> Any:
        shorten = shorten_timeout.get()
        return self._pool.urlopen(
            *args, timeout=shorten(timeout) if shorten else timeout, **options
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pool, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._pool, name, value)
