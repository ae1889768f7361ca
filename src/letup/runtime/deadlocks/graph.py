"""Who waits for whom: runners wait for limiters and for each other, and limiters for their holders.

Each waits for any one of those it points to. So it is *stuck* if nothing that it leads to can run.
"""

from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any, NamedTuple
from weakref import ref

from letup.core.limits.limit import Permit, ignore
from letup.runtime.backends.cancel_token import CancelToken
from letup.runtime.deadlocks.stacks import Stacks

Runner = int | ref[Any]
"""The id of a thread, or a weak reference to a task."""


class SlotHolder(NamedTuple):
    """Who has the slot of a permit. With no `handle` and no `frame`, it is a running attempt.

    Attributes:
        handle: The id of an open stream or response. Whoever has that object can free the slot,
            and `runner` only had it last.
        frame: The frame whose `with` block has entered a `Limiter`.
    """

    limiter: Any
    permit: Permit
    runner: Runner
    handle: int | None
    frame: FrameType | None


HolderFields = tuple[Any, Permit, Runner, int | None, FrameType | None]
"""A `SlotHolder` as it is recorded: a plain tuple is several times quicker to make."""


class SlotWait(CancelToken):
    """A runner's wait for a permit. Cancelling it ends it with `error`, or else starts it anew.

    Attributes:
        parent: The permit whose slot it may borrow.
        name: What a message calls the limiter.
        call: Leads to what the runner will run once it has the permit.
    """

    error: str | None = None

    def __init__(
        self, limiter: Any, runner: object, parent: Permit | None, name: str, call: object
    ) -> None:
        CancelToken.__init__(self)
        self._limiter, self.runner, self.parent = limiter, runner, parent
        self.name, self.call = name, call

    @property
    def limiters(self) -> tuple[Any, ...]:
        """Those that it asks: a key's own and the ceiling's, or just one."""
        return getattr(self._limiter, "limiters", (self._limiter,))

    def borrow(self, permit: Permit) -> None:
        self.parent = permit
        self.cancel()

    def fail(self, error: str) -> None:
        self.error = error
        self.cancel()


