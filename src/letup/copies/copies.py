"""What the copies of one guard have in common, and the three ways in which a copy is made.

    a fork       every guard that has a rate or a quota is copied
    a pickle     that guard is copied
    a worker     the guards that an import has made are copied, as the worker imports them again

None of these fails if the file cannot be used. The copy then raises at its first call.
"""

import atexit
import os
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from letup.copies import workers
from letup.copies.call_site import call_site
from letup.errors import StoreError
from letup.policy import Policy
from letup.runtime.backends.clocks import Clock, PerClock, State

if TYPE_CHECKING:
    from letup.copies.admission import Spent
    from letup.copies.folder import FolderAddress, Program
    from letup.runtime.limiters.local import LocalLimiter

Config = TypeVar("Config")

_LOCK_WAIT = 1.0
"""A limiter's lock is held for microseconds, unless a finalizer under it waits for the fork."""

_limited: "WeakKeyDictionary[Copies, None]" = WeakKeyDictionary()
_copied: "WeakValueDictionary[tuple[FolderAddress | None, str], Copies]" = WeakValueDictionary()
_unpickled: deque[object] = deque(maxlen=1000)
"""The states of the latest copies, which would otherwise end with each task of a pool."""
_forking: list[None] = []
"""Has an item for each thread that is forking."""


class Copies:
    """What all copies of one guard, rate limiter or HTTP client have in common in this process.

    Args:
        policies: Those whose rates and quotas the copies share.
        name: The guard's name. Guards with different names are never each other's copies.
    """

    def __init__(self, policies: Iterable[Policy | None] = (), name: str | None = None) -> None:
        limits = tuple((it.rate, it.quotas) for it in policies if it and (it.rate or it.quotas))
        self._site = call_site((name, limits)) if limits else None
        self._random = os.urandom(16)
        self._digest: str | None = None
        self._has_limits, self._is_copied = bool(limits), False
        self._maker: int | None = os.getpid()  # None if the original is in another process
        self._address: FolderAddress | None = None  # a pickle's; by default, this program's
        self._states: WeakValueDictionary[str | None, Any] = WeakValueDictionary()
        self._limiters: WeakKeyDictionary[LocalLimiter, tuple[str, Hashable]] = WeakKeyDictionary()
        self._unsaved: dict[str, Spent] = {}
        if limits:
            _limited[self] = None
        if self._site:
            _spawn_hook.install()
            if workers.is_worker():
                self._maker = None
        is_imported_elsewhere = self._site and (not self._maker or workers.has_had_workers())
        if limits and (_forking or is_imported_elsewhere):
            self._share()
            _hold(self._where())

    def states(
        self, name: str | None, make: Callable[[Config, Clock], State], config: Config
    ) -> PerClock[State]:
        """The state of the guard called `name`, which all its copies in this process have."""
        if (states := self._states.get(name)) is None:
            states = self._states.setdefault(name, _CopiedStates(self, name, make, config))
            if self._maker is None:
                _unpickled.append(states)
        return states  # type: ignore[no-any-return]

    def add(self, limiter: "LocalLimiter", name: str, key: Hashable = None) -> None:
        """Shares a new limiter with those of the same `name` and `key` in the copies, now or later.

        Raises:
            TypeError: This is a copy, and other processes could not recognise the key.
        """
        if self._has_limits and not limiter.clock.virtual:
            self._limiters[limiter] = name, key
            if self._is_copied:
                self._share_limiter(limiter)

    def __reduce__(self) -> tuple[Any, ...]:
        # multiprocessing pickles only for a process that is running, and so holds the folder.
        lasting = sys._getframe(1).f_globals.get("__name__") != "multiprocessing.reduction"
        if not self._has_limits:
            _copied.setdefault((None, self._id), self)
            return _unpickle, (None, self._id)
        self._share()
        _hold(self._where(), lasting)
        self._save()
        return _unpickle, (self._where(), self._id)

    def __deepcopy__(self, _memo: object) -> Self:
        return self

    @property
    def _id(self) -> str:
        if self._digest is None:
            from hashlib import blake2s  # the variables in a call site may be secrets

            text = ascii(self._site or self._random)
            self._digest = blake2s(text.encode(), digest_size=16).hexdigest()
        return self._digest

    def _where(self) -> "FolderAddress":
        from letup.copies.folder import own_address

        return self._address or own_address()

    def _share(self) -> None:
        """Moves the limiters to the file, which they open when they are next used."""
        _copied.setdefault((self._where(), self._id), self)
        self._is_copied = True
        for reference in self._limiters.keyrefs():
            if (limiter := reference()) is not None:
                with suppress(TypeError):  # a key that only its maker could use
                    self._share_limiter(limiter)

    def _share_limiter(self, limiter: "LocalLimiter") -> None:
        """Moves one limiter to the file.

        If there is no folder, or its key has no name in the file, the process that made the guard
        goes on alone, and the copies raise.
        """
        from letup.copies.admission import CopiedAdmission, Spent

        if (place := self._limiters.get(limiter)) is None:
            return
        address, is_maker = self._where(), self._maker == os.getpid()
        row = _row_name(self._id, *place)
        policy = limiter.admission.policy
        if row is None and not is_maker and (policy.rate or policy.quotas):
            del self._limiters[limiter]
            raise TypeError(
                f"a key of type {type(place[1]).__name__} cannot be recognised by the guard's "
                "copies in other processes: give text, a number, a tuple, an enum or a dataclass"
            )
        locked = limiter.lock.acquire(timeout=_LOCK_WAIT)
        try:
            if limiter in self._limiters and row and (address.path or not is_maker):
                if spent := Spent.of(limiter.admission):
                    self._unsaved[row] = spent
                shared = CopiedAdmission(limiter.admission, address, row, self._unsaved)
                limiter.admission = limiter.queue.admission = shared
            self._limiters.pop(limiter, None)  # last, so that another thread's fork waits for this
        finally:
            if locked:
                limiter.lock.release()

    def _save(self) -> None:
        from letup.copies.admission import save_all

        with suppress(StoreError):
            save_all(self._where(), self._unsaved)


