import pytest

from letup import Policy
from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import Demand, Permit
from letup.core.verdict import SUCCESS


def with_quotas(**quotas):
    """By default, a bucket of 120 tokens that refills at 2 a second."""
    return AdmissionController(Policy(quotas={"tokens": "120/min", **quotas}))


def acquire(admission, now, **amounts):
    return admission.try_acquire(now, Demand(amounts=amounts))


def test_a_bucket_starts_full_and_refills_evenly_up_to_its_amount():
    admission = with_quotas()
    acquire(admission, 10, tokens=100)
    levels = [admission.quotas.levels(now)["tokens"] for now in (10, 20, 60, 99)]
    assert levels == [20, 40, 120, 120]


@pytest.mark.parametrize(("tokens", "ready_at"), [(20, 10), (21, 10.5), (50, 25)])
def test_an_attempt_waits_until_the_bucket_holds_its_estimate(tokens, ready_at):
    admission = with_quotas()
    acquire(admission, 10, tokens=100)
    assert admission.ready_at(10, Demand(amounts={"tokens": tokens})) == ready_at


def test_an_estimate_above_the_amount_waits_for_a_full_bucket_and_is_charged_whole():
    admission = with_quotas()
    acquire(admission, 0, tokens=20)
    assert acquire(admission, 0, tokens=200) == 10
    acquire(admission, 10, tokens=200)
    assert admission.quotas.levels(10) == {"tokens": -80}


def test_an_attempt_costs_one_request_and_nothing_else_unless_it_says_so():
    admission = with_quotas(requests="10/min")
    admission.try_acquire(0)
    assert admission.quotas.levels(0) == {"requests": 9, "tokens": 120}
    acquire(admission, 0, requests=3, tokens=20, images=1)
    assert admission.quotas.levels(0) == {"requests": 6, "tokens": 100}


@pytest.mark.parametrize(("tokens", "ready_at"), [(10, 30), (100, 50)])
def test_an_attempt_waits_for_the_slowest_quota(tokens, ready_at):
    admission = with_quotas(requests="2/min")
    for _ in range(2):
        acquire(admission, 0, tokens=60)
    assert acquire(admission, 0, tokens=tokens) == ready_at


@pytest.mark.parametrize(("real", "level"), [(30, 90), (150, -30)])
def test_the_real_cost_replaces_the_estimate_once(real, level):
    admission = with_quotas()
    permit = acquire(admission, 0, tokens=100)
    for _ in range(2):
        admission.adjust(permit, {"tokens": real, "images": 1}, 0)
        assert admission.quotas.levels(0) == {"tokens": level}


def test_a_refund_fills_the_bucket_no_further_than_its_amount():
    admission = with_quotas()
    admission.adjust(acquire(admission, 0, tokens=100), {"tokens": 0}, 40)
    assert isinstance(acquire(admission, 40, tokens=120), Permit)
    assert acquire(admission, 40, tokens=2) == 41


def test_a_permit_from_another_controller_changes_no_quota():
    admission = with_quotas()
    admission.adjust(acquire(with_quotas(), 0, tokens=10), {"tokens": 50}, 0)
    assert admission.quotas.levels(0) == {"tokens": 120}


def test_quotas_are_idle_once_every_bucket_is_full():
    admission = with_quotas(requests="60/min")
    admission.release(acquire(admission, 0, tokens=20), SUCCESS, 0)
    assert [admission.idle(now) for now in (9.5, 10)] == [False, True]
