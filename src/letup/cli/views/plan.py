"""A plan in the terminal: the total, the table of retries, and the findings."""

import re
from collections.abc import Iterator, Mapping
from math import inf
from typing import Any

from rich.console import Console
from rich.text import Text

from letup import formatting
from letup.cli.output import console
from letup.cli.views.plan_table import table, time_text
from letup.planning.assumptions import Assumptions
from letup.planning.resources import texts
from letup.policy import Breaker, Budget, Policy
from letup.policy.units import PerPeriod

Plan = Mapping[str, Any]

_WIDEST = 100
_BACKOFF = ("initial", "multiplier", "cap", "retries", "jitter")
_TIMES = ("initial", "cap", "timeout", "deadline", "max_retry_after")
_NO_BREAK = "\N{NO-BREAK SPACE}"


def show_plan(plan: Plan, assumptions: Assumptions) -> None:
    screen, client = console(), assumptions.client
    if client:
        _wrap(screen, Text(f"Like {client.title}", "bold"))
        _wrap(screen, Text(client.note, "dim"))
        screen.print()
    for line in _summary(plan, assumptions):
        _wrap(screen, line)
    screen.print()
    _wrap(screen, Text(_settings(plan, assumptions), "dim"))
    if plan["retries"]:
        screen.print()
        for line in table(plan, min(screen.width, _WIDEST), screen.options.ascii_only):
            screen.print(line, soft_wrap=True)
    for note in _notes(plan, assumptions):
        _wrap(screen, Text(note, "dim"))
    for finding in plan["findings"]:
        screen.print()
        title = texts("en")["titles"][finding["code"]]
        label = f" [{finding['code']}{', advice' * finding['advice']}]"
        _wrap(screen, Text.assemble((title, "bold yellow"), (label, "dim")))
        _wrap(screen, Text(finding["message"]), indent=2)
        if finding["mend"]:
            _wrap(screen, Text(_flags(finding["mend"]), "cyan"), indent=2)
        else:
            _wrap(screen, Text(texts("en")["no_fix"], "dim"), indent=2)
    if not plan["findings"]:
        screen.print()
        screen.print(Text("No findings.", "green"))
    if client:
        screen.print()
        _show_policy(screen, "The nearest letup policy", plan["like"]["nearest"])


def show_choice(plan: Plan, guessed: bool) -> None:
    """Prints the flags of a tuned policy, and how soon it notices that the service is back.

    `guessed` says that nothing was given to choose its timeout by.
    """
    screen = console()
    policy = plan["policy"]
    _show_policy(screen, f"The fewest calls that meet the goal: {policy['retries'] + 1:,}", policy)
    screen.print()
    _wrap(screen, Text("Once the service is back, the call succeeds", "bold"))
    for outage, mean, most in (map(time_text, row.values()) for row in plan["recovery"]):
        line = f"{mean} later on average, {most} at most, after an outage of {outage}"
        _wrap(screen, Text(line), indent=2)
    _wrap(screen, Text("An attempt that hangs as the outage ends adds up to its timeout.", "dim"))
    if guessed:
        _wrap(screen, Text("The timeout is a guess: give --latency or --timeout.", "dim"))
    screen.print()


def flags_for(settings: Mapping[str, Any]) -> str:
    """The flags that give these settings, on one line."""
    return _flags(settings).replace(_NO_BREAK, " ")


def _show_policy(screen: Console, title: str, policy: Mapping[str, Any]) -> None:
    """Prints a title and a policy's flags, which stay on one line so that they can be copied."""
    usual = Policy().as_dict()
    chosen = {name: it for name, it in policy.items() if name in _BACKOFF or it != usual[name]}
    _wrap(screen, Text(title, "bold"))
    screen.print(Text("  " + flags_for(chosen), "cyan"), soft_wrap=True)


