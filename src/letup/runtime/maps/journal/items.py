"""Recognises an item in a later run. Journals hold hashes of these forms, so they never change."""

import dataclasses
import json
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from hashlib import blake2b
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, NamedTuple
from uuid import UUID

from letup.runtime.maps.journal.classes import field_names, is_instance, module_name

_SCALARS = (type(None), bool, int, float, str)
_KNOWN_BY_TEXT = (UUID, Decimal, datetime, date, time, timedelta, range)


class Identity(NamedTuple):
    """What a journal knows of an item.

    Attributes:
        digest: The hash of its content and its types. Items that differ in it are separate calls.
        variant: The hash of the order of its keys and the modules of its classes. Only the user
            knows whether a change in those makes another call.
    """

    digest: bytes
    variant: bytes


def identify(item: object) -> Identity:
    """Raises `TypeError` if the item has no form that is the same in every run."""
    variant: list[object] = []
    form = _form(item, variant)
    return Identity(hashed(json.dumps(form)), hashed(json.dumps(variant))[:8])


def hashed(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=16).digest()


def _form(item: Any, variant: list[object]) -> object:
    """The item as JSON data: a scalar, or its type and content. The rest is added to `variant`."""
    cls = type(item)
    if cls in _SCALARS:
        return item
    if is_instance(item, "numpy", "generic"):
        return _form(_from_numpy(item), variant)
    if isinstance(item, PurePath):
        return ["pathlib.Path", item.as_posix()]
    for known in _KNOWN_BY_TEXT:
        if isinstance(item, known):
            return [f".{known.__name__}", str(item)]
    if cls.__module__ != "builtins":
        variant.append(module_name(cls.__module__))
    return [cls.__name__, _content(item, variant)]


def _content(item: Any, variant: list[object]) -> object:
    match item:
        case Enum():
            return [item.name, _form(item.value, variant)]
        case int() | float() | str():
            return item
        case bytes() | bytearray():
            return item.hex()
        case _ if (fields := _fields(item)) is not None:
            return [[name, _form(fields[name], variant)] for name in sorted(fields)]
        case list() | tuple():
            return [_form(each, variant) for each in item]
        case set() | frozenset():
            members = sorted([part.hex() for part in identify(each)] for each in item)
            variant.extend(member[1] for member in members)
            return [member[0] for member in members]
        case Mapping():
            return _entries(item, variant)
        case _ if is_instance(item, "numpy", "ndarray"):
            return [_form(each, variant) for each in (item if item.ndim else [item[()]])]
    raise _unrecognisable(item)


def _entries(item: Mapping[Any, Any], variant: list[object]) -> object:
    values = {json.dumps(_form(key, [])): value for key, value in item.items()}
    variant.append(list(values))
    entries = [[key, _form(values[key], variant)] for key in sorted(values)]
    # A model answers in the order of a JSON schema's properties, so that order is content.
    kind, properties = item.get("type"), item.get("properties")
    if isinstance(kind, str) and kind == "object" and isinstance(properties, Mapping):
        entries.append([_form(name, []) for name in properties])
    return entries


def _fields(item: Any) -> dict[str, object] | None:
    if is_instance(item, "pydantic.main", "BaseModel"):
        return dict(item)
    if isinstance(item, SimpleNamespace):
        return vars(item)
    names = field_names(type(item))
    return None if names is None else {name: getattr(item, name) for name in names}


def _from_numpy(scalar: Any) -> object:
    """The Python value that equals a numpy scalar."""
    value = scalar.item()
    if scalar.dtype.kind in "mM" and isinstance(value, int):  # Python has no such unit
        rounded = scalar.astype(f"{scalar.dtype.kind}8[us]")
        return rounded.item() if rounded == scalar else (scalar.dtype.name, value)
    if isinstance(value, type(scalar)):  # nor such a precision
        raise _unrecognisable(scalar)
    return value


def _unrecognisable(item: object) -> TypeError:
    return TypeError(
        f"a journal cannot recognise a {type(item).__name__} in the next run: "
        "map over ids, JSON data, dataclasses or pydantic models"
    )


def format_1_digest(item: object) -> bytes | None:
    """The hash, without types, that format 1 knew the item by. `None` if it could not hold it."""
    try:
        return hashed(_format_1_text(item))
    except TypeError:
        return None


def _format_1_form(item: object) -> object:
    match item:
        case PurePath():
            return item.as_posix()
        case UUID() | Decimal() | date() | time():
            return str(item)
        case Enum():
            return item.value
        case bytes():
            return item.hex()
        case set() | frozenset():
            return sorted(map(_format_1_text, item))
        case _ if dataclasses.is_dataclass(item):
            return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
        case _ if is_instance(item, "numpy", "generic"):
            return _from_numpy(item)
    raise TypeError


_format_1_text = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), default=_format_1_form
).encode
