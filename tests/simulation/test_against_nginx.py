"""Counts, which a busy machine does not move. The benchmark compares the times."""

import pytest

import letup
from benchmarks.simulation_against_nginx import by_guard, predict
from tests.rig.nginx import nginx


def test_the_model_admits_what_nginx_does():
    policy = letup.Policy(initial=0.05, retries=2, concurrency=16)
    with nginx(files=60, rate=1, burst=20) as site:
        succeeded, refused = by_guard(site.urls("rate"), policy), site.statuses()[429]
    _, *model = predict(policy, clients=60, capacity=1, bucket=21, latency=0.004, round_trip=0.001)
    assert model == [pytest.approx(succeeded, abs=4), pytest.approx(refused, abs=12)]
