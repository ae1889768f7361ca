"""`letup page`: the calculator, opened in a browser or written as one file."""

import sys
import webbrowser
from pathlib import Path

import click

from letup.cli.flags import PATH, command, flag
from letup.cli.output import printable, write_file
from letup.errors import InputError


@command
@flag("--output -o", "FILE", "Write the page here and do not open it; - is stdout.", type=PATH)
def page(output: Path | None) -> None:
    """Open the backoff calculator: one HTML file that needs no server and makes no request.

    Example: letup page -o calculator.html
    """
    from letup.web.calculator import calculator

    if output == Path("-"):
        sys.stdout.buffer.write(calculator().encode())
    elif output is not None:
        write_file(output, calculator())
    else:
        path = _default_path()
        write_file(path, calculator())
        print(printable(path.as_uri()), flush=True)
        if not webbrowser.open(path.as_uri()):
            print("No browser was found; open that address in one.", file=sys.stderr)


def _default_path() -> Path:
    """Where the page is written. It is the same on every run, so that a bookmark keeps working."""
    folder = Path(click.get_app_dir("letup")).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {folder}: {error.strerror}; give -o FILE") from None
    return folder / "calculator.html"
