"""Recognises a guard that another process has made by importing the same module.

Such a guard is known by the lines that led from the module to it. One line may make a guard for
each of several accounts, so the text in the variables of the loops around those lines counts too:
a set's members come in another order in each process. Guards that are still alike are numbered.

A guard has no call site if no import would make it again: in a thread, in a worker's task, under
`if __name__ == "__main__"`, or in the rest of a script that has forked.
"""

import dis
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from itertools import takewhile
from types import CodeType, FrameType

_MOST_SITES = 100_000
"""Bounds the memory of a script whose top level makes guards without end."""

_RUN_WORKERS = ("multiprocessing.", "gunicorn.")

_FORKED_WITHOUT_EXEC = 0x40

_made: defaultdict[str, Counter[Hashable]] = defaultdict(Counter)
_loaded_by = os.getpid()


def call_site(settings: Hashable) -> Hashable | None:
    """Names the guard that the caller is making with these settings, if an import is making it."""
    frames = []
    for frame in stack():
        frames.append(frame)
        if frame.f_code.co_name == "<module>" or module_of(frame).startswith(_RUN_WORKERS):
            break
    module = module_of(frame)
    if frame.f_code.co_name != "<module>" or "__file__" not in frame.f_globals:
        return None
    if frame.f_globals.get("__name__") == "__main__" and (
        _only_in_main(frame.f_code, frame.f_lasti) or _is_forked(os.getpid())
    ):
        return None
    site = module, settings, *((it.f_lineno, *_loop_texts(it)) for it in frames)
    if len(made := _made[module]) >= _MOST_SITES:
        return None
    made[site] += 1
    return site, made[site]


def stack() -> Iterator[FrameType]:
    """The frames of this thread, from the caller's outwards."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    """The name of a frame's module. A script has the same one here as in a worker."""
    name = str(frame.f_globals.get("__name__"))
    return "__main__" if name == "__mp_main__" else name


def _loop_texts(frame: FrameType) -> list[str]:
    code, offset = frame.f_code, frame.f_lasti
    if dis.opmap["FOR_ITER"] not in code.co_code[:offset:2]:
        return []
    values = (frame.f_locals.get(name) for name in _loop_variables(code, offset))
    return [text for value in values for text in _texts(value)]


def _texts(value: object) -> list[str]:
    """The text that decides a value's place in a set, also within tuples and frozen dataclasses."""
    if isinstance(value, str | bytes | Enum):
        return [repr(value)]
    if type(value).__hash__ in (None, object.__hash__):
        return []
    fields = (getattr(value, name, None) for name in getattr(value, "__match_args__", ()))
    return [text for it in (value if isinstance(value, tuple) else fields) for text in _texts(it)]


@lru_cache(1024)
def _loop_variables(code: CodeType, offset: int) -> list[str]:
    """The variables of the `for` loops and comprehensions around an instruction."""
    names: list[str] = []
    steps = _instructions(code)
    for index, step in enumerate(steps):
        if step.opname == "FOR_ITER" and step.offset < offset < step.argval:
            for it in takewhile(_assigns, steps[index + 1 :]):
                both = it.argval if isinstance(it.argval, tuple) else (it.argval,)
                names += both[: it.opname.count("STORE_")]  # one instruction may do two things
    return names


def _assigns(step: dis.Instruction) -> bool:
    return step.opname.startswith(("STORE_", "UNPACK_"))


@lru_cache(1024)
def _only_in_main(code: CodeType, offset: int) -> bool:
    """Whether an instruction is under `if __name__ == "__main__"`."""
    if "__main__" not in code.co_consts:
        return False
    steps = _instructions(code)
    return any(
        [it.argval for it in steps[index - 3 : index]] == ["__name__", "__main__", "=="]
        for index, jump in enumerate(steps)
        if jump.opname.endswith("IF_FALSE") and jump.offset < offset < jump.argval
    )


@lru_cache(16)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [it for it in dis.get_instructions(code) if it.opname != "EXTENDED_ARG"]


@lru_cache(1)
def _is_forked(pid: int) -> bool:
    """Whether this process is a fork. Only Linux tells of one from before letup was loaded."""
    flags = 0
    if sys.platform == "linux":
        with suppress(OSError), open("/proc/self/stat", "rb") as file:  # noqa: PTH123 (no import)
            flags = int(file.read().rpartition(b")")[2].split()[6])
    return pid != _loaded_by or bool(flags & _FORKED_WITHOUT_EXEC)
