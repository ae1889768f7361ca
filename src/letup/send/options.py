"""Validates the settings of `letup send`."""

from dataclasses import dataclass
from typing import Any, Self

from letup.batch.options import BatchOptions
from letup.batch.urls import BadRow, address
from letup.errors import InputError
from letup.policy import Policy
from letup.policy.presets import preset_settings
from letup.send.headers import read_headers
from letup.send.tokens import check_quotas


def default_settings() -> dict[str, Any]:
    """The bulk preset. A timeout leaves a request in doubt, so a model gets long to answer."""
    return preset_settings("bulk") | {"timeout": 600}


@dataclass(frozen=True)
class Options(BatchOptions):
    """A run's settings. The command's help documents them."""

    url: str | None = None
    idempotent: bool = False
    retry_failed: bool = False

    @classmethod
    def parse(cls, policy: Policy, **given: Any) -> Self:
        """Options from flags. Raises `InputError` for a bad value."""
        check_quotas(policy)
        return cls._parse(policy, given, {"url": _url, "headers": read_headers}, {})


def _url(text: str) -> str:
    try:
        address(text)
    except BadRow:
        raise InputError("--url is not a valid http or https URL") from None
    return text
