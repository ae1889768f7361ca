"""The entry point: finds the command, and turns bad input into one line and exit status 2."""

import io
import sys
from functools import partial
from importlib import import_module
from typing import NoReturn

import click

from letup.cli import completion
from letup.cli.output import print_error
from letup.errors import InputError, StoreError

COMMANDS = ("plan", "tune", "page", "fetch", "send", "proxy", "jobs", "simulate", "status", "demo")
"""Each is a module of `letup.cli.commands` that holds a command of the same name."""


def application(names: tuple[str, ...] = COMMANDS) -> click.Group:
    """The `letup` command with these subcommands."""
    shell_flag = partial(
        click.option, metavar="[SHELL]", is_flag=False, flag_value=completion.login_shell()
    )

    @click.group(
        commands=[getattr(import_module(f"letup.cli.commands.{name}"), name) for name in names],
        invoke_without_command=True,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    @click.version_option(package_name="letup", message="letup %(version)s")
    @shell_flag("--install-completion", "install", help="Set up tab completion.")
    @shell_flag("--show-completion", "show", help="Print the tab completion script.")
    @click.pass_context
    def letup(context: click.Context, install: str | None, show: str | None) -> None:
        """Plan, simulate and run one retry and rate-limit policy.

        Example: letup plan --initial 1s --cap 30s --retries 6
        """
        if install:
            completion.install(context.command, install)
        elif show:
            print(completion.script(context.command, show))
        elif context.invoked_subcommand is None:
            print(context.get_help())

    return letup


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a legacy code page lacks our bars and signs
    # Importing only the command that was named keeps start-up short.
    named = tuple(name for name in sys.argv[1:2] if name in COMMANDS)
    try:
        status = application(named or COMMANDS)(prog_name="letup", standalone_mode=False)
    except click.ClickException as error:
        print_error(error.format_message())
        status = 2
    except InputError as error:
        print_error(str(error))
        status = 2
    except StoreError as error:
        print_error(str(error))
        status = 1
    except (KeyboardInterrupt, click.Abort):
        status = 130
    sys.exit(status)
