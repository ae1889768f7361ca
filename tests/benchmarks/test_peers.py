"""The benchmarks' peers behave as the programs that they stand for."""

import random

import pytest

from benchmarks.adaptive import by_botocore, by_script
from benchmarks.fetch_scripts import with_tenacity
from tests.rig.services.guarded import RefusedError, run_through
from tests.rig.services.service import Service


@pytest.fixture(autouse=True)
def seeded_jitter():
    state = random.getstate()
    random.seed(0)
    yield
    random.setstate(state)


def test_the_script_in_the_quick_loop_does_what_tenacity_does():
    service = Service("bucket", calls=60, amount=1, burst=3, retry_after="true")
    real = run_through(
        service, 0, lambda send, clock: with_tenacity(send, RefusedError, clock.asleep)
    )
    quick = by_script(service, 0)
    assert 0 < real.lost < service.calls
    assert (quick.lost, quick.refusals) == (real.lost, real.refusals)
    assert quick.seconds == pytest.approx(real.seconds)


@pytest.mark.parametrize("status", [429, 503])
def test_botocore_keeps_near_the_rate_of_a_bucket(status):
    score = by_botocore(Service("bucket", calls=600, amount=10, status=status), 0)
    assert not score.lost
    assert score.time < 1.5
    assert score.refused < 0.3
