"""Validates the settings of `letup proxy`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from letup.core.http_semantics import parse_statuses
from letup.errors import InputError, bad_value, quoted
from letup.http.origins import origin_of
from letup.policy import Policy
from letup.policy.presets import preset_settings
from letup.policy.quotas import REQUESTS
from letup.policy.units import duration, size
from letup.policy.validation import count, is_none

MAX_WAITING = 10_000

_ADDRESS = re.compile(r"(?:(?:\[([^\[\]]+)\]|([^\s:/\[\]]*)):)?([0-9]{1,5})")
_NAME = re.compile(r"[\w.-]+", re.ASCII)


def default_settings() -> dict[str, Any]:
    """The bulk preset, with time for a model to answer, and slots for many long streams."""
    return preset_settings("bulk") | {"timeout": 600, "concurrency": 256}


@dataclass(frozen=True, kw_only=True)
class ProxyOptions:
    """The proxy's settings, as the command's help describes them.

    Attributes:
        policy: That of each credential's guard. The proxy bounds the queue itself.
        upstream: An origin.
        host_names: The names by which callers may address the proxy, in lower case.
        credential_names: The headers or query parameters that hold a credential, in lower case,
            or None for the usual ones.
    """

    policy: Policy
    upstream: str
    host: str
    port: int
    host_names: frozenset[str]
    credential_names: frozenset[str] | None
    max_wait: float
    max_waiting: int
    max_body: float
    idempotent: bool
    retry_status: frozenset[int]
    throttle_status: frozenset[int]
    cacert: Path | None
    store: str | None

    @classmethod
    def parse(cls, policy: Policy, upstream: str, **flags: Any) -> Self:
        """Options from the command's flags. Raises `InputError` for a bad value."""
        for quota in policy.quotas or ():
            if quota.name != REQUESTS:
                raise InputError(
                    f"the proxy cannot count {quoted(quota.name)}, only {REQUESTS}: drop that "
                    "quota. It keeps to a limit of tokens that the server's headers state"
                )
        host, port = _address(flags["listen"])
        bounds = (flags["max_waiting"], policy.max_waiting, MAX_WAITING)
        credentials = _names("credential", flags["credential"])
        return cls(
            policy=policy.replace(max_waiting=None),
            upstream=_upstream(upstream),
            host=host,
            port=port,
            host_names=_names("allow_host", flags["allow_host"]) | {host.lower(), "localhost"},
            credential_names=frozenset(it for it in credentials if not is_none(it))
            if credentials
            else None,
            max_wait=duration("max_wait", flags["max_wait"], zero=False),
            max_waiting=count("max_waiting", next(it for it in bounds if it is not None), least=1),
            max_body=size("max_body", flags["max_body"]),
            idempotent=flags["idempotent"],
            retry_status=_error_statuses("retry_status", flags["retry_status"]),
            throttle_status=_error_statuses("throttle_status", flags["throttle_status"]),
            cacert=flags["cacert"],
            store=flags["store"],
        )


def _upstream(text: str) -> str:
    """The origin. An error does not quote the URL, which may hold a key."""
    try:
        parts, origin = urlsplit(text.strip()), origin_of(text.strip())
    except ValueError:
        parts = None
    if parts is None or parts.scheme not in ("http", "https") or re.search(r"\s", origin):
        raise InputError("the upstream's URL cannot be read: give one such as https://example.com")
    if parts.username is not None:
        raise InputError(f"the proxy holds no login: give {origin}, and let the callers send it")
    if parts.path.strip("/") or parts.query:
        raise InputError(
            f"paths pass unchanged: give only {origin}, and put the rest in the callers' base URL"
        )
    return origin


def _address(text: str) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(text.strip())
    if not found or int(found[3]) > 65535:
        raise bad_value("listen", text, "give a port, or an address such as 127.0.0.1:8080")
    return found[1] or found[2] or "127.0.0.1", int(found[3])


def _names(setting: str, given: tuple[str, ...]) -> frozenset[str]:
    if not all(_NAME.fullmatch(name.strip()) for name in given):
        # Not quoted, since a header's value may have been given with its name.
        raise InputError(f"--{setting.replace('_', '-')} takes only a name, with no value or port")
    return frozenset(name.strip().lower() for name in given)


def _error_statuses(setting: str, given: tuple[str, ...]) -> frozenset[int]:
    statuses = parse_statuses(setting, given)
    if min(statuses, default=400) < 400:
        raise bad_value(setting, min(statuses), "that status is not an error; give one such as 503")
    return frozenset(statuses)
