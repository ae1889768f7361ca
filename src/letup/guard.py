"""The guard: a policy, a test for failures, and the limits that the calls to one service share."""

import functools
from collections.abc import AsyncIterable, Awaitable, Callable, Hashable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from math import inf
from os import PathLike
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, Unpack, cast

from letup.copies.copies import Copies
from letup.core.limits.breaker import BreakerAction
from letup.errors import PolicyError, bad_value, quoted
from letup.policy import Policy, Settings
from letup.policy.model import has_limits
from letup.policy.units import Duration, duration
from letup.runtime.calls.blocks import Attempts
from letup.runtime.calls.callables import check_repeatable, is_async, not_callable, not_plain
from letup.runtime.calls.drivers import guard_async, guard_plain
from letup.runtime.calls.options import CallOptions, Cost, Key, Overrides
from letup.runtime.classify import On, OutcomeClassifier, Test
from letup.runtime.estimates import Estimates
from letup.runtime.limiters.backend import LEASE, OnStoreError
from letup.runtime.state import GuardConfig, GuardState
from letup.runtime.telemetry.events import Listener

if TYPE_CHECKING:
    from letup.runtime.calls.streams import AsyncStream, Stream
    from letup.runtime.maps.tasks import TaskMap
    from letup.runtime.maps.threads import ThreadMap
    from letup.runtime.stats import Stats

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Value = TypeVar("Value")
Parameters = ParamSpec("Parameters")
Items = Iterable[Item] | AbstractContextManager[Iterable[Item]]
AsyncItems = AsyncIterable[Item] | AbstractAsyncContextManager[AsyncIterable[Item]]

_DEFAULT = Policy()


