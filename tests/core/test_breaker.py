from math import inf

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from letup import Policy
from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import Permit, Rejected
from letup.core.retry.state import StopReason
from letup.core.verdict import SUCCESS, THROTTLED, TRANSIENT

VERDICTS = {"+": SUCCESS, "-": TRANSIENT, "t": THROTTLED, "?": None}


def after(outcomes, **breaker):
    admission = AdmissionController(Policy(breaker={"failures": 3, **breaker}))
    feed(admission, outcomes, 0)
    return admission


def feed(admission, outcomes, now):
    for outcome in outcomes:
        admission.release(admission.try_acquire(now), VERDICTS[outcome], now)
    return admission.breaker.state


def test_only_failures_in_a_row_open_it():
    assert after("--+--+--").breaker.state == "closed"
    assert after("-t-?").breaker.state == "closed"
    assert after("-t-?-").try_acquire(10) == Rejected(20)


def test_after_closing_the_count_starts_again():
    admission = after("---")
    assert [feed(admission, outcomes, 30) for outcomes in ("+", "--", "-")] == ["closed"] * 2 + [
        "open"
    ]


def test_a_share_opens_it_once_there_are_enough_calls():
    share = {"failure_rate": 0.5, "min_calls": 6}
    assert after("-----", **share).breaker.state == "closed"
    assert after("++++--", **share).breaker.state == "closed"
    assert after("+++---", **share).try_acquire(10) == Rejected(20)
    assert after("---+++", **share).try_acquire(10) == Rejected(20)


def test_a_share_is_of_the_window_alone_and_one_failed_probe_reopens():
    admission = after("---", failure_rate=0.5, min_calls=4, window=10)
    assert [feed(admission, outcomes, 10) for outcomes in ("+++-", "--")] == ["closed", "open"]
    assert feed(admission, "-", 40) == "open"
    assert admission.try_acquire(41) == Rejected(29)


def test_a_retry_is_ruled_out_only_if_the_breaker_would_still_reject_it():
    assert [after("---").allow_retry(10, wait) for wait in (19, 20)] == [
        StopReason.BREAKER,
        None,
    ]
    assert after("---", wait=True).allow_retry(10, 1) is None


def test_with_wait_a_caller_gets_the_time_to_try_again():
    admission = after("---", wait=True)
    assert (admission.try_acquire(10), admission.ready_at(10)) == (30, 30)


def test_a_replaced_probe_that_ends_does_not_let_a_third_in():
    admission = after("---")
    hung = admission.try_acquire(30)
    assert isinstance(admission.try_acquire(60), Permit)
    admission.release(hung, None, 61)
    assert admission.try_acquire(61) == Rejected(29)


def test_a_breaker_is_worth_remembering_until_a_cooldown_after_it_could_be_tried():
    assert [after("---").idle(now) for now in (59, 60)] == [False, True]
    assert [after("-", failure_rate=0.5).idle(now) for now in (29, 30)] == [False, True]


def test_one_probe_follows_the_cooldown_and_each_change_of_state_is_reported():
    changes = []
    admission = AdmissionController(Policy(breaker={"failures": 1}), changes.append)
    feed(admission, "+-", 0)
    probe = admission.try_acquire(30)
    assert admission.try_acquire(35) == Rejected(25)
    admission.release(probe, TRANSIENT, 40)
    assert admission.try_acquire(69.5) == Rejected(0.5)
    feed(admission, "++", 70)
    assert changes == ["open", "half-open", "open", "half-open", "closed"]


@pytest.mark.parametrize("verdict", [THROTTLED, None])
def test_a_probe_that_proves_nothing_lets_another_start_at_once(verdict):
    admission = after("---")
    admission.release(admission.try_acquire(30), verdict, 31)
    assert admission.breaker.state == "half-open"
    assert feed(admission, "+", 31) == "closed"


def test_a_probe_that_hung_and_was_replaced_can_still_close_it():
    admission = after("---")
    hung, _ = admission.try_acquire(30), admission.try_acquire(60)
    admission.release(hung, SUCCESS, 61)
    assert admission.breaker.state == "closed"


@pytest.mark.parametrize("verdict", [SUCCESS, TRANSIENT])
def test_an_attempt_from_before_it_opened_does_not_count_as_the_probe(verdict):
    admission = after("")
    late = admission.try_acquire(0)
    feed(admission, "---", 0)
    admission.try_acquire(30)
    admission.release(late, verdict, 31)
    assert (admission.breaker.state, admission.try_acquire(31)) == ("half-open", Rejected(29))


