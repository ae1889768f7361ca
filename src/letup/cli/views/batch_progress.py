"""Shows a batch's progress on stderr: live on a terminal, and as plain lines elsewhere."""

import os
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timedelta
from math import inf
from typing import TYPE_CHECKING

from letup import formatting
from letup.batch.counters import PROBLEMS
from letup.batch.progress import OriginProgress, Progress, ProgressCallback
from letup.cli.output import console

if TYPE_CHECKING:
    from rich.console import RenderableType

_SPEED_OVER = 5.0
_FIRST_LINE, _LINE_GAPS = 2.0, (5.0, 60.0)
_BAR_WIDTHS = 10, 40
_FIGURES_WIDTH = 56
_SHORTEST_WAIT = 2.0  # a shorter one is the usual pace of a limit
_LONGEST_WAIT = 1e10  # a date has only four digits for its year


@contextmanager
def display(noun: str = "files") -> Iterator[ProgressCallback]:
    """Gives the function that shows a snapshot. `noun` is the word for the rows."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield _Lines(noun).show
        return
    from rich.live import Live

    speed, screen = _Speed(), console(stderr=True)
    live = Live(console=screen, auto_refresh=False, transient=True, redirect_stdout=False)
    with ExitStack() as stack:

        def show(progress: Progress) -> None:
            if not live.is_started:  # not before, or it would cover a list being typed in
                stack.enter_context(live)
            speed.update(progress)
            with suppress(OSError):  # a closed terminal must not stop the run
                live.update(_panel(progress, noun, speed, screen.width), refresh=True)

        yield show


class _Speed:
    """Measures speed over the last few seconds. Skipped rows do not count towards it."""

    def __init__(self) -> None:
        self._samples = deque([(0.0, 0.0, 0)])
        self._rows = self._most_rows = self._bytes = 0.0

    def update(self, progress: Progress) -> None:
        now, done = progress.seconds, progress.done - progress.outcomes.get("skipped", 0)
        samples = self._samples
        samples.append((now, done, progress.bytes))
        while len(samples) > 2 and now - samples[1][0] >= _SPEED_OVER:
            samples.popleft()
        then, done_then, bytes_then = samples[0]
        self._rows = max(done - done_then, 0) / (now - then)
        self._most_rows = max(self._most_rows, self._rows)
        self._bytes = (progress.bytes - bytes_then) / (now - then)

    def figures(self, progress: Progress) -> list[str]:
        figures = [f"{formatting.size(self._bytes)}/s"]
        left = self._time_left(progress)
        return [*figures, f"{formatting.clock_time(max(left, 1))} left"] if left else figures

    def _time_left(self, progress: Progress) -> float | None:
        """The longer of what the speed and the limits need. A wait for a probe has no known end."""
        if not progress.complete or any(it.gives_up_in is not None for it in progress.origins):
            return None
        pause = max((it.wait for it in progress.origins if _wait(it)), default=0)
        speed = self._most_rows if pause else self._rows
        if not (speed or pause):
            return None
        rest = (progress.rows - progress.done) / speed if speed else 0
        return min(max(pause + rest, progress.least_left), _LONGEST_WAIT)


class _Lines:
    """Prints progress lines at growing intervals, so that a long run leaves a readable log."""

    def __init__(self, noun: str) -> None:
        self._noun, self._speed = noun, _Speed()
        self._next, self._ended = _FIRST_LINE, 0

    def show(self, progress: Progress) -> None:
        self._speed.update(progress)
        is_idle = progress.rows == self._ended  # all had ended by the last line
        if progress.seconds < self._next or is_idle:
            return
        self._ended = sum(progress.outcomes.values())
        shortest, longest = _LINE_GAPS
        self._next = progress.seconds + min(max(progress.seconds / 10, shortest), longest)
        figures = [
            _count(progress, self._noun),
            *self._speed.figures(progress),
            *progress.figures,
            *_problems(progress),
        ]
        states = ((it.name, _line(it)) for it in progress.origins)
        limits = [f"{name} {state}" for name, state in states if state]
        with suppress(OSError):  # a closed stderr must not stop the run
            print("; ".join([", ".join(figures), *limits]), file=sys.stderr, flush=True)


def _count(progress: Progress, noun: str) -> str:
    ended = sum(progress.outcomes.values())
    return f"{ended:,} of {progress.rows:,}{'' if progress.complete else '+'} {noun}"


def _problems(progress: Progress) -> list[str]:
    return [f"{count:,} {name}" for name in PROBLEMS if (count := progress.outcomes.get(name))]


def _wait(origin: OriginProgress) -> str | None:
    """Says what the origin waits for, and until when."""
    left = formatting.clock_time(origin.wait)
    if origin.gives_up_in is not None:
        later = f"next probe at {_time_in(origin.wait)}, in {left}"
        probe = later if origin.wait > 0.5 else "probing"
        endless = origin.gives_up_in == inf
        return probe if endless else f"{probe}, gives up after {_time_in(origin.gives_up_in)}"
    if origin.waits_for is None or origin.wait < _SHORTEST_WAIT:
        return None
    return f"waits for the {origin.waits_for} until {_time_in(origin.wait)}, in {left}"


def _time_in(seconds: float) -> str:
    """The time of day after that many seconds, with its date if that is not today."""
    now = datetime.now().astimezone()
    end = (now + timedelta(seconds=min(seconds, _LONGEST_WAIT))).astimezone()
    return f"{end:%H:%M:%S}" if end.date() == now.date() else f"{end:%Y-%m-%d %H:%M}"


def _line(origin: OriginProgress) -> str:
    """What a plain line says of an origin."""
    state, wait = _state(origin)[0], _wait(origin)
    return f"{state}, {wait}" if wait and origin.down_for is not None else wait or state


def _state(origin: OriginProgress) -> tuple[str, str]:
    """Describes what limits the origin, if anything, and gives the colour for it."""
    if origin.down_for is not None:
        length = formatting.clock_time(origin.down_for)
        if origin.limited:
            return f"refused for {length}", "yellow"
        return f"{'proxy down' if origin.proxy_failed else 'down'} for {length}", "red"
    if origin.paused_for >= 0.5:
        return f"paused for {formatting.clock_time(origin.paused_for + 0.49)}", "yellow"
    if origin.found_limit:
        return f"limit found: {origin.found_limit}", "cyan"
    limits = [formatting.rate(origin.rate)] if origin.rate else []
    if origin.limit:
        limits.append(f"{origin.limit} at once")
    return (f"limit {', '.join(limits)}" if limits else ""), "cyan"


def _panel(progress: Progress, noun: str, speed: _Speed, width: int) -> "RenderableType":
    from rich.console import Group
    from rich.progress_bar import ProgressBar
    from rich.table import Column, Table
    from rich.text import Text

    figures = Text.assemble(
        (_count(progress, noun), "bold"), "  ", "  ".join(speed.figures(progress))
    )
    for problem in _problems(progress):
        figures.append(f"  {problem}", "red")
    narrowest, widest = _BAR_WIDTHS
    bar = ProgressBar(
        total=max(progress.rows, 1),
        completed=progress.done,
        width=min(max(width - _FIGURES_WIDTH, narrowest), widest),
        complete_style="green",
    )
    head = Table.grid(Column(), Column(no_wrap=True), padding=(0, 2))
    head.add_row(bar, figures)
    origins = Table.grid(
        Column(no_wrap=True, max_width=max(width - 52, 16)),
        Column(justify="right", style="dim", no_wrap=True),
        Column(justify="right", style="dim", no_wrap=True, min_width=12),
        Column(no_wrap=True),
        padding=(0, 2),
    )
    for origin in progress.origins:
        name = origin.name.rpartition("//")[2]
        origins.add_row(
            name, f"{origin.left:,} left", f"{origin.in_flight} in flight", Text(*_state(origin))
        )
    if progress.more_origins:
        origins.add_row(Text(f"and {progress.more_origins:,} more", "dim"))
    several = len(progress.origins) > 1
    waits = [
        Text(f"{it.name.rpartition('//')[2]} {wait}" if several else f"  {wait}", "yellow")
        for it in progress.origins
        if (wait := _wait(it))
    ]
    more = [Text(", ".join(progress.figures))] if progress.figures else []
    return Group(head, *more, origins, *waits)
