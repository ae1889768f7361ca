"""Validates the settings of `letup send`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from letup.batch.headers import read_headers
from letup.batch.options import BatchOptions
from letup.batch.urls import BadRow, address
from letup.errors import InputError, quoted
from letup.http.resending import KEY_HEADER
from letup.policy import Policy
from letup.policy.presets import preset_settings
from letup.send.lines import FORMS
from letup.send.tokens import check_quotas

_OWN_HEADERS = (KEY_HEADER.lower(), "content-length", "transfer-encoding")


def default_settings() -> dict[str, Any]:
    """The bulk preset. A timeout leaves a request in doubt, so a model gets long to answer."""
    return preset_settings("bulk") | {"timeout": 600}


@dataclass(frozen=True)
class SendOptions(BatchOptions):
    """A run's settings. The command's help documents them."""

    url: str | None = None
    form: str | None = None
    same_batch: bool = False
    idempotent: bool = False
    retry_failed: bool = False

    @classmethod
    def parse(cls, policy: Policy, **given: Any) -> Self:
        """Options from flags. Raises `InputError` for a bad value."""
        check_quotas(policy)
        return cls._parse(policy, given, {"url": _url, "form": _form, "headers": _headers}, {})


def _form(text: str) -> str:
    if text not in FORMS:
        raise InputError(f"--lines is {quoted(text)}: give {' or '.join(FORMS)}")
    return text


def _url(text: str) -> str:
    try:
        address(text)
    except BadRow:
        raise InputError("--url is not a valid http or https URL") from None
    return text


def _headers(given: Iterable[str]) -> dict[str, str]:
    headers = read_headers(given)
    for name in headers:
        if name.lower() in _OWN_HEADERS:
            raise InputError(f"the {name} header cannot be set: each request gets its own")
    return headers
