"""Turns a function's value into JSON text and back, with its types.

JSON data is written as it is. Anything else becomes `{"$": [kind, ...]}`. Unlike a pickle, the text
cannot name a function to call: an object is made without its `__init__`, and given its attributes.
"""

import dataclasses
import json
import sys
from base64 import b64decode, b64encode
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cache
from io import BytesIO
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import MemberDescriptorType, SimpleNamespace
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from letup.runtime.maps.journal.classes import field_names, find_class, is_instance, module_name

_TAG = "$"
_LONGEST = 900_000_000
"""SQLite takes no text of over a billion bytes."""
_SCALARS = (type(None), bool, int, float, str)
_FROM_TEXT = (UUID, Decimal, Fraction, complex, IPv4Address, IPv6Address)
_PATHS = (Path, PurePosixPath, PureWindowsPath)
_FROM_PAIRS: tuple[Any, ...] = (Counter, OrderedDict, dict)
_FROM_MEMBERS: tuple[Any, ...] = (tuple, set, frozenset, deque)
_BY_NAME: dict[str, Callable[[Any], object]] = {
    cls.__name__: cls for cls in (*_FROM_TEXT, *_PATHS, *_FROM_MEMBERS)
}
_MAPPINGS = {cls.__name__: cls for cls in _FROM_PAIRS}


def encode(value: object) -> str:
    """Raises `TypeError` if some part of the value cannot be saved."""
    try:
        text = json.dumps(_form(value), separators=(",", ":"))
    except RecursionError:
        raise TypeError(f"a {type(value).__name__} that contains itself cannot be saved") from None
    if len(text) > _LONGEST:
        raise TypeError(f"a {type(value).__name__} of over 900 MB cannot be saved")
    return text


def _form(value: Any) -> object:
    cls = type(value)
    if cls in _SCALARS:
        return value
    if cls is dict and _TAG not in value and all(type(key) is str for key in value):
        return {key: _form(each) for key, each in value.items()}
    if (tagged := _of_class(value) or _of_standard_type(value)) is not None:
        return {_TAG: tagged}
    if isinstance(value, list):
        return [_form(each) for each in value]
    if isinstance(value, _SCALARS):
        return value
    raise TypeError(f"a {cls.__name__} cannot be saved")


def _of_standard_type(value: Any) -> list[object] | None:
    """Encodes a standard type. A subclass, such as `defaultdict`, is saved as its base."""
    match value:
        case bytes() | bytearray():
            return ["bytes" if isinstance(value, bytes) else "bytearray", b64encode(value).decode()]
        case datetime():
            zone = value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None
            return ["datetime", value.isoformat(), zone, value.fold]
        case date() | time():
            return ["date" if isinstance(value, date) else "time", value.isoformat()]
        case timedelta():
            return ["timedelta", value.days, value.seconds, value.microseconds]
        case SimpleNamespace():
            return ["namespace", _form(vars(value))]
    for cls in (*_FROM_TEXT, *_PATHS):
        if isinstance(value, cls):
            return [cls.__name__, str(value)]
    for collection in _FROM_MEMBERS:
        if isinstance(value, collection):
            return [collection.__name__, [_form(each) for each in value]]
    for mapping in _FROM_PAIRS:
        if isinstance(value, mapping):
            return [mapping.__name__, [[_form(key), _form(each)] for key, each in value.items()]]
    return None


def _of_class(value: Any) -> list[object] | None:
    cls = type(value)
    if cls.__module__ == "builtins":
        return None
    if isinstance(value, Enum):
        return ["enum", *_name(cls), _form(value.value)]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return ["namedtuple", *_name(cls), [_form(each) for each in value]]
    if is_instance(value, "numpy", "generic") or is_instance(value, "numpy", "ndarray"):
        return _of_numpy(value)
    if is_instance(value, "pydantic.main", "BaseModel"):
        return _of_model(value)
    if is_instance(value, "stripe", "StripeObject"):
        return ["stripe", *_name(cls), _form(value.to_dict(recursive=False))]
    if _is_plain(cls) and (attributes := _attributes(value)) is not None:
        return ["object", *_name(cls), _form(attributes)]
    return None


def _name(cls: type) -> tuple[str, str]:
    return module_name(cls.__module__), cls.__qualname__


def _is_plain(cls: Any) -> bool:
    """Whether an instance is only its attributes, and runs no code when it is made or dropped."""
    return cls.__new__ is object.__new__ and not hasattr(cls, "__del__")


def _attributes(value: object) -> dict[str, object] | None:
    """The attributes of a dataclass, or of an object with no private one, such as a key."""
    state: Any = object.__getstate__(value) or {}
    attributes = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state)
    attributes.pop("__orig_class__", None)  # set on an instance of a generic class
    if field_names(type(value)) is not None:
        return attributes
    is_public = attributes and not any(name.startswith("_") for name in attributes)
    return attributes if is_public and not isinstance(value, _FROM_TEXT) else None


