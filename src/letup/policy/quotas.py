"""Quotas: named amounts that may be spent in each period, such as 90,000 tokens a minute."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from letup.errors import PolicyError, bad_value
from letup.policy.units import PerPeriod, amount_and_period
from letup.policy.validation import is_none

REQUESTS = "requests"
"""The quota of which every attempt costs one."""


class Quota(NamedTuple):
    """One quota of a policy: `amount` of `name` in each `period` seconds."""

    name: str
    amount: float
    period: float

    @property
    def text(self) -> str:
        """The amount and the period as a user writes them, such as "500/min"."""
        return PerPeriod(self.amount, self.period).text


Quotas = Mapping[str, str] | tuple[Quota, ...]


def parse_quotas(given: object) -> tuple[Quota, ...] | None:
    """Reads a mapping of names to texts, or another policy's quotas. The result is sorted."""
    if is_none(given):
        return None
    if isinstance(given, tuple) and all(isinstance(quota, Quota) for quota in given):
        given = {quota.name: quota.text for quota in given}
    if not isinstance(given, Mapping):
        raise bad_value("quotas", given, 'give a name for each, as in {"tokens": "90000/min"}')
    return tuple(sorted(_parse_quota(name, text) for name, text in given.items())) or None


def _parse_quota(name: object, text: object) -> Quota:
    if not (isinstance(name, str) and re.fullmatch("[A-Za-z0-9_-]{1,60}", name)):
        raise bad_value("quotas", name, "a quota's name has only letters, digits, _ and -")
    if name != REQUESTS and name.lower() in (REQUESTS, "request"):
        raise bad_value("quotas", name, f'only a quota named "{REQUESTS}" counts every attempt')
    quota = Quota(name, *amount_and_period(f"quotas.{name}", text))
    if name == REQUESTS and quota.amount < 1:
        raise bad_value("quotas.requests", text, "no request could ever start; give 1 or more")
    return quota


def require_only_requests(quotas: tuple[Quota, ...] | None, work: str) -> None:
    """Refuses a quota that `work`, such as "a download", has no cost for."""
    for name, *_ in quotas or ():
        if name != REQUESTS:
            raise PolicyError(
                f"{work} charges nothing to the quota {name!r}, so it would limit nothing: "
                f'name it "{REQUESTS}" to count each one, or drop it, as with --quota {name}=none'
            )
