"""`letup simulate`: many clients against a model server."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from letup.cli.flags import PATH, command, flag, json_flag
from letup.cli.output import console, print_json, printable, write_file
from letup.cli.policy_flags import policy_flags
from letup.cli.views.progress_bar import progress_bar
from letup.cli.views.simulation import show
from letup.policy import Policy, Settings
from letup.policy.model import SETTINGS
from letup.simulation.run import Comparison
from letup.simulation.scenarios import SCENARIOS, scenario_named
from letup.simulation.servers.kinds import KINDS

_condition = partial(flag, heading="Conditions")
_POLICY_FLAGS = ("policy", "preset", "breaker_failures", *SETTINGS)


def _starting_policy(flags: dict[str, Any]) -> Settings:
    """The scenario's own settings, unless a policy file is given, which must act as in a guard."""
    scenario = scenario_named(flags["scenario"])
    return scenario.starting_policy if flags["policy"] is None else {}


def _complete_scenario(_context: object, _parameter: object, typed: str) -> list[str]:
    return [name for name in SCENARIOS if name.startswith(typed)]


@command
@click.argument("scenario", metavar="SCENARIO", shell_complete=_complete_scenario)
@_condition("--clients", "N", "The number of clients; in limit, the size of the batch.")
@_condition("--capacity", "RATE", "The rate of attempts that the server can handle.")
@_condition("--latency", "TIME", "The server's response time.")
@_condition("--outage", "TIME", "How long the server is down.")
@_condition("--traffic", "RATE", "The rate of new calls (outage, layers).")
@_condition("--duration", "TIME", "The length of the run (outage).")
@_condition("--layers", "N", "The number of layers that can retry (layers).")
@_condition("--limiter", "KIND", f"How the server limits (limit): {', '.join(KINDS)}.")
@_condition("--period", "TIME", "The length of the limiter's window (limit).")
@_condition("--connections", "N", "Attempts that the server handles at once (limit).")
@_condition("--bucket", "N", "The burst that the server allows (limit).")
@_condition("--round-trip", "TIME", "The network's round trip, on top of the latency (limit).")
@_condition("--retry-after", "TIME", "The Retry-After of a throttled attempt (herd, limit).")
@_condition("--runs", "N", "The number of runs to average (contention).")
@flag("--seed", "N", "The random seed. The same seed gives the same run.", default="0")
@flag("--output -o", "FILE", "Also write an HTML report.", type=PATH)
@json_flag
@policy_flags(*SETTINGS, "breaker_failures", base=_starting_policy)
def simulate(
    policy: Policy, scenario: str, seed: str, output: Path | None, as_json: bool, **conditions: Any
) -> None:
    """Show what many clients with your policy do to a server, beside other policies.

    \b
    SCENARIO is one of:
    herd        clients that failed together come back: four kinds of jitter
    outage      overload after a brief stall: plain retries, a budget, a breaker
    layers      attempts that reach a database when each layer above it retries
    limit       a batch against a hidden limit: at once, a semaphore, adaptive
    contention  clients race to update one row: jitters, and no wait at all

    Example: letup simulate herd --clients 10000 --initial 500ms -o herd.html
    """
    flags = click.get_current_context().params
    own_policy = any(flags.get(name) is not None for name in _POLICY_FLAGS)
    comparison = Comparison(scenario, policy, seed, conditions)
    with progress_bar("Simulating", console(stderr=True)) as progress:
        simulation = comparison.run(progress)
    # The figures come first, so that a report that cannot be written does not lose them.
    if as_json:
        print_json(simulation)
    else:
        show(comparison.scenario, simulation, console(), own_policy)
    if output is not None:
        from letup.web.report import report

        write_file(output, report(comparison.scenario, simulation, own_policy))
        console(stderr=True).print(f"Wrote {printable(str(output))}", soft_wrap=True)
