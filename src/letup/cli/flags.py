"""Declares commands and flags, with help that groups the flags under headings.

Flags reach a command as text. The library parses them, so that a bad value gets the same message
on the command line as in Python.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Function = Callable[..., Any]
Decorator = Callable[[Function], Function]

PATH = click.Path(readable=False, path_type=Path)
SERVICE = "The service"


class _Flag(click.Option):
    """An option that knows the heading of the help under which it is listed."""

    def __init__(self, *arguments: Any, heading: str, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.heading = heading


class _CommandWithHeadings(click.Command):
    """A command whose help lists its flags under their headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                heading = parameter.heading if isinstance(parameter, _Flag) else "Options"
                sections.setdefault(heading, []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows, col_max=26)


def command(function: Function) -> click.Command:
    """Makes a command of a function. Its docstring is the help."""
    summary = (function.__doc__ or "").partition("\n")[0]
    return click.command(cls=_CommandWithHeadings, short_help=summary)(function)


def flag(
    names: str, metavar: str | None, text: str, heading: str = "Options", **settings: Any
) -> Decorator:
    """Declares a flag, such as `"--output -o"`. One with no `metavar` takes no value."""
    settings |= {"metavar": metavar, "show_default": True} if metavar else {"is_flag": True}
    return click.option(*names.split(), cls=_Flag, help=text, heading=heading, **settings)


json_flag = flag("--json as_json", None, "Print the result as JSON. Times are in seconds.")
code_flag = flag("--code", "LANGUAGE", "Print only code: python, javascript, letup or toml.")
latency_flag = flag(
    "--latency",
    "TIME",
    "The service's p99 response time, such as 800ms. Used to check and suggest a timeout.",
    SERVICE,
)
