import gc
import os
import signal

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Every server in these tests is on loopback, whatever proxy the machine is set to use.
for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[variable]

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def impatient(monkeypatch):
    """Shortens the real time for which a deadlock lasts before it is an error, and gives it."""
    monkeypatch.setattr("letup.runtime.deadlocks.watch.PATIENCE", 0.05)
    monkeypatch.setattr("letup.runtime.deadlocks.watch._MOST_LOAD", 1)
    monkeypatch.setattr("letup.runtime.deadlocks.watch._FIRST_LOOK", 0.005)
    monkeypatch.setattr("letup.runtime.deadlocks.watch._LATEST_LOOK", 0.01)
    return 0.05


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Hides the imported SDKs from the garbage collector, which would pause tests to walk them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()
