"""Finds the objects that code can get at, by following references as the garbage collector does.

A search enters the program's own modules and classes. It enters none of a library's, since through
those everything leads to everything.
"""

import gc
import os
import sys
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

_MOST_OBJECTS = 1_000_000
"""A search that has met this many objects gives up, and takes all others to be within reach."""

_LIBRARY_FOLDERS = (os.__file__.rpartition(os.sep)[0] + os.sep, "site-packages", "dist-packages")


def is_own(module: Mapping[str, Any]) -> bool:
    """Whether these are the globals of one of the program's own modules, and not of a library's."""
    name, file = str(module.get("__name__")), module.get("__file__")
    if not isinstance(file, str):
        return name == "__main__"
    return name.partition(".")[0] != "letup" and not any(it in file for it in _LIBRARY_FOLDERS)


def all_globals() -> list[dict[str, Any]]:
    """The globals of every module. Reading them does not load one that is lazy."""
    modules = [it for it in list(sys.modules.values()) if issubclass(type(it), ModuleType)]
    return [object.__getattribute__(it, "__dict__") for it in modules]


class Reach:
    """All that `roots` lead to, but not through an id in `closed` or an instance of `dead_end`."""

    def __init__(self, roots: Iterable[object], closed: set[int], dead_end: type = type) -> None:
        self.ids: set[int] = set()
        found = list(roots)
        while found and len(self.ids) < _MOST_OBJECTS:
            new = {key: it for it in found if (key := id(it)) not in self.ids and key not in closed}
            self.ids.update(new)
            # Not `isinstance`, which would run the code of a lazy proxy.
            found = gc.get_referents(
                *(
                    it
                    for it in new.values()
                    if not issubclass(type(it), (type, dead_end)) or _is_own_class(it)
                )
            )
        self._gave_up = bool(found)

    def has_any(self, ids: Iterable[int]) -> bool:
        return self._gave_up or not self.ids.isdisjoint(ids)


def _is_own_class(value: Any) -> bool:
    module = issubclass(type(value), type) and sys.modules.get(str(vars(value).get("__module__")))
    return bool(module) and is_own(object.__getattribute__(module, "__dict__"))
