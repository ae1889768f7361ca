"""Makes the limiter of each origin."""

from collections.abc import Callable

from letup.batch.options import BatchOptions
from letup.batch.scheduling.origin import SharedLimiter
from letup.batch.scheduling.scheduler import LimiterFactory


def limiter_factory(
    options: BatchOptions, wake_engine: Callable[[], object], warn: Callable[[str], object]
) -> LimiterFactory:
    """Chooses where each origin's limits are kept: in this process, or in the store."""
    policy = options.policy
    if options.store is None:
        return lambda origin, wake: None

    from letup.runtime.limiters.backend import StoreChange
    from letup.store import Store

    store = options.store if isinstance(options.store, Store) else Store(options.store)

    def on_change(change: object) -> None:
        if isinstance(change, StoreChange):
            warn(change.message)

    def shared(origin: str, wake: Callable[[], object]) -> SharedLimiter:
        def on_permit_free() -> None:
            wake()
            wake_engine()

        return store.polling_limiter(origin, policy, on_change, on_permit_free)

    return shared
