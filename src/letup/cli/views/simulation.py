"""A simulation in the terminal: the setting, a table, a small chart per policy, the conclusion."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from math import ceil
from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from letup.formatting import duration, number
from letup.simulation.results.charts import Chart, notes, per_second
from letup.simulation.results.sentences import Result, label, policy_line
from letup.simulation.results.winner import method
from letup.simulation.scenarios.scenario import Scenario

_WIDEST = 110
_GAP = 3
_CHART_LINES = 2
_COLOURS = ("yellow", "green")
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
    whose = "your policy" if own_policy else "the scenario's policy"
    charts = scenario.load_chart(results), per_second(results, "succeeded", "successes")
    drawn = [chart for chart in charts if chart.peak]
    for part in (
        Text(scenario.title, "bold"),
        Text(simulation["description"]),
        Text.assemble((mark and f"{mark} ", "cyan"), (f"{whose}: {settings}", "dim")),
        Text(),
        _table(scenario, simulation, mark),
        _notes(
            *(f"{label(result)}: {result['about']}" for result in results),
            *(f"{column.heading}: {column.note}" for column in scenario.columns if column.note),
            f"best: {method(scenario.ranking)}",
        ),
        Text(),
        *(_charts(scenario, results, drawn, width, plain) if drawn else ()),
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
        name = Text.assemble((f"{mark if result['yours'] else '':2}", "cyan"), label(result))
        if result["name"] in simulation["winners"]:
            name.append(" (best)", "green")
        table.add_row(name, *(column.text(result) for column in scenario.columns))
    return table


def _notes(*lines: str) -> Padding:
    return Padding(Text("\n".join(lines), "dim"), (0, 0, 0, 2), expand=False)


def _charts(
    scenario: Scenario, results: Sequence[Result], charts: Sequence[Chart], width: int, plain: bool
) -> tuple[RenderableType, ...]:
    """A row per policy, and the notes under them. The charts of one column share their scale."""
    names = [f"  {label(result)}" for result in results]
    across = max((width - max(map(len, names))) // len(charts) - _GAP, 1)
    grid = Table.grid(padding=(0, 0, 0, _GAP), collapse_padding=False)
    grid.add_column(no_wrap=True, vertical="bottom")
    for _ in charts:
        grid.add_column(width=across, overflow="fold")
    grid.add_row("", *map(_heading, charts), style="dim")
    blocks = _PLAIN_BLOCKS if plain else _BLOCKS
    for row, name in enumerate(names):
        lines = (_draw(chart, row, across, blocks) for chart in charts)
        grid.add_row(name, *map(partial(Text, no_wrap=True, overflow="crop"), lines, _COLOURS))
    downtime = scenario.downtime()
    grid.add_row("", *(_axis(chart.seconds, downtime, across, plain) for chart in charts))
    caption = notes(results, charts, scenario.metrics().runs)
    if len(charts[0].lines[0]) > across:
        caption.insert(1, "A character shows the highest of its points.")
    return grid, _notes(" ".join(caption)), Text()


def _heading(chart: Chart) -> str:
    return (
        f"{chart.title}\n{'up to' if chart.top == chart.peak else 'cut off at'} {number(chart.top)}"
    )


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
