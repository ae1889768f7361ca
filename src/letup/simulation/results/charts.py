"""Prepares the timelines for charts: a line for each policy, all on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from letup.formatting import duration, number
from letup.simulation.results.metrics import PEAK_WINDOW
from letup.simulation.results.sentences import Result, label
from letup.simulation.results.series import charted_seconds, points

_USUAL = 0.95
_SPIKE = 4
_MOST_CAPACITIES = 10  # on a taller scale, the capacity cannot be told from zero


@dataclass(frozen=True)
class Chart:
    """A line has a value for each `step` seconds. The scale ends at `top`, at most the `peak`.

    A line stops at the time in the table, which for several runs is their mean, or at `seconds`.
    The `title` is set where the points are computed, and the `note` says what it cannot.
    """

    title: str
    lines: list[list[float | None]]
    step: float
    seconds: float
    top: float
    peak: float
    note: str = ""
    capacity: float | None = None
    capacity_text: str = ""


def per_second(results: Sequence[Result], key: str, noun: str) -> Chart:
    """Charts one of the timeline's counts. A lone spike is clipped, so it flattens nothing else."""
    chart = _whole(results, key, f"{noun} a second")
    lines = [[n and round(n / chart.step, 9) for n in line] for line in chart.lines]
    busy = [values for line in lines if (values := sorted(filter(None, line)))]
    peak = max((values[-1] for values in busy), default=0)
    usual = max((values[int(_USUAL * (len(values) - 1))] for values in busy), default=0)
    return replace(chart, lines=lines, top=peak if peak <= _SPIKE * usual else usual, peak=peak)


def attempts_per_second(results: Sequence[Result], noun: str, capacity: float | None) -> Chart:
    """Charts the attempts that reach the server, on a scale that keeps its capacity in sight."""
    chart = per_second(results, "calls", noun)
    if not capacity:
        return chart
    top, text = min(chart.top, _MOST_CAPACITIES * capacity), f"{number(capacity)} a second"
    return replace(chart, top=top, capacity=capacity, capacity_text=text)


def peak_retries(results: Sequence[Result], capacity: float) -> Chart:
    """Charts the table's peak over time, so that the peak is the tallest spike."""
    window, fits = duration(PEAK_WINDOW), capacity * PEAK_WINDOW
    return replace(
        _whole(results, "peak", "peak retries"),
        note=f"Peak retries counts the retries of the last {window} as each one arrives, once the "
        "server is up. A point shows its highest count.",
        capacity=fits,
        capacity_text=f"{number(fits)} in {window}",
    )


def mean_latency(results: Sequence[Result]) -> Chart:
    note = "Latency runs from a call's start to its success or giving up, and is drawn at its end."
    return replace(_whole(results, "latency", "mean latency"), note=note)


def _whole(results: Sequence[Result], key: str, title: str) -> Chart:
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
    return Chart(title, lines, step, step * length, peak, peak)


def notes(results: Sequence[Result], charts: Sequence[Chart], runs: int) -> list[str]:
    """What a reader needs to know of these charts, which all have the same time axis."""
    step, seconds = charts[0].step, charts[0].seconds
    return [
        f"Each point covers {duration(step)}.",
        *(chart.note for chart in charts if chart.note),
        "A line stops when its last call ends."
        if runs == 1
        else f"A line is the mean of {runs:,} runs, and stops at their mean time.",
        *(
            f"The charts end at {duration(seconds)}, "
            f"but with {label(result)} the run goes on until {duration(result['seconds'])}."
            for result in results
            if result["seconds"] > seconds + step
        ),
    ]
