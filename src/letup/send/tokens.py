"""Estimates what a request takes from the token quotas, and reads what it really took."""

import json
from collections.abc import Iterable
from math import ceil
from typing import Any

from letup.batch.shards import USE_A_STORE
from letup.core.limits.limit import Amounts
from letup.errors import InputError, unknown_name
from letup.policy import Policy
from letup.policy.quotas import REQUESTS

_CHARACTERS_PER_TOKEN = 4
_MOST_TOKENS = 1e12
_OUTPUT_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")
# The names in `usage` are those of OpenAI's two APIs, Anthropic and Gemini.
_INPUT = ("prompt_tokens", "input_tokens", "cache_creation_input_tokens", "promptTokenCount")
_OUTPUT = ("completion_tokens", "output_tokens", "candidatesTokenCount")
_TOTAL = ("total_tokens", "totalTokenCount")


def _amounts(input_tokens: float, output_tokens: float) -> dict[str, float]:
    return {
        "tokens": input_tokens + output_tokens,
        **dict.fromkeys(("input_tokens", "input-tokens"), input_tokens),
        **dict.fromkeys(("output_tokens", "output-tokens"), output_tokens),
    }


NO_TOKENS = _amounts(0, 0)


def check_quotas(policy: Policy) -> None:
    """Refuses a quota that no request would ever be charged to."""
    for quota in policy.quotas or ():
        if quota.name != REQUESTS and quota.name not in NO_TOKENS:
            known = (REQUESTS, "tokens", "input_tokens", "output_tokens")
            raise unknown_name("quota", quota.name, known)


def check_estimates(policy: Policy, bodies: Iterable[bytes | None], divided: bool) -> None:
    """Refuses quotas that would not hold for these requests.

    That is one which none of them takes from, since all could start at once. If the quotas are
    `divided` between shards, it is also a share that one request exceeds, as each shard's might.
    """
    quotas = {it.name: it for it in policy.quotas or () if it.name != REQUESTS}
    uncharged, estimates = set(quotas), None
    for estimates in map(estimate, bodies if quotas else ()):
        uncharged = {name for name in uncharged if not estimates[name]}
        if not (uncharged or divided):
            return
        for name, quota in quotas.items():
            if divided and estimates[name] > quota.amount:
                raise InputError(
                    f"a request takes {estimates[name]:g} {name}, and a shard's share of the quota "
                    f"is only {quota.text}: {USE_A_STORE}"
                )
    if uncharged and estimates is not None:
        name = min(uncharged)
        lacking = "max_tokens" if name.startswith("output") else "a body"
        raise InputError(
            f"no request has {lacking}, so the quota {name!r} would not hold any back: "
            f"give each request {lacking}, or drop the quota"
        )


def counts_tokens(policy: Policy) -> bool:
    return any(quota.name != REQUESTS for quota in policy.quotas or ())


def estimate(body: bytes | None) -> Amounts:
    """A token for every four bytes of the body, and the most output that it allows."""
    if body is None:
        return NO_TOKENS
    fields = json.loads(body)
    output = max(_numbers(fields, _OUTPUT_LIMITS), default=0) * max([1, *_numbers(fields, ("n",))])
    return _amounts(ceil(len(body) / _CHARACTERS_PER_TOKEN), output)


def used(answer: object) -> Amounts:
    """The tokens that an answer's `usage` reports. What it leaves out keeps its estimate."""
    usage = isinstance(answer, dict) and (answer.get("usage") or answer.get("usageMetadata"))
    inputs, outputs = _numbers(usage, _INPUT), _numbers(usage, _OUTPUT)
    amounts = _amounts(sum(inputs), sum(outputs)) if inputs or outputs else {}
    if totals := _numbers(usage, _TOTAL):
        amounts["tokens"] = totals[0]
    return amounts


def _numbers(fields: Any, names: tuple[str, ...]) -> list[float]:
    values = map(fields.get, names) if isinstance(fields, dict) else ()
    return [it for it in values if isinstance(it, int | float) and 0 <= it < _MOST_TOKENS]
