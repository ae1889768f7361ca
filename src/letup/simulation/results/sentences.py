"""Builds the sentences that describe a simulation's results and policies."""

from collections.abc import Mapping
from typing import Any

from letup.formatting import counted, duration, number, percent
from letup.policy import Policy
from letup.policy.units import PerPeriod

Result = Mapping[str, Any]

_ALWAYS_SHOWN = ("initial", "cap", "retries", "jitter")
_TIMES = ("initial", "cap", "timeout", "deadline", "max_retry_after")


def outcome(result: Result, noun: str, again: bool = False) -> str:
    """How many got through, and when: "all 500 calls succeed in 5 s".

    With `again`, the sentence has already said how many there are.
    """
    succeeded, calls = result["succeeded"], result["requests"]
    if calls == 1:
        who = "it" if again else f"the {noun}"
        if 0 < succeeded < 1:
            return f"{who} succeeds in {percent(succeeded, places=0)} of the runs"
        return (
            f"{who} succeeds in {duration(result['seconds'])}"
            if succeeded
            else f"{who} gets nowhere"
        )
    everyone = "" if again else f" {counted(calls, noun)}"
    if succeeded == calls:
        return f"all{everyone} succeed in {duration(result['seconds'])}"
    if number(succeeded) == number(calls):  # a mean of runs, short of all by a fraction
        return f"nearly all{everyone} succeed"
    some = number(succeeded) if succeeded else "none"
    verb = "succeeds" if some in ("1", "none") else "succeed"
    return f"{some}{everyone and ' of'}{everyone} {verb}"


def sentence(*clauses: str) -> str:
    text = "; ".join(clauses)
    return f"{text[0].upper()}{text[1:]}."


def policy_line(settings: Mapping[str, Any]) -> str:
    """The backoff, and whatever else differs from the defaults."""
    usual = Policy().as_dict()
    shown = (name for name in settings if name in _ALWAYS_SHOWN or settings[name] != usual[name])
    return ", ".join(_setting(name, settings[name]) for name in shown)


def describe_breaker(breaker: Mapping[str, Any]) -> str:
    share = breaker["failure_rate"]
    trigger = f"{percent(share)} fail" if share else counted(breaker["failures"], "failure")
    return f"open for {duration(breaker['cooldown'])} after {trigger}"


def _setting(name: str, value: Any) -> str:
    if name == "quotas":
        return ", ".join(f"quota {quota} {amount}" for quota, amount in value.items())
    if isinstance(value, Mapping):
        if name == "breaker":
            return f"breaker ({describe_breaker(value)})"
        return f"budget ({percent(value['ratio'])} of calls)"
    if value is True:
        return name
    if value is None:
        return "unlimited retries" if name == "retries" else f"no {name}"
    if isinstance(value, str):
        return f"{name} {value}"
    if isinstance(value, PerPeriod):
        return f"{name} {value.text}"
    if name in _TIMES:
        return f"{name} {duration(value)}"
    return f"{name} {number(value)}{'/s' if name == 'rate' else ''}"
