"""Learns a service's limits from the outcomes of attempts. `core.limits` or Redis enforces them.

`LimitEstimator` reads samples and outputs `LimitParams`. It has one small model for each kind of
limiter, and one for failures that are no limit at all:

    rate               a token bucket: refusals depend on how fast attempts start
    concurrency        a connection limit: refusals depend on how many are in flight
    window             a quota per period: everything is refused until the period ends
    queueing           a server that refuses nothing, and answers ever more slowly
    advertised_quota   a quota that the response headers state
    advertised_bucket  a token bucket that the response headers state
    background         failures that do not depend on load

A refusal is known after one round trip, and a success perhaps much later. So the models count an
attempt as admitted from its start until it fails. All state is dataclasses of plain values, so that
a fleet can keep one estimator in Redis.
"""
