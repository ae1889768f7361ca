"""A progress bar that appears only on a terminal, and only once the work has taken a while."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar(
    label: str, screen: Console, delay: float = 0.5
) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share that is done. `delay` is in seconds."""
    columns, show_at = Progress.get_default_columns()[:3], monotonic() + delay
    bar = Progress(*columns, console=screen, transient=True, disable=not screen.is_interactive)
    task = bar.add_task(label, total=1)

    def advance(share: float) -> None:
        if monotonic() >= show_at:
            bar.update(task, completed=share)
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
