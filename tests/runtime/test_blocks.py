import pytest

from letup import Guard, remaining
from tests.runtime.modes import in_loop

guard = Guard(on=OSError, initial=1, jitter="none", retries=2, concurrency=1)


def test_reset_restarts_the_count_and_the_backoff(clock):
    numbers = []

    def reconnect():
        for attempt in guard.attempts():
            with attempt:
                numbers.append(attempt.number)
                if len(numbers) == 3:
                    attempt.reset()
                raise OSError

    with pytest.raises(OSError, match="no retries left"):
        reconnect()
    assert numbers == [1, 2, 3, 2, 3]
    assert clock.waits == [1, 2, 1, 2]


def test_leaving_the_loop_early_gives_the_slot_back(clock):
    def first_number():
        for attempt in guard.attempts():
            with attempt:
                return attempt.number
        return None

    assert [first_number(), first_number()] == [1, 1]
    assert guard.stats().in_flight == 0


@in_loop
async def test_mixing_sync_and_async_is_a_type_error(clock):
    with pytest.raises(TypeError, match="async for"):
        async with next(iter(guard.attempts())):
            pass
    attempt = await anext(aiter(guard.attempts()))
    with pytest.raises(TypeError, match="async for"), attempt:
        pass
    assert guard.stats().attempts == 0


def test_a_loop_that_forgets_to_enter_its_attempt_gets_an_error(clock):
    with pytest.raises(RuntimeError, match="with attempt"):
        list(guard.attempts())


def test_an_attempt_is_entered_once(clock):
    attempt = next(iter(guard.attempts()))
    with attempt:
        pass
    with pytest.raises(RuntimeError, match="once"), attempt:
        pass


def test_the_timeout_starts_when_the_attempt_is_entered(clock):
    for attempt in Guard(on=OSError, timeout=5).attempts():
        clock.advance(60)
        with attempt:
            assert remaining() == 5
