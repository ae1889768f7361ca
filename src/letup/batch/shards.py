"""Divides a rate and quotas between shards that have no store to share them through."""

from letup.errors import PolicyError
from letup.policy import Policy
from letup.policy.quotas import REQUESTS, Quota
from letup.policy.units import PerPeriod, whole_amount_and_period

USE_A_STORE = "give the whole limit and fewer shards, or share it through --store"


def share_of_shard(policy: Policy, shard: int, shards: int) -> Policy:
    """The limits of one shard, counted from 1. Together the shards have those of `policy`.

    Raises:
        PolicyError: A limit has less than one request for each shard.
    """

    def share(quota: Quota) -> Quota:
        if quota.name != REQUESTS:
            return quota._replace(amount=quota.amount / shards)
        each, rest = divmod(int(quota.amount), shards)
        if not each:
            raise PolicyError(
                f"{shards} shards cannot divide a limit of {quota.text}: {USE_A_STORE}"
            )
        return quota._replace(amount=each + (shard <= rest))

    rate = None
    if policy.rate:
        rate = PerPeriod(*share(Quota(REQUESTS, *whole_amount_and_period(policy.rate)))[1:])
    quotas = tuple(map(share, policy.quotas or ()))
    return policy.replace(rate=rate, burst=max(policy.burst // shards, 1), quotas=quotas)