class Guard:
    """Makes calls to one service with retries, time limits, rate limits and a circuit breaker.

    Create one for each service, and share it freely between threads and event loops (asyncio or
    trio). Its rate and quotas also hold over the copies that a fork, a pickle or a process pool
    makes on this machine. When a call gives up, the function's own last error is raised, with a
    note that says why.

    Example:
        >>> api = Guard(on=ConnectionError, retries=3, concurrency=8, rate="100/s")
        >>> @api
        ... def price(sku):
        ...     return 42
        >>> price("tea")
        42

    Args:
        policy: The settings. The default is `Policy()`: five retries, and no limits.
        on: Which errors are temporary: exception types, or a function of the exception that
            returns `True`, `Transient(...)` or `Throttled(...)`. `False` or `None` means final.
        on_result: Such a function of the returned value, for a service that reports a failure
            without raising.
        name: Names the guard in logs, events and the store. The default is the function's name.
        on_event: A plain function that is called with each `Event`.
        store: A file such as `"limits.db"` for one machine, or a `redis://` URL or a redis-py
            client for several. All guards of this `name` in that store share one set of limits.
        lease: How long a process that has died keeps its slots in the store.
        on_store_error: What to do once the store has been lost: `"local"` goes on under this
            process's share of the limits, and `"raise"` raises `StoreError`.
        cost: What an attempt takes from the policy's `quotas`: a mapping such as
            `{"tokens": 1200}`, or a function of the call's arguments that returns one.
        key: Gives each tenant its own limits and breaker: any hashable value, or a function of
            the call's arguments that returns one. It is never logged.
        ceiling: Limits over all keys together: a `Policy`, or a mapping of its settings.
        priority: Calls with a higher number leave the queue first.
        fallback: Called with the error when the guard gives up. The caller gets its result.
        hedge: After this long, an async attempt gets a second copy if a permit is free. Give it
            only for calls that are safe to repeat.
        before_retry: Called before each backoff with the error or rejected value, the failed
            attempt's number, and then the call's arguments. If it raises, the call ends.
        **settings: Any keyword of `Policy`, to override that setting.

    Raises:
        PolicyError: A setting is unknown or not valid, or there is a `store` but no `name`.
        TypeError: An argument is not of a kind described above.
    """

    def __init__(
        self,
        policy: Policy | None = None,
        *,
        on: On,
        on_result: Test | None = None,
        name: str | None = None,
        on_event: Listener | None = None,
        store: object = None,
        lease: Duration = LEASE,
        on_store_error: OnStoreError = "local",
        cost: Cost | None = None,
        key: Key = None,
        ceiling: Policy | Settings | None = None,
        priority: int = 0,
        fallback: Callable[[Exception], Any] | None = None,
        hedge: Duration | None = None,
        before_retry: Callable[..., object] | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        if not isinstance(policy, Policy | None):
            raise TypeError(
                f"policy is {quoted(policy)}: give a Policy, such as Policy.preset('interactive')"
            )
        policy = policy or _DEFAULT
        policy = policy.replace(**settings) if settings else policy
        if on_event is not None:
            if not callable(on_event) or is_async(on_event):
                raise TypeError(
                    f"on_event is {quoted(on_event)}: give a plain function of one event"
                )
            check_repeatable(on_event)
        shared = None
        if store is not None:
            from letup.store import Store

            shared = Store(store, lease, on_store_error)
            if not (isinstance(name, str) and name):
                raise bad_value("name", name, "guards find each other in a store by name; give one")
        classifier = OutcomeClassifier(on, on_result)
        ceiling = _checked_ceiling(ceiling)
        copies = Copies(() if shared else (policy, ceiling), name)
        config = GuardConfig(policy, classifier, name, on_event, copies, shared, ceiling)
        config = config._replace(estimates=Estimates.of(config.quotas))
        given = Overrides(
            cost=cost,
            key=key,
            priority=priority,
            fallback=fallback,
            hedge=hedge,
            before_retry=before_retry,
        )
        self._options = CallOptions(config, given)
        self._states = config.states()

    @property
    def policy(self) -> Policy:
        """The settings in force, with the keywords applied."""
        return self._options.policy

    @property
    def name(self) -> str | None:
        """The name that the guard was given, if any."""
        return self._options.config.name

    def using(self, **overrides: Unpack[Overrides]) -> "Guard":
        """Gives a view for calls with options of their own. It is cheap enough to make for each.

        Args:
            **overrides: Any of `cost`, `key`, `priority`, `fallback`, `hedge` and `before_retry`,
                as for `Guard`, and `retries`, `timeout` and `deadline`, as for `Policy`.

        Returns:
            A guard that shares this one's limits and statistics.

        Raises:
            PolicyError: An option is unknown or not valid, or `cost` is more than a whole quota.

        Example:
            >>> api = Guard(on=OSError, quotas={"tokens": "90000/min"})
            >>> api.using(cost={"tokens": 1200}, key="acme", priority=1).call(len, "prompt")
            6
        """
        view = object.__new__(type(self))
        options = CallOptions(self._options.config, {**self._options.given, **overrides})
        vars(view).update(vars(self), _options=options)
        return view

    def __call__(self, fn: Function) -> Function:
        """Decorates a function, so that each call of it is made as by `call` or `acall`.

        Args:
            fn: A function, an async function or a method.

        Returns:
            A function of the same kind, with the same name and signature.

        Raises:
            TypeError: `fn` is a generator function, whose items a retry would repeat.
        """
        if isinstance(fn, staticmethod | classmethod):
            return cast(Function, type(fn)(self(fn.__func__)))
        check_repeatable(fn)
        guarded = (guard_async if is_async(fn) else guard_plain)(self._states, self._options, fn)
        return cast(Function, functools.wraps(fn)(guarded))

    def call(
        self,
        fn: Callable[Parameters, Value],
        /,
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> Value:
        """Calls a plain function, blocking this thread for the limits and between retries.

        Args:
            fn: The function.
            *args: Its positional arguments, the same for every attempt.
            **kwargs: Its keyword arguments.

        Returns:
            What the last attempt returned.

        Raises:
            Exception: What the last attempt raised.
            GaveUp: `on_result` rejected the last value.
            CircuitOpen: The service is down or the breaker is open, so no attempt was made.
            QueueFull: The call was shed from the queue before its first attempt.
            DeadlineExceeded: The deadline left no time for a first attempt.
            Deadlock: The wait for a slot could never end.
            StoreError: The store was never reached, or is lost and `on_store_error` is `"raise"`.
            TypeError: `fn` returned a generator, a future or something to await.

        Example:
            >>> Guard(on=OSError).call(int, "ff", base=16)
            255
        """
        if not callable(fn):
            raise not_callable(fn)
        return guard_plain(self._states, self._options, fn)(*args, **kwargs)

    async def acall(
        self,
        fn: Callable[Parameters, Awaitable[Value]],
        /,
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> Value:
        """Calls and awaits a function. An attempt is cancelled at its timeout or the deadline.

        Args:
            fn: An async function, or any function that returns something to await.
            *args: Its positional arguments, the same for every attempt.
            **kwargs: Its keyword arguments.

        Returns:
            What the last attempt returned.

        Raises:
            Exception: What the last attempt raised, or one of letup's errors, as for `call`.
            AttemptTimeout: The last attempt ran past `timeout`.
            DeadlineExceeded: The deadline passed in the queue or during an attempt.
            TypeError: `fn` returned nothing to await.

        Example:
            >>> import asyncio
            >>> asyncio.run(Guard(on=OSError, timeout=5).acall(asyncio.sleep, 0, "done"))
            'done'
        """
        if not callable(fn):
            raise not_callable(fn)
        return await guard_async(self._states, self._options, fn)(*args, **kwargs)

    def attempts(self) -> Attempts:
        """Retries a block of code. With `async for` and `async with`, the block may await.

        Returns:
            An iterable of `Attempt`, which ends once one of them succeeds.

        Raises:
            TypeError: The guard has an `on_result` or a `fallback`, and a block has no result.

        Example:
            >>> for attempt in Guard(on=OSError).attempts():
            ...     with attempt:
            ...         print(attempt.number)
            1
        """
        if self._options.config.classifier.on_result is not None:
            raise TypeError(
                "on_result cannot see the result of a block: move the block into a function and "
                "use guard.call(...), or use a guard without on_result and raise in the block"
            )
        if self._options.fallback is not None:
            raise TypeError(
                "a block has no result for a fallback to replace: move the block into a function "
                "and use guard.call(...), or use guard.using(fallback=None).attempts()"
            )
        return Attempts(self._states, self._options)

    def stream(
        self,
        fn: Callable[..., Items[Item]],
        /,
        *args: Any,
        resume: Callable[[Item], Items[Item]] | None = None,
        **kwargs: Any,
    ) -> "Stream[Item]":
        """Makes a call that delivers items one by one, and holds its permit until the block ends.

        A failure is retried until the first item, and after it only through `resume`. `on_result`
        gets each item, and `timeout` applies to each read.

        Args:
            fn: Opens the stream. It returns an iterable, or a context manager that gives one.
            *args: Its positional arguments.
            resume: Called with the last item delivered. It opens a stream of the items after it.
            **kwargs: Its keyword arguments.

        Returns:
            A context manager that gives an iterator. Entering and reading raise what `call` does.

        Example:
            >>> with Guard(on=OSError, concurrency=2).stream(range, 3) as items:
            ...     list(items)
            [0, 1, 2]
        """
        from letup.runtime.calls.streams import Stream

        return Stream(self._states.get(), self._options, fn, args, kwargs, resume)

    def astream(
        self,
        fn: Callable[..., AsyncItems[Item] | Awaitable[AsyncItems[Item]]],
        /,
        *args: Any,
        resume: Callable[[Item], AsyncItems[Item] | Awaitable[AsyncItems[Item]]] | None = None,
        **kwargs: Any,
    ) -> "AsyncStream[Item]":
        """As `stream`, for async code. A read is cancelled at its timeout, the consumer never.

        Args:
            fn: Opens the stream. It returns an async iterable, an async context manager that gives
                one, or something to await that gives either.
            *args: Its positional arguments.
            resume: Called with the last item delivered. It opens a stream of the items after it.
            **kwargs: Its keyword arguments.

        Returns:
            An async context manager that gives an async iterator. Entering and reading raise what
            `acall` does.

        Example:
            >>> import asyncio
            >>> async def words():
            ...     yield "hello"
            >>> async def main():
            ...     async with Guard(on=OSError, timeout=5).astream(words) as items:
            ...         return [word async for word in items]
            >>> asyncio.run(main())
            ['hello']
        """
        from letup.runtime.calls.streams import AsyncStream

        return AsyncStream(self._states.get(), self._options, fn, args, kwargs, resume)

    def map(
        self,
        fn: Callable[[Item], Value],
        items: Iterable[Item],
        *,
        ordered: bool = False,
        journal: str | PathLike[str] | None = None,
        idempotent: bool = False,
        adopt: bool = False,
    ) -> "ThreadMap[Item, Value]":
        """Calls a plain function for each item, on as many threads as `concurrency`, or else 16.

        Args:
            fn: A function of one item. An error ends only that item's call.
            items: Any iterable, even an endless one. It is read as items are needed.
            ordered: Yield the outcomes in the order of the input, and not as they finish.
            journal: A file in which to save each value. On a rerun, a finished item gives its
                value with no call, and one that failed is called again. One that may have had its
                effect, as at a crash, gets an `InDoubt` error and no call.
            idempotent: `fn` is safe to repeat, so a rerun calls the items in doubt too.
            adopt: Keep the journal's results although `fn` has another name or other arguments,
                or an item has its keys in another order.

        Returns:
            A context manager that gives an iterator of `Outcome`. Leaving it stops the work.
            The iterator's `stop()` starts no new item, and still delivers the running ones.

        Raises:
            TypeError: `fn` is an async function or a generator function, or the journal cannot
                recognise an item.
            ValueError: The journal was made for other work, or is in use or damaged.
            StoreError: The journal's disk is full.

        Example:
            >>> with Guard(on=OSError).map(int, ["1", "two"], ordered=True) as outcomes:
            ...     [(outcome.value, type(outcome.error).__name__) for outcome in outcomes]
            [(1, 'NoneType'), (None, 'ValueError')]
        """
        from letup.runtime.maps.base import MapOptions
        from letup.runtime.maps.threads import ThreadMap

        check_repeatable(fn)
        if is_async(fn):
            raise not_plain(fn)
        options = MapOptions(ordered, journal, idempotent, adopt)
        return ThreadMap(self._states.get(), self._options, fn, items, options)

    def amap(
        self,
        fn: Callable[[Item], Awaitable[Value]],
        items: Iterable[Item] | AsyncIterable[Item],
        *,
        ordered: bool = False,
        journal: str | PathLike[str] | None = None,
        idempotent: bool = False,
        adopt: bool = False,
    ) -> "TaskMap[Item, Value]":
        """Calls an async function for each item, in as many tasks as `concurrency`, or else 16.

        Args:
            fn: An async function of one item. An error ends only that item's call.
            items: Any iterable or async iterable. It is read as items are needed.
            ordered: Yield the outcomes in the order of the input, and not as they finish.
            journal: A file in which to save each value, so that a rerun calls no item twice.
            idempotent: `fn` is safe to repeat, so a rerun calls the items in doubt too.
            adopt: Keep the journal's results although the function has changed, as for `map`.

        Returns:
            An async context manager that gives an async iterator of `Outcome`. Leaving it cancels
            the calls that are still running, unless it has a journal. The iterator's `stop()` lets
            them finish, and delivers them.

        Raises:
            TypeError: `fn` is a generator function. A journal raises what it does in `map`.

        Example:
            >>> import asyncio
            >>> async def main():
            ...     async with Guard(on=OSError).amap(asyncio.sleep, [0, 0]) as outcomes:
            ...         return [outcome.attempts async for outcome in outcomes]
            >>> asyncio.run(main())
            [1, 1]
        """
        from letup.runtime.maps.base import MapOptions
        from letup.runtime.maps.tasks import TaskMap

        check_repeatable(fn)
        options = MapOptions(ordered, journal, idempotent, adopt)
        return TaskMap(self._states.get(), self._options, fn, items, options)

    def open_breaker(self, seconds: Duration | None = None) -> None:
        """Opens the breaker by hand, as for the service's maintenance. With a store, for all.

        Args:
            seconds: When to allow a probe. By default it stays open until it is closed or reset.

        Raises:
            PolicyError: The policy has no breaker.
            StoreError: The store was never reached, or is lost and `on_store_error` is `"raise"`.

        Example:
            >>> api = Guard(on=OSError, breaker=True)
            >>> api.open_breaker()
            >>> api.stats().breaker
            'open'
        """
        self._override_breaker("open", inf if seconds is None else duration("seconds", seconds))

    def close_breaker(self) -> None:
        """Closes the breaker with no probe. It raises what `open_breaker` does."""
        self._override_breaker("close")

    def reset_breaker(self) -> None:
        """Closes the breaker, and forgets the failures so far and those of running attempts.

        It raises what `open_breaker` does.
        """
        self._override_breaker("reset")

    def stats(self) -> "Stats":
        """Reads the guard's counters and limits in this process, with no I/O.

        Returns:
            A frozen `Stats`. On a view with a key, the limits in it are that key's.

        Example:
            >>> Guard(on=OSError, concurrency=8).stats().concurrency
            8
        """
        from letup.runtime.stats import snapshot

        return snapshot(self._states.get(), self._fixed_key())

    def _fixed_key(self) -> Hashable:
        return None if callable(self._options.key) else self._options.key

    def _override_breaker(self, action: BreakerAction, seconds: float = 0) -> None:
        if callable(self._options.key):
            raise PolicyError(
                f"each key has its own breaker: use using(key=...).{action}_breaker()"
            )
        limiter = self._states.get().limiter_for(self._options.key)
        if limiter is None or self.policy.breaker is None:
            raise PolicyError("the guard has no breaker: give it breaker=True")
        limiter.override_breaker(action, seconds)

    def __repr__(self) -> str:
        changed = [
            f"{setting}={value!r}"
            for setting, value in vars(self.policy).items()
            if value != getattr(_DEFAULT, setting)
        ]
        return f"<{' '.join(['Guard', *([repr(self.name)] if self.name else []), *changed])}>"


def state_of(guard: Guard) -> GuardState:
    """The guard's current state, for the HTTP adapters, which run calls with hooks of their own."""
    return guard._states.get()


def options_of(guard: Guard) -> CallOptions:
    """The options of a guard or a view, for the HTTP adapters."""
    return guard._options


def renamed(options: CallOptions, name: str) -> Guard:
    """Makes a guard with these options and limits of its own, for one origin of an HTTP client.

    It is copied whenever the guard that had the options is, even if it is made after that.
    """
    config = options.config._replace(name=name, estimates=Estimates.of(options.config.quotas))
    guard = object.__new__(Guard)
    guard._states = config.states()
    guard._options = CallOptions(guard._states.latest.config, options.given)
    return guard


def _checked_ceiling(ceiling: object) -> Policy | None:
    policy = Policy(**ceiling) if isinstance(ceiling, Mapping) else ceiling
    if policy is None or (isinstance(policy, Policy) and has_limits(policy)):
        return policy
    raise bad_value("ceiling", ceiling, 'give limits for all keys, as in {"concurrency": 50}')


retry = Guard
"""The guard's name for decorating one function: `@retry(on=OSError, retries=3)`."""
