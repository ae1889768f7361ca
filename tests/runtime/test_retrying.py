import asyncio
import dataclasses
import pickle

import pytest

import letup
from letup import Guard, Throttled, Transient
from letup.testing import virtual_time
from tests.runtime.modes import FUNCTIONS, Script, in_loop

STEADY = {"initial": 1, "cap": 60, "jitter": "none"}
SHAPES = [{}, {"concurrency": 2}, {"timeout": 60}, {"deadline": 60, "budget": True}]
"""Each takes another path through a first attempt in real time."""


def test_a_failure_is_retried_after_growing_waits(run, clock):
    fn = Script(OSError, OSError, OSError, "done", clock=clock)
    assert run(Guard(on=OSError, **STEADY), fn) == "done"
    assert clock.waits == [1, 2, 4]
    assert fn.times == [0, 1, 3, 7]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_in_real_time_every_path_counts_alike(run, shape):
    guard = Guard(on=OSError, initial=0, retries=2, **shape)
    assert run(guard, Script("at once")) == "at once"
    assert run(guard, Script(OSError, "later")) == "later"
    with pytest.raises(OSError, match="gave up after 3 attempts"):
        run(guard, Script(OSError))
    with pytest.raises(KeyError):
        run(guard, Script(KeyError))
    stats = guard.stats()
    assert (stats.calls, stats.attempts, stats.retries, stats.failures) == (4, 7, 3, 4)
    assert (stats.gave_up, stats.in_flight, stats.waiting) == (1, 0, 0)
    assert letup.remaining() is None


def test_the_last_error_is_raised_itself_with_a_note(run, clock):
    last = OSError("last")
    with pytest.raises(OSError, match="last") as caught:
        run(Guard(on=OSError, retries=1, name="disk", **STEADY), Script(OSError, last))
    assert caught.value is last
    assert last.__notes__ == [
        "letup: disk: gave up after 2 attempts in 1 s (OSError): no retries left"
    ]
    assert last.__context__ is None


def test_an_error_that_on_does_not_match_is_final(run, clock):
    fn = Script(KeyError("mine"))
    with pytest.raises(KeyError) as caught:
        run(Guard(on=OSError), fn)
    assert fn.calls == 1
    assert not hasattr(caught.value, "__notes__")


def test_an_error_that_takes_no_note_is_still_raised(clock):
    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        pass

    with pytest.raises(Frozen):
        Guard(on=Frozen).call(Script(Frozen))


@pytest.mark.parametrize(
    "on", [(KeyError, OSError), [OSError], KeyError | OSError, lambda e: isinstance(e, OSError)]
)
def test_on_takes_types_in_any_form_or_a_function(on, clock):
    assert Guard(on=on).call(Script(OSError, "done")) == "done"


@pytest.mark.parametrize("on", [None, "OSError", OSError("x"), (OSError, 5), int, asyncio.sleep])
def test_an_unusable_on_is_a_type_error_when_the_guard_is_made(on):
    with pytest.raises(TypeError, match="on="):
        Guard(on=on)


@pytest.mark.parametrize(("after", "waits"), [(0.5, [1]), (7, [7]), ("1m", [60]), ("soon", [1])])
def test_the_longer_of_our_wait_and_the_servers_wins(run, clock, after, waits):
    run(Guard(on=lambda _: Throttled(after=after), **STEADY), Script(OSError, "done"))
    assert clock.waits == waits


def test_a_server_that_asks_for_too_long_ends_the_call_and_pauses_nobody(run, clock):
    guard = Guard(on=lambda _: Throttled(after=301), adaptive=True)
    with pytest.raises(OSError, match="max_retry_after"):
        run(guard, Script(OSError))
    assert (clock.now, guard.stats().paused) == (0, 0)


def test_a_failure_that_is_not_safe_to_repeat_counts_but_is_final(run, clock):
    guard = Guard(on=lambda _: Transient(repeat=False), breaker={"failures": 1})
    with pytest.raises(OSError, match="not safe to repeat"):
        run(guard, Script(OSError))
    assert (guard.stats().attempts, guard.stats().breaker) == (1, "open")


@pytest.mark.parametrize("run", FUNCTIONS)
def test_a_rejected_result_is_retried_and_handed_over_in_gave_up(run, clock):
    guard = Guard(on=(), on_result=lambda state: state != "ready", retries=2)
    assert run(guard, Script("queued", "ready")) == "ready"
    with pytest.raises(letup.GaveUp) as caught:
        run(guard, Script("queued", "running"))
    assert (caught.value.value, caught.value.attempts) == ("running", 3)


def test_a_judge_that_raises_gives_the_slot_back(run, clock):
    guard = Guard(on=lambda error: error.status == 503, concurrency=1)
    with pytest.raises(AttributeError, match="status"):
        run(guard, Script(OSError))
    assert run(guard, Script("next")) == "next"


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_an_interrupt_is_never_retried_or_counted(kind, shape):
    guard, fn = Guard(on=BaseException, **shape), Script(kind)
    with pytest.raises(kind):
        guard.call(fn)
    assert (fn.calls, guard.stats().failures, guard.stats().in_flight) == (1, 0, 0)


def test_a_call_without_a_count_goes_on_past_where_powers_overflow(clock):
    fn = Script(*[OSError] * 1100, "done")
    assert Guard(on=OSError, retries=None, cap=60).call(fn) == "done"
    assert len(clock.waits) == 1100
    assert max(clock.waits) <= 60


@in_loop
async def test_tasks_that_share_a_guard_each_count_their_own_attempts(clock):
    guard = Guard(on=OSError)

    async def numbers():
        seen = []
        async for attempt in guard.attempts():
            async with attempt:
                seen.append(attempt.number)
                await clock.asleep(1)
                if len(seen) < 3:
                    raise OSError
        return seen

    assert await asyncio.gather(*(numbers() for _ in range(100))) == [[1, 2, 3]] * 100


def test_one_seed_gives_the_same_waits_and_another_does_not():
    def waits(seed):
        with virtual_time(seed) as clock:
            Guard(on=OSError).call(Script(OSError, OSError, "done"))
        return clock.waits

    assert waits(1) == waits(1) != waits(2)


def test_settings_override_the_policy():
    guard = Guard(letup.Policy.preset("interactive"), on=OSError, retries=9)
    assert (guard.policy.retries, guard.policy.deadline) == (9, 10)
    with pytest.raises(letup.PolicyError, match="did you mean 'retries'"):
        Guard(on=OSError, retrys=9)
    with pytest.raises(TypeError, match="give a Policy"):
        Guard("interactive", on=OSError)


@pytest.mark.parametrize(
    "error",
    [
        letup.GaveUp("message", 3, "value"),
        letup.CircuitOpen("message", 0, 2.5),
        letup.DeadlineExceeded("message", 2),
        letup.AttemptTimeout("message", 2),
    ],
    ids=repr,
)
def test_letups_errors_cross_to_another_process_whole(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), "message", vars(error))