def _wrap(screen: Console, text: Text, indent: int = 0) -> None:
    """Breaks lines between words, but never between a number and its unit."""
    for unit in texts("en")["units"].values():
        text.plain = re.sub(rf"(?<=\d) (?={unit}\b)|(?<=\d.{unit}) (?=\d)", _NO_BREAK, text.plain)
    width, line = max(min(screen.width, _WIDEST) - indent, 20), Text()
    for word in text.split(" "):
        if line and len(line) + 1 + len(word) > width:
            _put(screen, line, indent)
            line = Text()
        line = Text.assemble(line, " " if line else "", word)
    _put(screen, line, indent)


def _put(screen: Console, line: Text, indent: int) -> None:
    line.plain = line.plain.replace(_NO_BREAK, " ")
    screen.print(Text.assemble(" " * indent, line), soft_wrap=True)


def _summary(plan: Plan, assumptions: Assumptions) -> Iterator[Text]:
    total = {name: time_text(seconds) for name, seconds in plan["total"].items()}
    head = Text("Time to final failure: ", "bold")
    if plan["attempts"] is None:
        yield head + Text("it never gives up", "bold red")
        head = Text(f"The first {len(plan['retries'])} retries: ", "bold")
    if plan["total"]["mean"] is None:
        yield head + Text("too large for a floating-point number", "bold red")
    elif total["min"] == total["max"]:
        yield Text.assemble(head, (total["mean"], "bold cyan"))
    else:
        span = " on average, " + f"from {total['min']} to {total['max']}".replace(" ", _NO_BREAK)
        yield Text.assemble(head, (total["mean"], "bold cyan"), span)
        if plan["total"]["p50"] is not None:
            about = "~" * plan["approximate"]
            shares = (f"{name}{_NO_BREAK}{about}{total[name]}" for name in ("p50", "p95", "p99"))
            yield Text(", ".join(shares))
    if assumptions.outage is not None:
        yield from _survival(plan, assumptions)
    if assumptions.layers > 1 and plan["attempts"]:
        calls = formatting.number(plan["worst_case_calls"])
        label = f"Most calls through {assumptions.layers} layers: "
        yield Text.assemble((label, "bold"), (calls, "bold cyan"))


def _survival(plan: Plan, assumptions: Assumptions) -> Iterator[Text]:
    verdict = plan["verdict"]
    assured = verdict["callers"] is None or verdict["callers"] >= (assumptions.callers or inf)

    def figure(chance: float) -> tuple[str, str]:
        about = "~" * (plan["approximate"] and 0.001 <= chance < 1)
        colour = "red" if chance < assumptions.confidence else "green" if assured else "yellow"
        return about + formatting.percent_against(chance, assumptions.confidence), f"bold {colour}"

    timeout = plan["policy"]["timeout"]
    hang = f"until their timeout of {time_text(timeout)}" if timeout else "with no timeout"
    yield Text(f"Chance of outlasting an outage of {time_text(assumptions.outage)}:", "bold")
    for chance, case in (
        (plan["survives_outage"], "fail at once"),
        (plan["survives_hanging_outage"], f"hang {hang}"),
    ):
        yield Text.assemble(2 * _NO_BREAK, figure(chance), f" if attempts {case}")
    yield Text(verdict["message"], "" if assured else "bold yellow")


def _settings(plan: Plan, assumptions: Assumptions) -> str:
    policy, attempts = plan["policy"], plan["attempts"]
    growth = "" if policy["jitter"] == "decorrelated" else f" x{policy['multiplier']:g}"
    parts = [
        {None: "Unlimited attempts", 1: "1 attempt"}.get(attempts)
        or f"Up to {attempts:,} attempts",
        f"initial {time_text(policy['initial'])}{growth}",
        "no cap" if policy["cap"] is None else f"cap {time_text(policy['cap'])}",
        _jitter(policy["jitter"], assumptions),
        *(f"{name} {time_text(policy[name])}" for name in ("timeout", "deadline") if policy[name]),
        *(name for name in ("breaker", "budget") if policy[name]),
        *_limits(policy),
    ]
    if assumptions.retry_after is not None:
        parts.append(f"Retry-After {time_text(assumptions.retry_after)}")
        if policy["retry_after_jitter"]:
            parts.append(f"plus up to {formatting.percent(policy['retry_after_jitter'])}")
    text = ", ".join(part.replace(" ", _NO_BREAK) for part in parts) + "."
    if assumptions.retry_after and not plan["retries"] and policy["retries"] != 0:
        most = policy["max_retry_after"]
        if most is not None and assumptions.retry_after > most:
            text += f" That is over the limit of {time_text(most)}, so the call ends at once."
    return text


