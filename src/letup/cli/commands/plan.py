"""`letup plan`: a policy's waits, findings and code."""

import sys
from typing import Any

import click

from letup.cli.flags import SERVICE, code_flag, command, flag, json_flag, latency_flag
from letup.cli.output import print_error, print_json
from letup.cli.policy_flags import policy_flags
from letup.cli.views.plan import flags_for, show_plan
from letup.planning.assumptions import CONFIDENCE, Assumptions
from letup.planning.clients import client_named, clients
from letup.planning.codegen import notes, source
from letup.planning.report import defaults_of, ignored, report
from letup.planning.slips import questions
from letup.policy import Policy, PolicyError
from letup.policy.model import SETTINGS

_REQUEST = "The request"

confidence_flag = flag(
    "--confidence",
    "CHANCE",
    "The chance of outlasting the outage that you need.",
    SERVICE,
    default=str(CONFIDENCE),
)
retry_after_flag = flag(
    "--retry-after", "TIME", "The Retry-After of each failed response.", SERVICE
)


def ask_about_slips() -> None:
    """Prints a question on stderr for each flag that was probably meant in another unit."""
    for question in questions(click.get_current_context().params):
        print_error(question)


def _starting_policy(flags: dict[str, Any]) -> dict[str, Any]:
    if flags["like"] is None:
        return {}
    if flags["preset"] is not None:
        raise PolicyError("--like and --preset each give the starting settings: choose one")
    return defaults_of(client_named(flags["like"]))


def _complete_client(_context: object, _parameter: object, typed: str) -> list[str]:
    return [name for name in clients() if name.startswith(typed)]


@command
@flag(
    "--like",
    "CLIENT",
    f"Plan another client's default retries: {', '.join(clients())}.",
    shell_complete=_complete_client,
)
@flag("--outage", "TIME", "The length of an outage that a call should outlast.", SERVICE)
@confidence_flag
@flag("--callers", "N", "Calls that share a guard in the outage. By default, any number.", SERVICE)
@latency_flag
@retry_after_flag
@flag("--layers", "N", "Services in a chain that each retry like this.", _REQUEST, default="1")
@flag("--method", "NAME", "The HTTP method.", _REQUEST, default="GET")
@flag("--idempotency-key", None, "The request has an idempotency key.", _REQUEST)
@flag("--status statuses", "N", "A status to retry. May be repeated.", _REQUEST, multiple=True)
@flag("--strict", None, "Exit with status 1 if there is a finding other than advice.")
@flag("--ignore", "CODE", "A finding to leave out. May be repeated.", multiple=True)
@code_flag
@json_flag
@policy_flags(*SETTINGS, "breaker_failures", base=_starting_policy)
def plan(
    policy: Policy,
    like: str | None,
    strict: bool,
    ignore: tuple[str, ...],
    code: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Show how long a policy waits, what is wrong with it, or the code for it.

    Example: letup plan --initial 1s --cap 30s --retries 6 --outage 30s
    """
    client = None if like is None else client_named(like)
    assumptions, left_out = Assumptions(**given, client=client), ignored(ignore)
    chosen = click.get_current_context().params["jitter"] is not None
    if client and (chosen or policy.jitter != client.settings["jitter"]):
        assumptions = assumptions.with_jitter(policy.jitter)
    ask_about_slips()
    if code is not None and not as_json:
        for note in notes(policy, assumptions, code):
            print_error(note)
    if code is not None and not as_json and not strict:
        # A policy that retries for ever has no plan, but it still has code.
        print(source(policy, assumptions, code), end="")
        return
    result = report(policy, assumptions, left_out, code)
    if as_json:
        print_json(result)
    elif code is not None:
        print(result["code"], end="")
        for finding in result["findings"]:
            print_error(f"{finding['code']}: {finding['message']} {flags_for(finding['mend'])}")
    else:
        show_plan(result, assumptions)
    if strict and not all(finding["advice"] for finding in result["findings"]):
        sys.exit(1)
