import functools
import logging
import subprocess
import sys
from types import SimpleNamespace

import pytest

from letup import Event, Guard
from tests.runtime.modes import Script


def test_retries_and_the_give_up_go_to_the_listener_and_the_log(run, clock, caplog):
    events, error = [], OSError()
    error.response = SimpleNamespace(status_code=503)
    guard = Guard(on=OSError, retries=1, jitter="none", name="api", on_event=events.append)
    with pytest.raises(OSError, match="gave up"):
        run(guard, Script(error))
    same = {"name": "api", "error": "OSError", "status": 503}
    assert events == [
        Event(kind="retry", attempts=1, wait=0.1, **same),
        Event(kind="give-up", attempts=2, elapsed=0.1, reason="no retries left", **same),
    ]
    assert [(r.name, r.levelname, r.letup) for r in caplog.records] == [
        ("letup", "WARNING", event) for event in events
    ]
    assert caplog.messages[0] == "api: attempt 1 failed (OSError, HTTP 503); retrying in 0.1 s"


def test_a_secret_reaches_no_event_log_record_or_note(clock, caplog):
    caplog.set_level(logging.DEBUG)
    events = []

    def login(password):
        raise OSError(f"https://example.com/?key={password}")

    def listener(event):
        events.append(event)
        raise RuntimeError

    with pytest.raises(OSError, match="gave up") as caught:
        Guard(on=OSError, retries=2, on_event=listener).call(functools.partial(login, "hunter2"))
    assert len(events) == 3
    reported = [events, caught.value.__notes__, caplog.text, [vars(r) for r in caplog.records]]
    assert "hunter2" not in repr(reported)


def test_a_broken_listener_breaks_no_call(run, clock, caplog):
    guard = Guard(on=OSError, breaker={"failures": 1, "wait": True}, on_event=lambda _: 1 / 0)
    assert run(guard, Script(OSError, "done")) == "done"
    assert "an event listener raised ZeroDivisionError" in caplog.text


def test_a_listener_may_use_its_guard(clock):
    seen = []
    guard = Guard(
        on=OSError,
        breaker={"failures": 1, "wait": True},
        on_event=lambda _: seen.append(guard.stats().breaker),
    )
    guard.call(Script(OSError, "done"))
    assert seen == ["open", "open", "half-open", "closed"]


def test_a_guard_without_a_name_goes_by_its_function(clock):
    events = []
    with pytest.raises(ValueError, match="gave up"):
        Guard(on=ValueError, retries=0, on_event=events.append).call(int, "x")
    assert events[0].name == "int"


@pytest.mark.skipif(sys.platform == "win32", reason="it lowers a POSIX limit")
def test_a_program_that_is_out_of_descriptors_is_still_retried():
    script = """if True:
        import letup, os, resource
        guard = letup.Guard(on=OSError, initial=0, retries=2, breaker=True)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        try:
            guard.call(os.pipe)
        except OSError as error:
            print(*error.__notes__)
    """
    assert b"gave up after 3 attempts" in subprocess.check_output([sys.executable, "-c", script])
