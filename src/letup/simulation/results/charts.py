"""Prepares the timelines for charts: a line for each policy, all on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from letup.formatting import duration
from letup.simulation.results.sentences import Result
from letup.simulation.results.series import charted_seconds, points

_USUAL = 0.95
_SPIKE = 4
_MOST_CAPACITIES = 10  # on a taller scale, the capacity cannot be told from zero


@dataclass(frozen=True)
class Chart:
    """A line has a value for each `step` seconds. The scale ends at `top`, at most the `peak`.

    A line stops at the time in the table, which for several runs is their mean, or at `seconds`.
    """

    lines: list[list[float | None]]
    step: float
    seconds: float
    top: float
    peak: float


def per_second(results: Sequence[Result], key: str) -> Chart:
    """Charts one of the timeline's counts. A lone spike is clipped, so it flattens nothing else."""
    chart = whole(results, key)
    lines = [[n and round(n / chart.step, 9) for n in line] for line in chart.lines]
    busy = [values for line in lines if (values := sorted(filter(None, line)))]
    peak = max((values[-1] for values in busy), default=0)
    usual = max((values[int(_USUAL * (len(values) - 1))] for values in busy), default=0)
    return replace(chart, lines=lines, top=peak if peak <= _SPIKE * usual else usual, peak=peak)


def attempts_per_second(results: Sequence[Result], capacity: float | None) -> Chart:
    """Charts the attempts that reach the server, on a scale that keeps its capacity in sight."""
    chart = per_second(results, "calls")
    return replace(chart, top=min(chart.top, _MOST_CAPACITIES * capacity)) if capacity else chart


def whole(results: Sequence[Result], key: str) -> Chart:
    """Charts one of the timeline's figures as it is, with nothing clipped."""
    step = results[0]["timeline"]["step"]
    length = points(charted_seconds([result["seconds"] for result in results]), step)
    lines = []
    for result in results:
        # A run that ends just as a step begins has its last events in that step.
        used = points(result["seconds"] + step / 1000, step)
        line = result["timeline"][key][: min(used, length)]
        lines.append(line + [None] * (length - len(line)))
    peak = max(value or 0 for line in lines for value in line)
    return Chart(lines, step, step * length, peak, peak)


def cut_off(results: Sequence[Result], chart: Chart) -> list[str]:
    """A sentence for each policy whose run goes on after the charts end."""
    return [
        f"The charts end at {duration(chart.seconds)}; "
        f'"{result["name"]}" goes on until {duration(result["seconds"])}.'
        for result in results
        if result["seconds"] > chart.seconds + chart.step
    ]