def _limits(policy: Mapping[str, Any]) -> Iterator[str]:
    """The limits that can make an attempt wait for a permit."""
    if policy["concurrency"]:
        yield f"concurrency {policy['concurrency']:,}"
    if rate := policy["rate"]:
        yield f"rate {rate.text if isinstance(rate, PerPeriod) else f'{formatting.number(rate)}/s'}"
    for name, quota in (policy["quotas"] or {}).items():
        yield f"quota {name} {quota}"
    if policy["adaptive"]:
        yield "adaptive limit"


def _jitter(kind: str, assumptions: Assumptions) -> str:
    if (client := assumptions.client) and kind == "equal" and (client.low, client.high) != (0.5, 1):
        return "its own jitter"
    return f"{kind.replace('none', 'no')} jitter"


def _notes(plan: Plan, assumptions: Assumptions) -> Iterator[str]:
    if plan["policy"]["timeout"]:
        figures = "Rows and totals" if plan["policy"]["deadline"] else "Totals"
        yield f"{figures} count each attempt as lasting its whole timeout."
    if any(_limits(plan["policy"])):
        yield "Time spent waiting for a limit or a quota is not counted."
    if assumptions.retry_after and not assumptions.after:
        yield "This client does not read Retry-After, so it may come back sooner than asked."
    if not assumptions.safe_to_repeat and plan["retries"] and not assumptions.client:
        yield f"letup itself does not repeat a {assumptions.method} with no idempotency key."
    if plan["approximate"]:
        yield "Percentiles and chances are sampled, so approximate."
    if any(row["total"]["max"] is None for row in plan["retries"]):
        yield "Too large: over 1.8e308 s, the most that a floating-point number holds."


def _flags(settings: Mapping[str, Any]) -> str:
    """Flags that are never split from their values at the end of a line."""
    flags = (flag for name, value in settings.items() for flag in _flags_of(name, value))
    return " ".join(flag.replace(" ", _NO_BREAK) for flag in flags)


def _flags_of(name: str, value: Any) -> Iterator[str]:
    flag = "--" + name.replace("_", "-")
    if name == "statuses":
        yield f"--status {','.join(map(str, value))}"
    elif isinstance(value, Mapping):
        usual = vars(Breaker() if name == "breaker" else Budget())
        own = {key: value[key] for key in value if value[key] != usual[key]}
        yield f"--breaker-failures {own.pop('failures')}" if "failures" in own else flag
        yield from (f"({name}.{key} = {own[key]} in the file)" for key in own)
    elif value is True:
        yield flag
    elif value is False:
        yield f"--no-{name}"
    elif name == "max_waiting":
        yield f"({name} = {'none' if value is None else value} in the file)"
    elif value is None:
        yield f"{flag} none"
    else:
        yield f"{flag} {_typed(value) if name in _TIMES else str(value).removesuffix('.0')}"


def _typed(seconds: float) -> str:
    """Formats a duration exactly, as a person would type it in a flag."""
    if 0.001 <= seconds < 1:
        return f"{seconds * 1000:.15g}ms"
    if not 60 <= seconds < 1e9 or seconds % 1:
        return f"{seconds:.15g}s"
    parts = {"h": seconds // 3600, "min": seconds % 3600 // 60, "s": seconds % 60}
    return "".join(f"{amount:.0f}{unit}" for unit, amount in parts.items() if amount)
