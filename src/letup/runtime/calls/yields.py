"""Finds whether a `with` block contains a `yield`, and so passes control to other code while open.

A context manager is not told when its generator yields. A timeout around such a block would cancel
whatever the consumer happens to be doing, so the block is recognized before it runs.
"""

import dis
from functools import lru_cache
from inspect import CO_ASYNC_GENERATOR, CO_GENERATOR
from itertools import pairwise
from types import CodeType, FrameType

_AFTER_AWAIT = 3  # in the low two bits of the argument of RESUME


def block_yields(frame: FrameType) -> bool:
    """Whether the `with` block that `frame` is now entering contains a `yield`."""
    is_generator = frame.f_code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR)
    return bool(is_generator) and _block_yields(frame.f_code, frame.f_lasti)


@lru_cache(256)
def _block_yields(code: CodeType, entered_at: int) -> bool:
    """A block is the code whose exceptions reach the handler that calls its `__exit__`."""
    bytecode = dis.Bytecode(code)
    entries = vars(bytecode)["exception_entries"]
    pairs = list(pairwise(bytecode))

    def handlers(offset: int) -> set[int]:
        found: set[int] = set()
        while entry := next((it for it in entries if it.start <= offset < it.end), None):
            if (offset := entry.target) in found:
                break
            found.add(offset)
        return found

    exits = {one.offset for one, then in pairs if then.opname == "WITH_EXCEPT_START"}
    exits -= handlers(entered_at)
    own = next((it.target for it in entries if it.start > entered_at and it.target in exits), None)
    return any(
        one.opname == "YIELD_VALUE" and then.arg & 3 != _AFTER_AWAIT and own in handlers(one.offset)
        for one, then in pairs
        if then.arg is not None
    )
