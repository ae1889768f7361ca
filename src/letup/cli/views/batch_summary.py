"""Prints the end of `letup fetch` or `letup send`: the counts, then the failures by cause."""

from collections.abc import Callable, Mapping, Sequence
from shutil import get_terminal_size
from typing import Any, NamedTuple

import click

from letup import formatting
from letup.batch.counters import IN_DOUBT, PROBLEMS, BatchCounters, FailedRow
from letup.cli.output import printable, with_flags

EXAMPLES = 3
"""Failures shown for each cause."""

_CAUSES = 12
_LIMITS = 5
_LOG_WIDTH = 200
_NARROWEST_TEXT = 40


class Wording(NamedTuple):
    """What differs between the commands' summaries.

    Attributes:
        headline: The count of successes, such as "3 files downloaded".
        place: Where they are, such as " to images".
        nothing: The whole summary of an empty input.
        advice: The last line of a finished run that had failures.
        hints: For a cause of failure, the flag that would help.
        describe: The text that follows a failure's line number.
        figures: More lines to follow the counts.
    """

    headline: str
    place: str
    nothing: str
    advice: str
    hints: Mapping[str, str]
    describe: Callable[[Any], str]
    figures: Sequence[str] = ()


def print_summary(
    counters: BatchCounters[Any], wording: Wording, *, stderr: bool, finished: bool
) -> None:
    """Prints the summary. With `stderr`, as beside `--json`, it prints only the failures, there."""
    lines = [] if stderr else _counts(counters, wording, finished)
    hints = wording.hints
    for cause, count in counters.causes.most_common(_CAUSES):
        examples = [failure for failure in counters.failures if failure.cause == cause]
        outcome = "in doubt" if cause.startswith(IN_DOUBT) else "failed"
        heading = click.style(f"{count:,} {outcome}", fg="red")
        lines += ["", f"{heading}: {printable(cause.removeprefix(IN_DOUBT))}"]
        examples.sort(key=lambda failure: (failure.source, failure.line))
        lines += [_example(failure, wording.describe(failure)) for failure in examples]
        if count > len(examples):
            lines.append(click.style(f"  and {count - len(examples):,} more", dim=True))
        if cause in hints:
            lines.append(click.style(f"  {printable(hints[cause])}", fg="cyan"))
    if len(counters.causes) > _CAUSES:
        lines += ["", f"There are {len(counters.causes) - _CAUSES:,} more causes."]
    if counters.failures and finished and not stderr:
        lines += ["", click.style(wording.advice, dim=True)]
    if lines:
        click.echo("\n".join(lines).lstrip("\n"), err=stderr)


def _counts(counters: BatchCounters[Any], wording: Wording, finished: bool) -> list[str]:
    if finished and not counters.rows:
        return [wording.nothing]
    outcomes = counters.outcomes
    problems = [f"{outcomes[name]:,} {name}" for name in PROBLEMS if outcomes.get(name)]
    colour = "green" if finished and not problems else None
    counts = [click.style(wording.headline, colour, bold=True) + printable(wording.place)]
    if outcomes["skipped"]:
        counts.append(f"{outcomes['skipped']:,} skipped")
    counts += [click.style(problem, fg="red", bold=True) for problem in problems]
    if left := counters.rows - counters.ended:
        counts.append(click.style(f"{left:,} left", fg="yellow", bold=True))
    lines = [", ".join(counts)]
    if counters.requests:
        took = (
            f"{counters.seconds:.1f} s"
            if counters.seconds < 59
            else formatting.clock_time(counters.seconds)
        )
        requests = formatting.counted(counters.requests, "request")
        detail = f"{formatting.size(counters.bytes)} in {took}, {requests}"
        if counters.throttled:
            detail += f", {counters.throttled:,} throttled"
        lines.append(click.style(detail, dim=True))
    lines += wording.figures
    for origin, limit in sorted(counters.limits.items())[:_LIMITS]:
        text = with_flags(limit, counters.limit_flags.get(origin))
        lines.append(click.style(f"Limit of {printable(origin)}: {text}", fg="cyan"))
    if len(counters.limits) > _LIMITS:
        lines.append(
            click.style(f"--json has the limits of all {len(counters.limits):,}", dim=True)
        )
    return lines


def _example(failure: FailedRow, text: str) -> str:
    text, place = printable(text), f"{printable(failure.source)}:{failure.line}"
    width = max(get_terminal_size((_LOG_WIDTH, 0)).columns - len(place) - 4, _NARROWEST_TEXT)
    if len(text) > width:
        text = f"{text[: width // 2 - 2]}...{text[-width // 2 + 1 :]}"
    return f"  {click.style(place, dim=True)}  {text}".rstrip()