class WaitGraph:
    """The waits and the holders at one moment. A key under a ceiling counts as its two limiters.

    Attributes:
        holders: For each limiter, its own part of each permit, with the holder.
        waits: By runner, oldest first.
    """

    def __init__(self, waits: Iterable[SlotWait], holders: Iterable[SlotHolder]) -> None:
        self.waits = {wait.runner: wait for wait in waits if not wait.cancelled}
        self.stacks = Stacks()
        self.holders: dict[Any, dict[Permit, SlotHolder]] = {}
        self._parts: dict[tuple[Any, Permit], Permit] = {}
        self._lent: set[Permit] = set()
        self._slots: dict[Any, set[Permit]] = {}
        self._sizes: dict[Any, int | None] = {}
        for holder in holders:
            split = getattr(holder.limiter, "parts", None)
            for limiter, part in split(holder.permit) if split else [holder[:2]]:
                self.holders.setdefault(limiter, {})[part] = holder
                self._parts[limiter, holder.permit] = owner = part
                while not owner.demand.needs_slot and owner.demand.parent is not None:
                    self._lent.add(owner := owner.demand.parent)
                self._slots.setdefault(limiter, set()).add(owner)

    def size(self, limiter: Any) -> int | None:
        """The number of its slots."""
        if limiter not in self._sizes:
            self._sizes[limiter] = limiter.snapshot().concurrency
        return self._sizes[limiter]

    def is_full(self, limiter: Any) -> bool:
        """Whether every slot has a known holder, which one in another process is not."""
        size = self.size(limiter)
        return size is not None and len(self._slots.get(limiter, ())) >= size

    def needs(self, wait: SlotWait, parent: Permit | None) -> list[Any]:
        """The limiters in which the wait needs a slot that it cannot borrow through `parent`."""
        needed = []
        for limiter in wait.limiters:
            parts = (self._parts.get((limiter, it)) for it in _with_ancestors(parent))
            nearest = next((it for it in parts if it is not None and not it.ended), None)
            if nearest is None or nearest in self._lent:
                needed.append(limiter)
        return needed

    def blocker(self, wait: SlotWait) -> Any:
        """The full limiter that holds the wait up, if there is one."""
        return next(filter(self.is_full, self.needs(wait, wait.parent)), None)

    def would_serve(self, holder: SlotHolder, wait: SlotWait) -> bool:
        """Whether the holder's slot is what the wait lacks, and can be lent to it.

        A call that could wake the holder cannot borrow, as the two would then run in one slot.
        """
        before, after = self.needs(wait, wait.parent), self.needs(wait, holder.permit)
        return (
            any(it not in after for it in before)
            and not any(self.is_full(it) or it not in before for it in after)
            and not self.stacks.can_signal(wait.call)
        )

    def lenders(self, limiter: Any) -> Iterator[SlotHolder]:
        """The running attempts that have not lent their slots, newest first."""
        for part, holder in reversed(self.holders.get(limiter, {}).items()):
            if holder.handle is None and holder.frame is None and part not in self._lent:
                yield holder

    def only_wait_of(self, holder: SlotHolder) -> SlotWait | None:
        """The wait that must end before the holder can go on, if there is such a single one.

        A holder that is woken during a search may seem to wait for the next call in line. A second
        search finds it running.
        """
        wait = self._wait_behind(runner_of(holder))
        return wait if wait and wait is self._wait_behind(runner_of(holder)) else None

    def stuck_with(self, start: Any, is_end: Callable[[Any], object] = ignore) -> set[Any] | None:
        """All that `start` leads to, if it is stuck. The search stops where `is_end` says.

        It assumes that no other runner will close a stream or a response: see `is_out_of_reach`.
        """
        nodes, todo = {start}, [start]
        while todo:
            if not is_end(node := todo.pop()):
                if (awaited := self._awaited_by(node)) is None:
                    return None
                todo += set(awaited) - nodes
                nodes.update(awaited)
        return nodes

    def handles_in(self, nodes: Iterable[Any]) -> set[int]:
        """The ids of the streams and responses that hold the slots of the limiters in `nodes`."""
        holders = (it for node in nodes for it in self.holders.get(node, {}).values())
        return {holder.handle for holder in holders if holder.handle is not None}

    def is_out_of_reach(self, stuck: set[Any]) -> bool:
        """Whether only runners that are stuck could close the streams and responses in `stuck`."""

        def is_stuck(runner: Any) -> bool:
            nodes = self.stuck_with(runner, stuck.__contains__)
            return nodes is not None and not self.handles_in(nodes - stuck)

        return not self.stacks.can_reach(self.handles_in(stuck), self._tasks(), is_stuck)

    def is_in_use(self, nodes: set[Any]) -> bool:
        """Whether the variables of a runner that is not blocked lead to a stream or response."""

        def is_blocked(runner: Any) -> bool:
            return self.stuck_with(runner, self.stacks.signal_wait) is not None

        handles = self.handles_in(nodes)
        return self.stacks.can_reach(handles, self._tasks(), is_blocked, by_globals=False)

    def state_of(self, nodes: set[Any]) -> object:
        """What stays the same while none of the nodes moves. It keeps no task or future alive."""
        held = [permit for node in nodes for permit in self.holders.get(node, ())]
        waits = [ref(self.waits[node]) for node in nodes if node in self.waits]
        return {node if isinstance(node, int) else id(node) for node in nodes}, {*held, *waits}

    def _wait_behind(self, node: Any) -> SlotWait | None:
        seen = set()
        while node is not None and node not in self.waits and node not in seen:
            seen.add(node)
            awaited = self.stacks.awaited_by(node)
            node = awaited[0] if len(awaited) == 1 else None
        return self.waits.get(node)

    def _tasks(self) -> list[Any]:
        holders = (runner_of(it) for each in self.holders.values() for it in each.values())
        return [it for it in (*self.waits, *holders) if not isinstance(it, int | None)]

    def _awaited_by(self, node: Any) -> list[Any] | None:
        """What a node points to, or `None` if it can run."""
        if node in self.waits:
            limiter = self.blocker(self.waits[node])
            return None if limiter is None else [limiter]
        if node not in self.holders:
            return self.stacks.awaited_by(node) or None
        runners = []
        for holder in self.holders[node].values():
            runner = runner_of(holder)
            if holder.handle is not None and self.stacks.is_finished(runner):
                continue
            # A generator may have left a `Limiter` entered, and be resumed by any other runner.
            if runner is None or (holder.frame and holder.frame not in self.stacks.frames(runner)):
                return None
            runners.append(runner)
        return runners


def runner_of(holder: SlotHolder) -> object:
    return holder.runner if isinstance(holder.runner, int) else holder.runner()


def _with_ancestors(permit: Permit | None) -> Iterator[Permit]:
    while permit is not None:
        yield permit
        permit = permit.demand.parent
