from letup import Policy
from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import Demand
from letup.core.verdict import TRANSIENT


def after_one_attempt(**settings):
    admission = AdmissionController(Policy(**settings))
    return admission, admission.try_acquire(0)


def test_waiting_for_the_rate_is_pointless_if_it_ends_at_the_deadline_or_later():
    admission, _ = after_one_attempt(rate=0.5, burst=2)
    assert [
        admission.would_miss_deadline(0, deadline, Demand(cost=2)) for deadline in (2, 2.1)
    ] == [
        True,
        False,
    ]
    assert not admission.would_miss_deadline(0, 0.1)


def test_waiting_for_a_slot_is_pointless_only_at_the_deadline():
    admission, _ = after_one_attempt(concurrency=1)
    assert [admission.would_miss_deadline(now, 5) for now in (4.9, 5)] == [False, True]


def test_a_cooldown_is_pointless_but_a_probe_may_end_at_any_time():
    admission, permit = after_one_attempt(breaker={"failures": 1, "wait": True})
    admission.release(permit, TRANSIENT, 0)
    assert admission.would_miss_deadline(1, 5)
    admission.try_acquire(30)
    assert not admission.would_miss_deadline(31, 35)


def test_waiting_for_a_quota_is_pointless_only_if_no_attempt_could_still_refund_it():
    admission = AdmissionController(Policy(quotas={"tokens": "60/min"}))
    demand = Demand(amounts={"tokens": 60})
    permit = admission.try_acquire(0, demand)
    assert not admission.would_miss_deadline(0, 5, demand)
    admission.release(permit, None, 0)
    assert admission.would_miss_deadline(0, 5, demand)
