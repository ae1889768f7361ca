"""`letup tune`: searches for the policy that meets a goal."""

from typing import Any

from letup.cli.commands.plan import ask_about_slips, confidence_flag, retry_after_flag
from letup.cli.flags import SERVICE, code_flag, command, flag, json_flag, latency_flag
from letup.cli.output import print_json
from letup.cli.views.plan import show_choice, show_plan
from letup.planning.assumptions import Assumptions
from letup.planning.report import report
from letup.planning.tuning import best_policy, recoveries
from letup.policy import Policy
from letup.policy.units import duration


@command
@flag("--outage", "TIME", "The length of the outage to outlast.", SERVICE, required=True)
@flag("--within", "TIME", "The longest that a call may take. By default, about 1.5 outages.")
@confidence_flag
@flag("--first", "TIME", "The longest wait before the first retry.", default="1s")
@flag("--longest", "TIME", "The longest of any wait. By default, a quarter of the outage.")
@flag("--timeout", "TIME", "The time limit of one attempt. By default, twice the latency.")
@latency_flag
@retry_after_flag
@code_flag
@json_flag
def tune(outage: str, timeout: str | None, code: str | None, as_json: bool, **given: Any) -> None:
    """Find a policy that outlasts an outage, with few calls and a prompt recovery.

    Example: letup tune --outage 1min --within 90s --latency 800ms
    """
    length = duration("outage", outage, zero=False)
    assumptions = Assumptions(outage=length, **given)
    obeyed = max(assumptions.retry_after or 0, Policy().max_retry_after or 0)
    kept = Policy(timeout=timeout, max_retry_after=obeyed)
    ask_about_slips()
    policy = best_policy(assumptions, kept)
    result = report(policy, assumptions, code=code)
    result["recovery"] = [it._asdict() for it in recoveries(policy, length, assumptions.after)]
    if as_json:
        print_json(result)
    elif code is not None:
        print(result["code"], end="")
    else:
        show_choice(result, guessed=not (kept.timeout or assumptions.latency))
        show_plan(result, assumptions)
