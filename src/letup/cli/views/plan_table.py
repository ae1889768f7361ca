"""A plan's retries as a table, with as many columns as the terminal has room for."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from math import inf, log
from typing import Any, NamedTuple

from rich.text import Text

from letup import formatting

Row = Mapping[str, Any]

_GAP = "  "
_SHORTEST_BAR = 10
_LONGEST_BAR = 40
_MOST_ROWS, _LAST_ROWS = 50, 5
_UNLIKELY = 0.001
_LOG_SCALE_FROM = 200


class _PlanColumn(NamedTuple):
    """One column of the table. Columns with the same `group` share a heading."""

    group: str
    title: str
    cells: list[str]
    priority: int
    """In a narrow terminal the lowest priority is dropped first. The bars have `_BARS`."""

    @property
    def width(self) -> int:
        return max(map(len, [self.title, *self.cells]))


_BARS = 3


def time_text(seconds: float | None) -> str:
    return formatting.duration(inf if seconds is None else seconds)


def table(plan: Mapping[str, Any], width: int, ascii_only: bool) -> Iterator[Text]:
    every = plan["retries"]
    likely = [row for row in every if row["chance"] >= _UNLIKELY]
    folded = len(likely) - _MOST_ROWS if len(likely) > _MOST_ROWS + _LAST_ROWS else 0
    rows = likely[: _MOST_ROWS - _LAST_ROWS] + likely[-_LAST_ROWS:] if folded else likely
    if rows:
        columns, room = _fitting(_columns(rows, plan["policy"]["deadline"] is not None), width)
        bars = _Bars(rows, room, ascii_only) if room and any(row["max"] for row in rows) else None
        yield from _heading(columns, bars, ascii_only)
        for index, row in enumerate(rows):
            if folded and index == _MOST_ROWS - _LAST_ROWS:
                yield Text(f"  ... {folded:,} more, which --json lists", "dim")
            line = Text(_GAP).join(
                Text(column.cells[index].rjust(column.width), _style(column)) for column in columns
            )
            yield Text.assemble(line, _GAP, bars.draw(row)) if bars else line
    yield from _left_out(every[len(likely) :], counted=len(every) == plan["policy"]["retries"])


def _left_out(rows: Sequence[Row], counted: bool) -> Iterator[Text]:
    for possible, group in groupby(rows, key=lambda row: row["chance"] > 0):
        first, *rest = (row["retry"] for row in group)
        which = f"Retries {first:,} to {rest[-1]:,}" if rest else f"Retry {first:,}"
        which = which if counted else f"Retries from {first:,} on"
        yield Text(f"{which}: {'under 0.1%' if possible else 'past the deadline'}.", "dim")


def _style(column: _PlanColumn) -> str:
    return "dim" if column.title in ("min", "max", "seconds") else ""


def _columns(rows: Sequence[Row], with_chance: bool) -> list[_PlanColumn]:
    def times(part: Sequence[Row], figure: str) -> list[str]:
        return [time_text(row[figure]) for row in part]

    totals = [row["total"] for row in rows]
    columns = [_PlanColumn("", "retry", [f"{row['retry']:,}" for row in rows], 9)]
    if with_chance:
        columns.append(
            _PlanColumn("", "chance", [formatting.percent(row["chance"]) for row in rows], 7)
        )
    if all(row["min"] == row["max"] for row in rows):
        columns.append(_PlanColumn("", "wait", times(rows, "mean"), 9))
        if any(row["max"] is None or row["max"] >= 60 for row in rows):
            exact = ["" if row["max"] is None else formatting.number(row["max"]) for row in rows]
            columns.append(_PlanColumn("", "seconds", exact, 4))
        return [*columns, _PlanColumn("", "total", times(totals, "mean"), 6)]
    priorities = {"wait": (5, 9, 8), "running total": (1, 4, 2)}
    for (group, priority), part in zip(priorities.items(), (rows, totals), strict=True):
        for figure, its_priority in zip(("min", "mean", "max"), priority, strict=True):
            columns.append(_PlanColumn(group, figure, times(part, figure), its_priority))
    return columns


def _fitting(columns: list[_PlanColumn], width: int) -> tuple[list[_PlanColumn], int]:
    """The columns that fit, and the room for bars."""
    for least in range(1, 10):
        kept = [column for column in columns if column.priority >= least]
        room = width - sum(column.width + len(_GAP) for column in kept)
        if least <= _BARS and room >= _SHORTEST_BAR:
            return kept, min(room, _LONGEST_BAR)
        if least >= _BARS and room + len(_GAP) >= 0:
            break
    return kept, 0


def _heading(columns: list[_PlanColumn], bars: "_Bars | None", ascii_only: bool) -> Iterator[Text]:
    groups = []
    for name, members in groupby(columns, key=lambda column: column.group):
        span = len(_GAP.join(" " * column.width for column in members))
        label = name if len(name) + 4 <= span or not name else name.split()[-1]
        rule = "-" if ascii_only else "─"
        ruled = name and len(label) + 4 <= span
        groups.append(f" {label} ".center(span, rule) if ruled else label.rjust(span))
    titles = Text(_GAP.join(column.title.rjust(column.width) for column in columns), "bold")
    above = _GAP.join([*groups, bars.title if bars else ""]).rstrip()
    if above:
        yield Text(above, "dim")
    yield Text.assemble(titles, _GAP, (bars.axis, "dim")) if bars else titles


class _Bars:
    """Draws each wait as a bar from its minimum to its maximum, with a mark at the mean."""

    def __init__(self, rows: Sequence[Row], width: int, ascii_only: bool) -> None:
        tops = [row["max"] for row in rows if row["max"]]
        self._top, self._width = max(tops), width
        self._line, self._mark = "-o" if ascii_only else "━●"
        wide = self._top / min(tops) > _LOG_SCALE_FROM
        self._bottom = min(tops) / 2 or min(tops) if wide else 0.0
        self.title = "log scale".center(width) if wide else ""
        left, right = time_text(self._bottom), time_text(self._top)
        left = left if len(left) + len(right) < width else ""
        self.axis = left + right.rjust(width - len(left)) if len(right) <= width else ""

    def draw(self, row: Row) -> Text:
        low, mean, high = (self._place(row[figure]) for figure in ("min", "mean", "max"))
        left, right = self._line * (mean - low), self._line * (high - mean)
        return Text.assemble(" " * low, (left, "blue"), (self._mark, "cyan"), (right, "blue"))

    def _place(self, seconds: float | None) -> int:
        if seconds is None:
            return self._width - 1
        if seconds <= self._bottom:
            return 0
        share = seconds / self._top
        if self._bottom:
            share = (log(seconds) - log(self._bottom)) / (log(self._top) - log(self._bottom))
        return round(min(share, 1.0) * (self._width - 1))
