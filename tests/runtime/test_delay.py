import pytest

import letup
from letup import Policy, delay
from letup.testing import virtual_time


@pytest.mark.parametrize("jitter", ["none", "full", "equal", "decorrelated"])
@pytest.mark.parametrize("retry", [1025, 10**9, 10**300])
def test_a_far_retry_stays_under_the_cap(clock, jitter, retry):
    assert 0 < delay(Policy(cap=60, jitter=jitter), retry) <= 60
    assert delay(Policy(initial=0, jitter=jitter), retry) == 0


@pytest.mark.parametrize(("jitter", "least"), [("full", 0), ("equal", 30)])
def test_draws_at_the_cap_are_spread_out_below_it(clock, jitter, least):
    draws = {delay(Policy(cap=60, jitter=jitter), 50) for _ in range(1000)}
    assert len(draws) == 1000
    assert least <= min(draws) < least + 1
    assert 59 < max(draws) <= 60


def test_decorrelated_jitter_builds_on_the_previous_wait(clock):
    policy = Policy(initial=1, cap=None, jitter="decorrelated")
    assert 29 < max(delay(policy, 2, previous=10) for _ in range(1000)) <= 30


def test_the_servers_wait_wins_when_it_is_longer():
    policy = Policy(initial=1, jitter="none")
    assert [delay(policy, 2, after=after) for after in (1, "1m")] == [2, 60]


@pytest.mark.parametrize("retry", [0, -1, 1.5])
def test_retries_are_counted_from_one(retry):
    with pytest.raises(letup.PolicyError, match="retry is"):
        delay(Policy(), retry)


def test_jitter_on_retry_after_only_lengthens_it_and_the_longer_wait_still_wins():
    policy = letup.Policy(initial=1, cap=60, jitter="none", retry_after_jitter=0.5)
    with virtual_time():
        waits = [letup.delay(policy, 1, after=10) for _ in range(200)]
        assert letup.delay(policy, 6, after=10) == 32
    assert 10 <= min(waits) < 10.5 < 14.5 < max(waits) < 15
