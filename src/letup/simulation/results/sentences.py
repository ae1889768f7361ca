"""Builds the sentences that describe a simulation's results and policies."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from letup.formatting import counted, duration, number, percent
from letup.policy import JITTERS, Policy
from letup.policy.units import PerPeriod

Result = Mapping[str, Any]

_ALWAYS_SHOWN = ("initial", "cap", "retries", "jitter")
_TIMES = ("initial", "cap", "timeout", "deadline", "max_retry_after")
_LABELS: dict[str, str] = {
    **{jitter: f"{jitter} jitter" for jitter in JITTERS},
    "none": "no jitter",
    "immediate": "no wait",
    "plain": "plain retries",
    "every": "every layer",
    "one": "one layer",
    "yours": "your policy",
}


def label(result: Result) -> str:
    """What the table, the charts and the sentences all call a policy."""
    name: str = result["name"]
    return _LABELS.get(name, name)


def have(results: Sequence[Result]) -> str:
    """The form of the verb that follows their labels."""
    return "have" if len(results) > 1 or label(results[0]).endswith("s") else "has"


def listed(words: Iterable[str]) -> str:
    """Joins words as in "a, b and c"."""
    *first, last = list(words) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def outcome(result: Result, noun: str, again: bool = False) -> str:
    """How many got through, and when: "all 500 calls succeed in 5 s".

    With `again`, the sentence has already said how many there are.
    """
    succeeded, calls = result["succeeded"], result["requests"]
    share, time = percent(succeeded / calls, places=0), duration(result["seconds"])
    if calls == 1:
        who = "it" if again else f"the {noun}"
        if not succeeded:
            return f"{who} does not succeed"
        return f"{who} succeeds in {time if succeeded == 1 else f'{share} of the runs'}"
    everyone = "" if again else f" {counted(calls, noun)}"
    if succeeded == calls:
        return f"all{everyone} succeed in {time}"
    of_them = everyone and f" of{everyone}"
    return f"{share}{of_them} succeed" if succeeded else f"none{of_them} succeeds"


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


def describe_budget(budget: Mapping[str, Any]) -> str:
    share = f"{percent(budget['ratio'])} of calls"
    return f"{share}, plus {number(budget['reserve'])}" if budget["reserve"] else share


def _setting(name: str, value: Any) -> str:
    if name == "quotas":
        return ", ".join(f"quota {quota} {amount}" for quota, amount in value.items())
    if isinstance(value, Mapping):
        if name == "breaker":
            return f"breaker ({describe_breaker(value)})"
        return f"budget ({describe_budget(value)})"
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
