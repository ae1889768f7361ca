"""`plan`: a policy's schedule and findings as plain data."""

from collections.abc import Collection, Iterable
from math import inf
from typing import Any, Unpack

from letup.core.http_semantics import Statuses
from letup.errors import quoted, unknown_name
from letup.planning.assumptions import CONFIDENCE, Assumptions
from letup.planning.checks import Review, shown_policy
from letup.planning.clients import OtherClient, client_named
from letup.planning.codegen import source
from letup.planning.findings import CODES, findings
from letup.planning.nearest import nearest_policy
from letup.planning.schedule import Schedule
from letup.planning.verdict import verdict
from letup.policy import Policy, Settings
from letup.policy.units import Duration

_QUANTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}


def plan(
    policy: Policy | None = None,
    *,
    outage: Duration | None = None,
    confidence: float = CONFIDENCE,
    callers: int | None = None,
    latency: Duration | None = None,
    retry_after: Duration | None = None,
    layers: int = 1,
    method: str = "GET",
    idempotency_key: bool = False,
    statuses: Statuses | None = None,
    ignore: Iterable[str] = (),
    code: str | None = None,
    like: str | None = None,
    **settings: Unpack[Settings],
) -> dict[str, Any]:
    """Predicts how long a call takes when every attempt fails, and what is wrong with the policy.

    Example:
        >>> import letup
        >>> result = letup.plan(letup.Policy(initial=1, cap=30, retries=6), outage="30s")
        >>> result["total"]["max"], round(result["survives_outage"], 2)
        (61.0, 0.52)
        >>> [row["max"] for row in letup.plan(like="urllib3", initial=1)["retries"]]
        [0.0, 2.0, 4.0]

    Args:
        policy: The policy to examine. Leave it out with `like`.
        outage: The length of an outage that a call should outlast. It starts at the first attempt.
        confidence: The chance of outlasting the outage that you need.
        callers: The most calls that share one guard during the outage. The default is any number.
        latency: The service's p99 response time, used to check and suggest a timeout.
        retry_after: The Retry-After of every failed response.
        layers: The number of services in a chain that each retry by this policy.
        method: The request's HTTP method.
        idempotency_key: Whether the request has an idempotency key.
        statuses: The HTTP statuses that are retried. The default is letup's own set.
        ignore: The codes of findings to leave out.
        code: Also generate the policy as "python", "javascript", "letup" or "toml" source.
        like: Plan the default schedule of another client, such as "urllib3", "stamina" or "openai".
        **settings: Keywords of `Policy`, which change `policy` or the defaults of that client.

    Returns:
        What `letup plan --json` prints. Times are in seconds, and `None` if too large for a float.

    Raises:
        PolicyError: An argument is invalid, or the policy allows more than 1,000 retries.
        TypeError: `policy` is not a `Policy`, or is given together with `like`.
    """
    client = None if like is None else client_named(like)
    if client and policy is not None:
        raise TypeError(f"give settings and no policy, as in plan(like={like!r}, retries=3)")
    if client:
        policy = Policy(**{**defaults_of(client), **settings})
    elif isinstance(policy, Policy):
        policy = policy.replace(**settings)
    else:
        raise TypeError(f"policy is {quoted(policy)}: give a Policy, such as Policy(retries=3)")
    assumptions = Assumptions(
        outage=outage,
        confidence=confidence,
        callers=callers,
        latency=latency,
        retry_after=retry_after,
        layers=layers,
        method=method,
        idempotency_key=idempotency_key,
        statuses=statuses,
        client=client,
    )
    if "jitter" in settings:
        assumptions = assumptions.with_jitter(policy.jitter)
    return report(policy, assumptions, ignored(ignore), code)


def ignored(given: Iterable[str]) -> set[str]:
    """Parses the codes of findings to ignore. One string may hold several."""
    codes = set()
    for text in [given] if isinstance(given, str) else given:
        for code in str(text).lower().replace("_", "-").replace(",", " ").split():
            if code not in CODES:
                raise unknown_name("finding", code, CODES)
            codes.add(code)
    return codes


def defaults_of(client: OtherClient) -> dict[str, Any]:
    """Another client's defaults, as keywords of `Policy`."""
    return {"max_retry_after": None, **client.settings}


def report(
    policy: Policy, assumptions: Assumptions, ignore: Collection[str] = (), code: str | None = None
) -> dict[str, Any]:
    """What `plan` returns, from arguments that have been checked."""
    client, review = assumptions.client, Review(policy, assumptions)
    extra: dict[str, Any] = {} if code is None else {"code": source(policy, assumptions, code)}
    if client:
        nearest = nearest_policy(policy, client).as_dict()
        extra["like"] = {"name": client.name, "note": client.note, "nearest": nearest}
    schedule = Schedule(shown_policy(policy, assumptions), assumptions.after, client)
    quantiles = {name: schedule.quantile(share) for name, share in _QUANTILES.items()}
    attempts = None if review.endless else review.retries + 1
    return {
        "policy": policy.as_dict(),
        "attempts": attempts,
        "retries": [
            {
                "retry": retry,
                **_finite(row.wait._asdict()),
                "chance": row.chance,
                "total": _finite(row.total._asdict()),
            }
            for retry, row in enumerate(schedule.rows, 1)
        ],
        "total": _finite(schedule.total._asdict() | quantiles),
        "approximate": schedule.approximate,
        "survives_outage": review.survival and review.survival.at_once,
        "survives_hanging_outage": review.survival and review.survival.hanging,
        "verdict": verdict(review),
        "worst_case_calls": attempts and attempts**assumptions.layers,
        "findings": findings(review, ignore),
        **extra,
    }


def _finite(times: dict[str, float]) -> dict[str, float | None]:
    return {name: None if seconds == inf else seconds for name, seconds in times.items()}
