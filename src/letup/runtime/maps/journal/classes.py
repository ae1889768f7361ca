"""Names a program's classes and modules alike in every run, and finds a class by its name."""

import dataclasses
import importlib.util
import sys
from functools import cache
from pathlib import Path
from typing import Any


@cache
def module_name(name: str) -> str:
    """A module's name by its place in its packages, the same if it is run or imported.

    It is `shop.pay` for `python shop/pay.py`, `python -m shop.pay` and `import shop.pay`.
    """
    file = getattr(sys.modules.get(name), "__file__", None)
    if not (isinstance(file, str) and file.endswith(".py")):
        return name
    path = Path(file).resolve()
    parts = [] if path.stem == "__init__" else [path.stem]
    for folder in path.parents:
        if not (folder / "__init__.py").exists():
            break
        parts.insert(0, folder.name)
    return ".".join(parts)


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a class of a library that may be neither installed nor imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def field_names(cls: Any) -> list[str] | None:
    """The fields of a dataclass or an attrs class. It is `None` for any other class."""
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    fields = getattr(cls, "__attrs_attrs__", None)
    return None if fields is None else [field.name for field in fields]


def find_class(module: str, name: str, base: type) -> Any:
    """Finds a subclass of `base` that this program has, even if it has moved to another module.

    SDKs load their types on first use, so a module is imported if its package is. A package that
    the program has not imported is never run.

    Raises:
        LookupError: There is no such class. The message says what to do.
    """
    package = module.partition(".")[0]
    found = _subclasses(base, name)
    if not any(module_name(cls.__module__) == module for cls in found):
        if package not in sys.modules and importlib.util.find_spec(package):
            raise LookupError(f"import {module} before the map, for its class {name}")
        if package in sys.modules and "__main__" not in module:
            try:
                importlib.import_module(module)  # noqa: TID251 (a user's module, not letup's)
                found = _subclasses(base, name)
            except ImportError:
                pass
    if in_module := [cls for cls in found if module_name(cls.__module__) == module]:
        return in_module[-1]  # the latest, if a notebook or a function defines it again
    moved = [cls for cls in found if base is not object or field_names(cls) is not None]
    if len({cls.__module__ for cls in moved}) == 1:
        return moved[-1]
    raise LookupError(f"define the class {name} in {module} before the map")


def _subclasses(base: type, name: str) -> list[type]:
    classes, seen = [base], {id(base)}
    for cls in classes:
        subclasses: list[type] = type.__subclasses__(cls)
        classes.extend(each for each in subclasses if id(each) not in seen)
        seen.update(map(id, subclasses))
    return [cls for cls in classes if cls.__qualname__ == name]
