"""Learns a service's limits from the outcomes of attempts. `core.limits` or a store enforces them.

`LimitEstimator` reads samples and outputs `LimitParams`, the strictest of what these parts allow:

    guarantees/   hold whatever the models believe
    models/       one for each kind of limiter, and two for failures that are no limit
    refusals.py   stops at a refusal, probes, and gives the `Lockout` to the model that explains it

A refusal is known after one round trip, and a success perhaps much later. So an attempt counts as
admitted from its start until it is refused. All state is dataclasses of plain values, so that a
fleet can keep one estimator in a store. `python -m benchmarks.adaptive --tune` judges a change.
"""