class _CopiedStates(PerClock[State]):
    """States that are unpickled as those which the process already has, if it has any."""

    def __init__(
        self, copies: Copies, name: str | None, make: Callable[[Any, Clock], State], config: object
    ) -> None:
        super().__init__(partial(make, config))
        self._arguments = copies, name, make, config

    def __reduce__(self) -> tuple[Any, ...]:
        return Copies.states, self._arguments


def _row_name(identity: str, name: str, key: Hashable) -> str | None:
    """Returns `None` for a key that has no form which is the same in every process."""
    if key is None:
        return f"{identity} {name}"
    from letup.runtime.maps.journal.items import identify

    try:
        return f"{identity} {name} key {identify(key).digest.hex()}"
    except TypeError:
        return None


def _unpickle(address: "FolderAddress | None", identity: str) -> Copies:
    """Finds or makes this process's `Copies`. A guard with no rate or quota has no `address`."""
    if (copies := _copied.get((address, identity))) is None:
        copies = Copies()
        copies._address, copies._digest, copies._maker = address, identity, None
        copies._has_limits = copies._is_copied = address is not None
        copies = _copied.setdefault((address, identity), copies)
        if address is not None:
            _limited[copies] = None
            _hold(address)
    return copies


def _hold(address: "FolderAddress", lasting: bool = False) -> None:
    """Keeps the folder from being removed while this process, or one that it forks, runs."""
    from letup.copies.folder import folder_at

    with suppress(StoreError):
        folder_at(address).hold(lasting)


def _all_limited() -> list[Copies]:
    return [copies for reference in _limited.keyrefs() if (copies := reference()) is not None]


def _before_spawn() -> tuple[Any, ...]:
    from letup.copies.folder import own_address, this_program

    _hold(own_address())
    for copies in _all_limited():
        if copies._site:
            copies._share()
            copies._save()
    return _after_spawn, (this_program(),)


def _after_spawn(program: "Program") -> workers.SpawnHook:
    from letup.copies.folder import join, own_address

    join(program)
    _hold(own_address())
    return _spawn_hook


def _before_fork() -> None:
    _forking.append(None)  # another thread may yet make a guard that the child will have
    if not (limited := _all_limited()):
        return
    # A module that another thread is importing at the fork could never be imported in the child.
    import letup.copies.admission
    import letup.runtime.maps.journal.items  # noqa: F401
    from letup import database

    for address in {copies._where() for copies in limited}:
        _hold(address)
    for copies in limited:
        if not copies._is_copied or copies._limiters:
            copies._share()
    database.close_for_fork()  # its own hook does not run if it was imported just now


def _after_fork() -> None:
    del _forking[-1:]


@atexit.register  # before any guard is made, so that it runs after the handlers that use one
def _at_exit() -> None:
    if folder := sys.modules.get("letup.copies.folder"):
        folder.close_all()


_spawn_hook = workers.SpawnHook(_before_spawn)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_forking.clear
    )
