"""Turns a review's problems into findings, each with a fix that makes nothing else worse."""

from collections.abc import Collection
from copy import copy
from math import inf
from typing import Any

from letup import formatting
from letup.planning.assumptions import Assumptions
from letup.planning.checks import Problem, Review
from letup.planning.outage_fix import Fix, changes_to_outlast, kept_to_goal
from letup.planning.resources import locale, rules, texts
from letup.policy import Policy, PolicyError
from letup.policy.model import SETTINGS

CODES = tuple(texts("en")["titles"])


def findings(
    review: Review, ignore: Collection[str] = (), language: str = "en"
) -> list[dict[str, Any]]:
    """The review's problems as plain data, each with its message and its fix."""
    found, fixes = [], dict[frozenset[str], Fix]()
    for problem in review.problems:
        if problem.code not in ignore:
            if (codes := _codes_to_fix(review, problem)) not in fixes:
                fixes[codes] = _complete_fix(review, codes, ignore)
            fix = dict(fixes[codes])
            own = kept_to_goal(problem.fix or {}, review.policy, review.assumptions)
            changes = own | {name: value for name, value in fix.items() if value is not None}
            proposed = {f"new_{name}": value for name, value in changes.items()}
            values = {
                name: value
                if isinstance(value, str)
                else formatting.duration(value, locale(language))
                for name, value in (problem.values | proposed).items()
                if isinstance(value, str | float | int)
            }
            found.append(
                {
                    "code": problem.code,
                    "message": texts(language)["findings"][problem.text].format_map(values),
                    "mend": fix,
                    "advice": problem.code in rules()["advice"],
                }
            )
    return found


def applied(policy: Policy, assumptions: Assumptions, fix: Fix) -> tuple[Policy, Assumptions]:
    """Copies of the policy and the assumptions, with the fix made."""
    changed = assumptions.with_jitter(fix["jitter"]) if "jitter" in fix else copy(assumptions)
    vars(changed).update({name: fix[name] for name in fix if name not in SETTINGS})
    return policy.replace(**{name: fix[name] for name in fix if name in SETTINGS}), changed


def _codes_to_fix(review: Review, problem: Problem) -> frozenset[str]:
    """A finding about the outage is fixed along with all that keeps the verdict from holding."""
    if review.assumptions.outage and problem.code in rules()["outage_findings"]:
        return frozenset(rules()["outage_findings"] + rules()["also_against_outage"])
    return frozenset([problem.code])


def _complete_fix(before: Review, codes: frozenset[str], ignore: Collection[str]) -> Fix:
    """The fixes of these findings, and of whatever those would break. Empty if there is none."""
    tolerated = {other.code for other in before.problems} - codes
    fix: Fix = {}
    review = before
    remaining = [one for one in review.problems if one.code not in (*tolerated, *ignore)]
    for _ in CODES:
        step = remaining[0].fix or changes_to_outlast(review.policy, review.assumptions)
        step = kept_to_goal(step, review.policy, review.assumptions)
        if step.items() <= fix.items() or inf in step.values():
            break
        fix |= step
        try:
            review = Review(*applied(before.policy, before.assumptions, fix))
        except PolicyError:  # the fix leaves time for more retries than a plan holds
            fix["retries"] = review.retries or rules()["many_retries"]
            review = Review(*applied(before.policy, before.assumptions, fix))
        if _outlasts_less(review, before):
            tolerated.discard("short-of-outage")
        remaining = [one for one in review.problems if one.code not in (*tolerated, *ignore)]
        if not remaining:
            # A jitter is kept even if its name is the same: it replaces another client's formula.
            now = vars(before.policy) | ({"jitter": None} if before.assumptions.client else {})
            return {name: value for name, value in fix.items() if value != now.get(name)}
    return {}


def _outlasts_less(review: Review, before: Review) -> bool:
    cases = zip(review.survival or (), before.survival or (), strict=True)
    return any(chance < min(earlier, before.assumptions.confidence) for chance, earlier in cases)
