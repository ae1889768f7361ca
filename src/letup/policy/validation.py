"""Validates settings that have no unit. `setting` is the name used in the `PolicyError`."""

from collections.abc import Collection, Mapping
from typing import TypeVar

from letup.errors import bad_value, unknown_name
from letup.policy.units import number

Text = TypeVar("Text", bound=str)

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def is_none(value: object) -> bool:
    """Whether a value is None, or the word "none", which stands for it in files and flags."""
    return value is None or (isinstance(value, str) and value.strip().lower() == "none")


def count(setting: str, value: object, *, least: int) -> int:
    """Reads a whole number that is `least` or more."""
    amount = number(setting, value, zero=least == 0)
    if not amount.is_integer() or amount < least:
        raise bad_value(setting, value, f"give a whole number, {least} or more")
    return value if type(value) is int else int(amount)


def as_switch(value: object) -> bool | None:
    """Reads a boolean or a word such as "yes" or "off". Returns None for anything else."""
    if isinstance(value, str):
        return _SWITCHES.get(value.strip().lower())
    return value if isinstance(value, bool) else None


def switch(setting: str, value: object) -> bool:
    """Reads a boolean, or a word for one."""
    answer = as_switch(value)
    if answer is None:
        raise bad_value(setting, value, "give true or false")
    return answer


def choice(setting: str, value: object, options: Collection[Text]) -> Text:
    """Reads one of `options`, in any letter case."""
    for option in options:
        if isinstance(value, str) and value.strip().lower() == option:
            return option
    raise bad_value(setting, value, f"choose from {', '.join(map(repr, options))}")


def check_known(kind: str, given: Mapping[str, object], known: Collection[str]) -> None:
    """Raises `PolicyError` for a name in `given` that is not `known`."""
    for name in given:
        if name not in known:
            raise unknown_name(kind, name, known)
