import json
from math import inf, nan

import pytest

from letup import Policy
from letup.core.call import Call
from letup.core.limits.limit import RETRY
from letup.core.retry.state import StopReason
from letup.core.saved_call import restore, save
from letup.core.verdict import TRANSIENT
from letup.errors import InputError

POLICY = Policy(initial=1, retries=2, jitter="none")
SAVED = {"version": 1, "began": 5, "attempts": 3, "retries": 2, "free_retries": 1, "previous": 4}


def restored(policy, saved, epoch=0):
    restore(call := Call(policy, 5), saved, epoch)
    return call


def fail(call, free_retry=False):
    call.admitted(call.began)
    call.released(TRANSIENT, free_retry, call.began, lambda: 0.5)


def test_a_call_is_saved_as_its_start_its_counts_and_its_last_wait():
    call = Call(POLICY, 5)
    for free_retry in (False, True, False):
        fail(call, free_retry)
    assert json.loads(json.dumps(save(call))) == SAVED


def test_a_call_can_be_saved_before_its_first_attempt():
    saved = save(Call(POLICY, 0))
    assert (saved["attempts"], saved["previous"]) == (0, 0)
    call = restored(POLICY, saved)
    fail(call)
    assert call.wait == 1


def test_a_restored_call_is_a_retry_and_saves_as_it_was():
    call = restored(POLICY, SAVED)
    assert (call.demand, save(call)) == (RETRY, SAVED)


@pytest.mark.parametrize(("retries", "stop"), [(2, StopReason.RETRIES), (3, None)])
def test_the_saved_retries_count_against_the_policy_in_force(retries, stop):
    call = restored(POLICY.replace(retries=retries), SAVED)
    fail(call)
    assert call.stop == stop


def test_the_deadline_holds_in_a_process_with_another_clock():
    saved = save(Call(POLICY, 5), epoch=1000)
    call = restored(POLICY.replace(deadline=60), saved, epoch=1020)
    assert (saved["began"], call.deadline) == (1005, 45)


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(InputError, match=r"saved by a newer letup \(format 2\): upgrade"):
        restored(POLICY, {"version": 2})


@pytest.mark.parametrize(
    "changes",
    [{"version": 0}, {"version": "2"}, {"attempts": -1}, {"began": inf}, {"previous": nan}],
)
def test_a_state_with_a_bad_field_is_an_error(changes):
    with pytest.raises(InputError, match="give None, or the last decision's state"):
        restored(POLICY, SAVED | changes)


@pytest.mark.parametrize("saved", ["text", {}, {"version": 1}])
def test_anything_but_a_state_is_an_error_that_shows_it(saved):
    with pytest.raises(InputError) as raised:
        restored(POLICY, saved)
    assert str(raised.value).startswith(f"state is {saved!r}: ")
