"""The flags that make a policy, for every command that takes one."""

import functools
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from letup.cli.flags import Decorator, Function, flag
from letup.errors import bad_value
from letup.policy import Policy, PolicyError
from letup.policy.files import errors_from_file, read_settings
from letup.policy.model import SETTINGS
from letup.policy.presets import preset_settings
from letup.policy.validation import is_none

Base = Mapping[str, Any] | Callable[[dict[str, Any]], Mapping[str, Any]]

_VALUES = {
    "policy": ("FILE[:NAME]", "Read the settings from a TOML or JSON file."),
    "preset": ("NAME", "Start from interactive, background or bulk."),
    "initial": ("TIME", "The first wait, before jitter, such as 500ms."),
    "multiplier": ("X", "The factor by which each wait grows."),
    "cap": ("TIME", "The longest wait between attempts, or none."),
    "retries": ("N", "Attempts after the first, or none for unlimited."),
    "jitter": ("KIND", "full, equal, decorrelated or none."),
    "timeout": ("TIME", "The time limit of one attempt, or none."),
    "deadline": ("TIME", "The time limit of the whole call, or none."),
    "max_retry_after": ("TIME", "Give up if Retry-After is longer than this, or none."),
    "concurrency": ("N", "Attempts in flight at once, or none."),
    "rate": ("RATE", "Attempts started per period, such as 100/s or 600/min, or none."),
    "burst": ("N", "Attempts that may start together under --rate."),
    "quotas": (
        "NAME=AMOUNT/TIME",
        "A quota, such as requests=500/min or tokens=none. It may be repeated.",
    ),
    "nested": ("stop|retry", "Whether to retry what an inner layer gave up on."),
    "retry_after_jitter": ("SHARE", "Add up to this random share to Retry-After, such as 50%."),
    "breaker_failures": ("N", "Turn the breaker on, and open it after this many failures."),
}
_SWITCHES = {
    "adaptive": "Find the service's limit from its responses.",
    "budget": "Keep retries to a share of the calls.",
    "breaker": "Stop calling after repeated failures.",
}


def policy_flags(*settings: str, base: Base | None = None) -> Decorator:
    """Fills a command's `policy` parameter from `--policy`, `--preset` and a flag per setting.

    Flags override the file, and the file overrides the preset. `base` is used when there is no
    preset: settings, or a function that returns them from the command's flags.
    """
    # Only a guard sheds calls, so `max_waiting` has no flag.
    names = ("policy", "preset", *(name for name in settings if name != "max_waiting"))

    def decorate(command: Function) -> Function:
        @functools.wraps(command)
        def with_policy(**options: Any) -> None:
            below = base(options) if callable(base) else base or {}
            flags = {name: value for name in names if (value := options.pop(name)) is not None}
            command(policy=_resolve(flags, below), **options)

        for name in reversed(names):
            if name in _SWITCHES:
                add = flag(f"--{name}/--no-{name}", None, _SWITCHES[name], "Policy", default=None)
            elif name == "quotas":
                add = flag(
                    "--quota quotas", *_VALUES[name], "Policy", multiple=True, callback=_by_name
                )
            else:
                add = flag(f"--{name.replace('_', '-')}", *_VALUES[name], "Policy")
            add(with_policy)
        return with_policy

    return decorate


def _by_name(_context: object, _flag: object, texts: tuple[str, ...]) -> dict[str, str] | None:
    for text in texts:
        if "=" not in text:
            raise bad_value("quota", text, "give its name too, as in requests=500/min")
    return {name.strip(): it for name, _, it in (text.partition("=") for text in texts)} or None


def _resolve(flags: dict[str, Any], base: Mapping[str, Any]) -> Policy:
    source, preset = flags.pop("policy", None), flags.pop("preset", None)
    below = dict(base) if preset is None else preset_settings(preset)
    path, name = _split(source) if source is not None else ("", None)
    from_file = read_settings(path, name, SETTINGS) if source is not None else {}
    below |= from_file
    if "quotas" in flags:
        quotas = {**below["quotas"]} if isinstance(below.get("quotas"), Mapping) else {}
        quotas |= flags["quotas"]
        flags["quotas"] = {name: it for name, it in quotas.items() if not is_none(it)}
    for part in ("budget", "breaker"):
        if flags.get(part) and isinstance(below.get(part), Mapping):
            del flags[part]  # it is on already, with settings that the flag has no way to give
    if "breaker_failures" in flags:
        section = flags.get("breaker", below.get("breaker"))
        if flags.get("breaker") is False:
            raise PolicyError("--breaker-failures needs a breaker: leave out --no-breaker")
        kept = section if isinstance(section, Mapping) else {}
        flags["breaker"] = {**kept, "failures": flags.pop("breaker_failures")}
    try:
        return Policy(**below | flags)
    except PolicyError as error:
        setting = (error.setting or "").partition(".")[0]
        in_file = setting in from_file and setting not in flags
        with errors_from_file(path) if in_file else nullcontext():
            raise


def _split(source: str) -> tuple[str, str | None]:
    """Splits `FILE[:NAME]`. The file's own path may hold a colon, as after a Windows drive."""
    path, colon, name = source.rpartition(":")
    if not colon or len(path) < 2 or Path(name).name != name or Path(source).exists():
        return source, None
    return path, name
