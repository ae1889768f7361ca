import json
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from letup import Fatal, Guard, Policy, Throttled, Transient, decide
from letup.testing import virtual_time

policies = st.builds(
    Policy,
    initial=st.sampled_from([0.5, 60]),
    cap=st.sampled_from([None, 100]),
    retries=st.integers(0, 8),
    jitter=st.sampled_from(["none", "full", "equal", "decorrelated"]),
    deadline=st.sampled_from([None, 7.7, 333.3]),
    retry_after_jitter=st.sampled_from([0, 0.5]),
)
verdicts = st.sampled_from(
    [True, Transient, Throttled(after=20)] * 5
    + [Throttled(after=999), Transient(repeat=False), Fatal(), False]
)


@given(policies, st.lists(verdicts, min_size=9, max_size=9), st.integers(0, 99))
def test_it_decides_as_a_guard_does_with_its_state_kept_as_json(policy, verdicts, seed):
    def fail():
        raise OSError(next(attempts))

    attempts, events = count(), []
    guard = Guard(policy, on=lambda error: verdicts[error.args[0]], on_event=events.append)
    with virtual_time(seed) as guarded, pytest.raises(OSError, match=r"\d"):
        guard.call(fail)
    reason = (events and events[-1].reason) or "the error is not temporary"

    waits, stored = [], "null"
    with virtual_time(seed) as clock:
        while not (decision := decide(policy, json.loads(stored), verdicts[len(waits)])).stop:
            waits.append(decision.wait)
            stored = json.dumps(decision.state, allow_nan=False)
            clock.advance(decision.wait)
    assert (waits, decision.stop) == (guarded.waits, reason)


def test_a_state_of_format_1_goes_on():
    stored = """{"version": 1, "began": 1798000000.5, "attempts": 3, "retries": 3,
                 "free_retries": 0, "previous": 4.0}"""
    policy = Policy(initial=1, retries=4, jitter="none")
    decision = decide(policy, json.loads(stored), True)
    assert decision.wait == 8
    assert decide(policy, decision.state, True).stop == "no retries left"


@pytest.mark.parametrize(
    ("state", "verdict", "message"),
    [
        (3, True, "state is 3"),
        ({}, True, "last decision's state"),
        ({"version": 1, "retries": "2"}, True, "last decision's state"),
        ({"version": 2}, True, "newer letup"),
        (None, OSError(), "verdict is a OSError"),
    ],
)
def test_a_wrong_argument_is_named(state, verdict, message):
    with pytest.raises((TypeError, ValueError), match=message):
        decide(Policy(), state, verdict)