def test_a_replaced_probe_that_fails_after_it_has_closed_does_not_open_it_again():
    admission = after("-", failures=1)
    hung = admission.try_acquire(30)
    feed(admission, "+", 60)
    admission.release(hung, TRANSIENT, 61)
    assert admission.breaker.state == "closed"


def test_a_failure_that_our_own_load_caused_does_not_count():
    admission = after("--")
    permit = admission.try_acquire(0)
    permit.overload = True
    admission.release(permit, TRANSIENT, 0)
    assert admission.breaker.state == "closed"


def test_it_can_be_opened_by_hand_for_a_time_or_until_it_is_closed():
    admission = after("")
    admission.breaker.override("open", 100)
    assert (admission.breaker.state, admission.try_acquire(10)) == ("open", Rejected(90))
    admission.breaker.override("open")
    assert admission.try_acquire(1000) == Rejected(inf)
    admission.breaker.override("close")
    assert feed(admission, "-", 1000) == "closed"


def test_closing_a_closed_breaker_starts_the_count_again_and_reports_no_change():
    changes = []
    admission = AdmissionController(Policy(breaker={"failures": 3}), changes.append)
    feed(admission, "--", 0)
    admission.breaker.override("close")
    feed(admission, "--", 0)
    assert changes == []
    assert feed(admission, "-", 0) == "open"


@pytest.mark.parametrize(("action", "state"), [("close", "open"), ("reset", "closed")])
def test_only_a_reset_forgets_the_failures_of_the_window(action, state):
    admission = after("---", failure_rate=0.5, min_calls=4)
    admission.breaker.override(action)
    assert feed(admission, "-", 0) == state


@pytest.mark.parametrize(("action", "state"), [("close", "open"), ("reset", "closed")])
def test_only_a_reset_ignores_the_attempts_in_flight(action, state):
    admission = after("-+", failures=2)
    permits = [admission.try_acquire(0) for _ in range(2)]
    admission.breaker.override(action)
    for permit in permits:
        admission.release(permit, TRANSIENT, 0)
    assert admission.breaker.state == state


def test_a_second_reset_ignores_the_attempts_since_the_first():
    admission = after("", failures=1)
    admission.breaker.override("reset")
    permit = admission.try_acquire(0)
    admission.breaker.override("reset")
    admission.release(permit, TRANSIENT, 0)
    assert admission.breaker.state == "closed"


def test_a_late_failure_does_not_shorten_an_opening_by_hand_that_followed_a_reset():
    admission = after("", failures=1)
    permit = admission.try_acquire(0)
    admission.breaker.override("reset")
    admission.breaker.override("open", 100)
    admission.release(permit, TRANSIENT, 0)
    assert admission.try_acquire(0) == Rejected(100)


class AnyOrder(RuleBasedStateMachine):
    """Attempts end in any order, against a plain restatement of the breaker."""

    def __init__(self):
        super().__init__()
        self.reported = []
        self.admission = AdmissionController(
            Policy(breaker={"failures": 2, "cooldown": 10}), self.reported.append
        )
        self.now, self.running = 0, []
        self.changes, self.blocked_until, self.streak, self.probe = ["closed"], -inf, 0, None

    def become(self, state, blocked_until):
        self.changes.append(state)
        self.blocked_until, self.streak = blocked_until, 0

    @rule(seconds=st.sampled_from([1, 9, 10]))
    def wait(self, seconds):
        self.now += seconds

    @rule()
    def acquire(self):
        answer = self.admission.try_acquire(self.now)
        if self.now < self.blocked_until:
            assert answer == Rejected(self.blocked_until - self.now)
            return
        if self.changes[-1] == "open":
            self.changes.append("half-open")
        if self.changes[-1] == "half-open":
            self.blocked_until, self.probe = self.now + 10, answer
        self.running.append((answer, len(self.changes)))

    @precondition(lambda self: self.running)
    @rule(pick=st.integers(0, 9), outcome=st.sampled_from("+---t?"))
    def release(self, pick, outcome):
        permit, began_after = self.running.pop(pick % len(self.running))
        self.admission.release(permit, VERDICTS[outcome], self.now)
        if began_after != len(self.changes):
            return
        on_probe = self.changes[-1] == "half-open"
        self.streak = {"+": 0, "-": self.streak + 1}.get(outcome, self.streak)
        if outcome == "-" and (on_probe or self.streak == 2):
            self.become("open", self.now + 10)
        elif outcome == "+" and on_probe:
            self.become("closed", -inf)
        elif permit is self.probe:
            self.blocked_until = -inf

    @invariant()
    def each_change_is_reported_once(self):
        assert self.reported == self.changes[1:]


TestAnyOrder = pytest.mark.slow(AnyOrder.TestCase)