def _of_numpy(value: Any) -> list[object] | None:
    numpy = sys.modules["numpy"]
    if is_instance(value, "numpy.ma", "MaskedArray"):
        return None
    if value.dtype == object:
        return ["numpy objects", list(value.shape), [_form(each) for each in value.flat]]
    numpy.save(file := BytesIO(), value, allow_pickle=False)
    return ["numpy", b64encode(file.getvalue()).decode(), isinstance(value, numpy.generic)]


def _of_model(model: Any) -> list[object]:
    """Encodes a pydantic model unvalidated, since SDKs build their responses that way."""
    cls = model.__pydantic_generic_metadata__["origin"] or type(model)
    try:
        fields, extra = _form(vars(model)), _form(model.model_extra)
    except TypeError:  # a field of a type that only pydantic knows, such as a URL
        with suppress(ValueError):
            if cls.model_validate_json(text := model.model_dump_json(by_alias=True)) == model:
                return ["pydantic json", *_name(cls), text]
        raise
    private = {}
    for name, value in (model.__pydantic_private__ or {}).items():
        with suppress(TypeError):  # such as the client by which a page fetches the next
            private[name] = _form(value)
    return ["pydantic", *_name(cls), fields, extra, sorted(model.model_fields_set), private]


class Decoder:
    """Reads what `encode` wrote. It looks for each class once."""

    def __init__(self) -> None:
        self._find = cache(find_class)

    def decode(self, text: str) -> Any:
        """Raises `LookupError` if the program lacks a class, and any error if one has changed."""
        return json.loads(text, object_hook=self._restore)

    def _restore(self, form: dict[str, Any]) -> object:
        match form.get(_TAG):
            case None:
                return form
            case ["enum", module, name, value]:
                return self._find(module, name, Enum)(value)
            case ["namedtuple", module, name, members]:
                return self._find(module, name, tuple)._make(members)
            case ["object", module, name, attributes]:
                return _object(self._find(module, name, object), attributes)
            case ["pydantic", module, name, *state]:
                return _model(self._find_model(module, name), *state)
            case ["pydantic json", module, name, text]:
                return self._find_model(module, name).model_validate_json(text)
            case ["stripe", module, name, data]:
                return self._find(module, name, object).construct_from(data, None)
            case ["numpy" | "numpy objects" as kind, *parts]:
                return _numpy(kind, *parts)
        return _standard(*form[_TAG])

    def _find_model(self, module: str, name: str) -> Any:
        from pydantic import BaseModel

        return self._find(module, name, BaseModel)


def _standard(kind: str, *parts: Any) -> object:
    match kind, parts:
        case "bytes", [text]:
            return b64decode(text)
        case "bytearray", [text]:
            return bytearray(b64decode(text))
        case "datetime", [text, zone, fold]:
            moment = datetime.fromisoformat(text)
            return moment.replace(tzinfo=ZoneInfo(zone) if zone else moment.tzinfo, fold=fold)
        case "date", [text]:
            return date.fromisoformat(text)
        case "time", [text]:
            return time.fromisoformat(text)
        case "timedelta", _:
            return timedelta(*parts)
        case "namespace", [attributes]:
            return SimpleNamespace(**attributes)
        case _, [pairs] if kind in _MAPPINGS:
            return _MAPPINGS[kind](dict(pairs))
    return _BY_NAME[kind](*parts)


def _object(cls: Any, attributes: dict[str, object]) -> object:
    if not _is_plain(cls):
        raise TypeError(f"a {cls.__name__} is not plain data")
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        if field.name in attributes:  # any other was added to the class since
            continue
        if field.default_factory is not dataclasses.MISSING:
            attributes[field.name] = field.default_factory()
        elif field.default is not dataclasses.MISSING:
            attributes[field.name] = field.default
    instance = object.__new__(cls)
    for name, value in attributes.items():
        if isinstance(getattr(cls, name, None), MemberDescriptorType):  # a slot
            object.__setattr__(instance, name, value)
        elif hasattr(instance, "__dict__"):
            vars(instance)[name] = value
    return instance


def _model(
    cls: Any, fields: dict[str, object], extra: object, given: list[str], private: object
) -> object:
    for name, field in cls.model_fields.items():
        if name not in fields and not field.is_required():  # added by a later release of its SDK
            fields[name] = field.get_default(call_default_factory=True)
    model = cls.__new__(cls)
    model.__setstate__(
        {
            "__dict__": fields,
            "__pydantic_extra__": extra,
            "__pydantic_fields_set__": set(given),
            "__pydantic_private__": private if private or cls.__private_attributes__ else None,
        }
    )
    return model


def _numpy(kind: str, *parts: Any) -> object:
    import numpy

    if kind == "numpy objects":
        shape, members = parts
        return numpy.fromiter(members, object, len(members)).reshape(shape)
    text, is_scalar = parts
    array = numpy.load(BytesIO(b64decode(text)), allow_pickle=False)
    return array[()] if is_scalar else array
