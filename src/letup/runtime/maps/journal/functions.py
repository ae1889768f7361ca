"""Recognises a map's function in a later run, by its name and the arguments that are bound to it.

The code of a `def` is left out, so that its bugs can be fixed between runs. A lambda has no name,
and is known by its code. Python has many ways to bind an argument, and each of these counts:

    partial(translate, to="fr")         lambda text: translate(text, to)
    Translator("fr").translate          make_translator("fr")

A list or a dict counts only as a partial's argument. Elsewhere it is mostly what a run fills.
Each function here returns a form, which is JSON data. Its `outer` has the ids of the functions
that led to it, since functions may refer to each other.
"""

import inspect
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from letup.runtime.maps.journal.classes import module_name
from letup.runtime.maps.journal.items import hashed, identify

LAMBDA = "a lambda"
_NOT_THE_WORK = re.compile(r"(api_?key|token|secret|password|timeout|retries)$", re.IGNORECASE)
"""The names of values that a user changes to get the same work done, such as a renewed key."""


class Work(NamedTuple):
    """What a journal was made for. The name is for messages, and shows no argument."""

    name: str
    digest: bytes


def describe(fn: object) -> Work:
    form = _function(fn, ())
    return Work(form[0], hashed(json.dumps(form)))


def _function(fn: Any, outer: tuple[int, ...]) -> list[Any]:
    """A name, and then what is bound."""
    if id(fn) in outer:
        return ["..."]
    outer = (*outer, id(fn))
    if isinstance(fn, partial):
        arguments = [_argument(each, outer) for each in fn.args]
        keywords = [(name, _argument(each, outer)) for name, each in _named(fn.keywords)]
        return [*_function(fn.func, outer), *arguments, *keywords]
    if isinstance(fn, MethodType) or (inspect.isbuiltin(fn) and _has_owner(fn)):
        return _method(fn.__self__, getattr(fn, "__name__", "__call__"), outer)
    if hasattr(fn, "__wrapped__"):
        return _function(fn.__wrapped__, outer)
    if isinstance(fn, FunctionType):
        return [LAMBDA if fn.__name__ == "<lambda>" else _name(fn), *_bound(fn, outer)]
    if isinstance(fn, type) or (inspect.isroutine(fn) and hasattr(fn, "__qualname__")):
        return [_name(fn)]
    if type(fn).__module__ == "operator":  # such as `methodcaller("charge")`
        return [_name(type(fn)), repr(fn)]
    return _method(fn, "__call__", outer)


def _has_owner(builtin: Any) -> bool:
    return not isinstance(builtin.__self__, ModuleType | None)


def _name(thing: Any) -> str:
    module = getattr(thing, "__module__", None) or "builtins"
    return f"{module_name(module)}.{thing.__qualname__}"


def _method(owner: object, name: str, outer: tuple[int, ...]) -> list[Any]:
    if isinstance(owner, type):
        return [f"{_name(owner)}.{name}"]
    return [f"{_name(type(owner))}.{name}", _constant(owner) or _attributes(owner, (), outer)]


def _bound(fn: FunctionType, outer: tuple[int, ...]) -> Iterator[object]:
    """A lambda's code, and the variables that it or a nested function takes from around it."""
    codes, variables = list(_with_nested(fn.__code__)), {}
    read = [name for code in codes for name in code.co_names]
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            variables[name] = cell.cell_contents
    if fn.__name__ == "<lambda>":
        yield [_instructions(code) for code in codes]
        variables = {it: fn.__globals__[it] for it in read if it in fn.__globals__} | variables
    elif "<locals>" not in fn.__code__.co_qualname:
        return
    elif _is_defined_by_a_caller(fn.__code__):  # whose other variables count and time the run
        variables = {
            name: value
            for name, value in variables.items()
            if isinstance(value, str | Enum) or _is_function(value)
        }
    for name, parameter in inspect.signature(fn).parameters.items():
        if parameter.default is not parameter.empty:
            variables[name] = parameter.default
    for name, value in _named(variables):
        if form := _fixed(value, outer) or _attributes(value, read, outer):
            yield name, form


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _instructions(code: CodeType) -> object:
    return [code.co_code.hex(), code.co_names, [_constant(each) for each in code.co_consts]]


def _is_defined_by_a_caller(code: CodeType) -> bool:
    """Whether the function that defines this one is still running, as a factory is not."""
    frame = inspect.currentframe()
    while frame and not any(constant is code for constant in frame.f_code.co_consts):
        frame = frame.f_back
    return frame is not None


def _argument(value: object, outer: tuple[int, ...]) -> object:
    """A partial's argument, which may be a list or a dict, and may hold anything."""
    if (data := _data(value)) is not None:
        return data
    if id(value) in outer:
        return None
    if isinstance(value, dict):
        return [_argument(entry, (*outer, id(value))) for entry in list(value.items())]
    if isinstance(value, list | tuple):
        return [_argument(each, (*outer, id(value))) for each in value]
    return _fixed(value, outer) or _method(value, "", outer)


def _attributes(owner: object, read: Sequence[str], outer: tuple[int, ...]) -> list[object]:
    """The attributes that are `read`, and those that keep the arguments of the object's class."""
    if isinstance(owner, ModuleType):
        return []
    names = list(read)
    with suppress(TypeError, ValueError):  # a built-in class may have no signature
        for parameter in inspect.signature(type(owner)).parameters:
            names += [parameter, f"_{parameter}"]
    values = {name: _stored(owner, name) for name in names}
    return [(name, form) for name, value in _named(values) if (form := _fixed(value, outer))]


def _stored(owner: object, name: str) -> object:
    """An attribute of the instance itself, or `None`. No property is run."""
    if inspect.ismemberdescriptor(inspect.getattr_static(type(owner), name, None)):  # a slot
        return getattr(owner, name, None)
    return getattr(owner, "__dict__", {}).get(name)


def _named(values: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(name, values[name]) for name in sorted(values) if not _NOT_THE_WORK.search(name)]


def _fixed(value: object, outer: tuple[int, ...]) -> object:
    """A function or a constant. It is `None` for anything that can change."""
    return _function(value, outer) if _is_function(value) else _constant(value)


def _is_function(value: object) -> bool:
    return isinstance(value, partial | type) or inspect.isroutine(value)


def _constant(value: object) -> str | None:
    try:
        hash(value)
    except (TypeError, ValueError):
        return None
    return None if value is None else _data(value)


def _data(value: object) -> str | None:
    try:
        return b"".join(identify(value)).hex()
    except (TypeError, RecursionError):
        return None
