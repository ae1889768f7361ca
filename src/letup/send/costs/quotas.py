"""Charges a request's tokens to the quotas of tokens."""

from collections.abc import Iterable

from letup.batch.shards import USE_A_STORE
from letup.errors import InputError, unknown_name
from letup.policy import Policy
from letup.policy.quotas import REQUESTS
from letup.send.costs.tokens import TokenEstimate


def amounts(input_tokens: float, output_tokens: float | None) -> dict[str, float]:
    """What these tokens take from a quota of each name."""
    return {
        "tokens": input_tokens + (output_tokens or 0),
        **dict.fromkeys(("input_tokens", "input-tokens"), input_tokens),
        **dict.fromkeys(("output_tokens", "output-tokens"), output_tokens or 0),
    }


def counts_tokens(policy: Policy) -> bool:
    return any(quota.name != REQUESTS for quota in policy.quotas or ())


def check_quotas(policy: Policy) -> None:
    """Refuses a quota that no request would ever be charged to."""
    for quota in policy.quotas or ():
        if quota.name != REQUESTS and quota.name not in amounts(0, 0):
            known = (REQUESTS, "tokens", "input_tokens", "output_tokens")
            raise unknown_name("quota", quota.name, known)


def check_estimates(policy: Policy, estimates: Iterable[TokenEstimate], divided: bool) -> None:
    """Refuses quotas that would not hold for these requests.

    That is one which none of them takes from, since all could start at once. If the quotas are
    `divided` between shards, it is also a share that one request exceeds, as each shard's might.
    """
    quotas = {it.name: it for it in policy.quotas or () if it.name != REQUESTS}
    uncharged, taken = set(quotas), None
    for estimate in estimates if quotas else ():
        taken = amounts(estimate.input, estimate.max_output)
        uncharged = {name for name in uncharged if not taken[name]}
        if not (uncharged or divided):
            return
        for name, quota in quotas.items():
            if divided and taken[name] > quota.amount:
                raise InputError(
                    f"a request takes {taken[name]:g} {name}, and a shard's share of the quota "
                    f"is only {quota.text}: {USE_A_STORE}"
                )
    if uncharged and taken is not None:
        name = min(uncharged)
        lacking = "max_tokens" if name.startswith("output") else "a body"
        raise InputError(
            f"no request has {lacking}, so the quota {name!r} would not hold any back: "
            f"give each request {lacking}, or drop the quota"
        )
