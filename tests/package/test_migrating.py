"""The waits that docs/migrating.md promises are those of the real tenacity."""

import pytest
import tenacity
from tenacity import wait_exponential, wait_fixed, wait_none

import letup


def fail():
    raise ConnectionError


@pytest.mark.parametrize(
    ("wait", "settings"),
    [
        (wait_exponential(multiplier=2, max=60), {"initial": 2, "cap": 60}),
        (wait_exponential(), {"initial": 1, "cap": None}),
        (wait_fixed(30), {"initial": 30, "cap": 30}),
        (wait_none(), {"initial": 0}),
        (
            wait_exponential(min=4, max=10),
            {"on": lambda error: letup.Transient(after=4), "initial": 1, "cap": 10},
        ),
    ],
)
def test_a_guard_waits_as_the_tenacity_call_that_it_replaces(wait, settings):
    waits = []
    theirs = tenacity.Retrying(waits.append, tenacity.stop_after_attempt(8), wait, reraise=True)
    with pytest.raises(ConnectionError):
        theirs(fail)
    ours = letup.Guard(**{"on": Exception, "retries": 7, "jitter": "none"} | settings)
    with letup.testing.virtual_time() as clock, pytest.raises(ConnectionError):
        ours.call(fail)
    assert clock.waits == waits
