"""`letup demo`: a download from a built-in rate-limited server, with and without letup."""

import sys
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from letup.cli.demo.clients import DemoResult, all_at_once, through_letup
from letup.cli.demo.images import image
from letup.cli.demo.server import RATE
from letup.cli.flags import PATH, command, flag
from letup.cli.output import console, printable
from letup.cli.views.batch_progress import display
from letup.errors import InputError

IMAGES = 500


@command
@flag("--output -o", "DIR", "Keep the images in this new folder.", type=PATH)
def demo(output: Path | None) -> None:
    """Download 500 images from a built-in limited server: all at once, then with letup.

    Example: letup demo
    """
    if output is not None and output.is_dir() and any(output.iterdir()):
        raise InputError(f"{output} is not empty: give the demo a new folder")
    screen = console()
    screen.print(
        f"A server on this machine has {IMAGES} images, and allows {RATE} requests a second.\n"
        "Neither client is told that limit.\n"
    )
    files = {f"{number:03}.png": image(number) for number in range(IMAGES)}
    naive = all_at_once(files)
    place = TemporaryDirectory(prefix="letup-demo-") if output is None else nullcontext(str(output))
    with place as folder, display() as on_progress:
        limited = through_letup(files, Path(folder), on_progress)
    _print_side_by_side(naive, limited)
    if output is not None:
        screen.print(f"The images are in {printable(str(output))}.")
    screen.print("For your own list: letup fetch urls.txt -o images")
    sys.exit(int(limited.arrived < IMAGES))


def _print_side_by_side(*results: DemoResult) -> None:
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(name, justify="right") for name in ("all at once", "with letup"))
    table = Table(
        "", *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 2)
    )
    table.add_row(
        "images that arrived",
        *(
            Text(f"{r.arrived} of {IMAGES}", "bold green" if r.arrived == IMAGES else "bold red")
            for r in results
        ),
    )
    table.add_row("requests", *(str(r.requests) for r in results))
    table.add_row(
        "throttled with 429",
        *(f"{r.throttled} ({r.throttled / max(r.requests, 1):.0%})" for r in results),
    )
    table.add_row("time", *(f"{r.seconds:.1f} s" for r in results))
    screen = console()
    screen.print(table)
    screen.print(f"\nAt that limit, the images take {IMAGES / RATE:.0f} s at best.")
