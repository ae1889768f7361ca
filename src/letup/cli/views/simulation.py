"""A simulation in the terminal: the setting, a table, a small chart per policy, the conclusion."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import ceil
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from letup.formatting import duration, number
from letup.simulation.results.charts import Chart, attempts_per_second, cut_off, per_second, whole
from letup.simulation.results.columns import PEAK
from letup.simulation.results.metrics import PEAK_WINDOW
from letup.simulation.results.sentences import Result, policy_line
from letup.simulation.scenarios.scenario import Scenario

_WIDEST = 110
_GAP = 3
_CHART_LINES = 2
_BLOCKS = " ▁▂▃▄▅▆▇█"
_PLAIN_BLOCKS = " ..::||##"
_LEVELS = len(_BLOCKS) - 1


def show(
    scenario: Scenario, simulation: Mapping[str, Any], screen: Console, own_policy: bool = False
) -> None:
    """Prints a simulation. With `own_policy`, the user gave a policy, which is then marked."""
    results, width = simulation["results"], min(screen.width, _WIDEST)
    plain = screen.options.ascii_only
    mark = ("*" if plain else "▸") if own_policy else ""
    settings = policy_line(next(result for result in results if result["yours"])["policy"])
    label = "your policy" if own_policy else "the scenario's policy"
    for part in (
        Text(scenario.title, "bold"),
        Text(simulation["description"]),
        Text.assemble((mark and f"{mark} ", "cyan"), (f"{label}: {settings}", "dim")),
        Text(),
        _table(scenario, simulation, mark),
        *(Text(f"  {result['name']}: {result['about']}", "dim") for result in results),
        *(Text(f"  {one.heading}: {one.note}", "dim") for one in scenario.columns if one.note),
        Text(),
        _charts(scenario, results, width, plain),
        *(Text(f"  {note}", "dim") for note in cut_off(results, whole(results, "calls"))),
        Text(),
        Text(simulation["reason"], "bold green" if simulation["winners"] else "bold"),
        Text(),
        Text(simulation["conclusion"]),
    ):
        screen.print(part, width=width)


def _table(scenario: Scenario, simulation: Mapping[str, Any], mark: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")
    table.add_column(no_wrap=True)
    for column in scenario.columns:
        table.add_column(column.heading, justify="right", overflow="fold")
    for result in simulation["results"]:
        name = Text.assemble((f"{mark if result['yours'] else '':2}", "cyan"), result["name"])
        if result["name"] in simulation["winners"]:
            name.append(" (best)", "green")
        table.add_row(name, *(column.text(result) for column in scenario.columns))
    return table


def _charts(scenario: Scenario, results: Sequence[Result], width: int, plain: bool) -> Table:
    """A row per policy. The charts of one column share their scale."""
    load = attempts_per_second(results, scenario.max_rate())
    successes = per_second(results, "succeeded")
    heading = _heading(load, "attempts")
    if PEAK in scenario.columns:
        load = whole(results, "peak")
        heading = f"retries in {duration(PEAK_WINDOW)}, up to {number(load.top)}"
    every = ((load, heading, "yellow"), (successes, _heading(successes, "successes"), "green"))
    shown = [(chart, heading, colour) for chart, heading, colour in every if chart.peak]
    names = [f"  {result['name']}" for result in results]
    across = max((width - max(map(len, names))) // max(len(shown), 1) - _GAP, 1)
    grid = Table.grid(padding=(0, 0, 0, _GAP), collapse_padding=False)
    grid.add_column(no_wrap=True, vertical="bottom")
    for _ in shown:
        grid.add_column(width=across, no_wrap=True, overflow="crop")
    grid.add_row("", *(heading for _, heading, _ in shown), style="dim")
    blocks = _PLAIN_BLOCKS if plain else _BLOCKS
    for row, name in enumerate(names):
        drawn = (Text(_draw(chart, row, across, blocks), colour) for chart, _, colour in shown)
        grid.add_row(name, *drawn)
    downtime = scenario.downtime()
    grid.add_row("", *(_axis(chart.seconds, downtime, across, plain) for chart, _, _ in shown))
    return grid


def _heading(chart: Chart, noun: str) -> str:
    return f"{noun}, {'up to' if chart.top == chart.peak else 'cut off at'} {number(chart.top)}/s"


def _draw(chart: Chart, row: int, across: int, blocks: str) -> str:
    """Draws one line. Each character shows the highest value in its span, so no spike is lost."""
    values = [value or 0 for value in chart.lines[row]]
    edges = [place * len(values) // across for place in range(across + 1)]
    highest = (max(values[start : max(end, start + 1)]) for start, end in pairwise(edges))
    heights = [ceil(value / chart.top * _LEVELS * _CHART_LINES) for value in highest]
    return "\n".join(
        "".join(blocks[min(max(height - line * _LEVELS, 0), _LEVELS)] for height in heights)
        for line in reversed(range(_CHART_LINES))
    )


def _axis(seconds: float, downtime: tuple[float, float] | None, across: int, plain: bool) -> Text:
    """A rule that is heavy where the server is down, with labels under it."""
    light, heavy = "-=" if plain else "─━"
    end = duration(seconds)
    start, stop = (min(time / seconds, 1) * across for time in downtime or (0, 0))
    start, stop = int(start), ceil(stop)
    rule = Text.assemble(
        (light * start, "dim"), (heavy * (stop - start), "red"), (light * (across - stop), "dim")
    )
    labels = Text.assemble(("0".ljust(start) if start or not stop else "", "dim"))
    if stop and start + len("outage ") + len(end) <= across:
        labels.append("outage", "red")
    return Text.assemble(rule, "\n", labels, (end.rjust(across - len(labels)), "dim"))
