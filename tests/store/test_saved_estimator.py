"""An estimator that a store saves and loads is the same estimator, in whatever state it is."""

from dataclasses import replace

import pytest

from letup.core.adaptive.learned import LearnedLimit
from letup.core.verdict import Bucket, Success
from letup.store.saved_estimator import load_estimator, save_estimator
from tests.rig.services.quick import Batch
from tests.rig.services.server import BULK, Server
from tests.rig.services.service import KINDS, Service

SMALL = Service("bucket", calls=150, amount=30, period=10, burst=5, slots=4)
RECORD = LearnedLimit("window", 30, 10, slots=4, spent=30, when=-1)


def assert_same_when_loaded(adaptive):
    """Compares the `repr`, since a named tuple is equal to a plain one."""
    saved = adaptive.estimator, adaptive.announcer
    loaded = load_estimator(BULK, save_estimator(*saved))
    assert repr(loaded) == repr(saved)


def check_throughout(server, record=None):
    batch = Batch(server)
    adaptive = batch.clients[0].limits.adaptive
    if record:
        adaptive.estimator.recall(record)
        adaptive.params = adaptive.estimator.params()
    assert_same_when_loaded(adaptive)
    for tenths in range(0, 600, 3):
        before = len(batch.attempts)
        if len(batch.run(until=tenths / 10).attempts) > before:
            assert_same_when_loaded(adaptive)
    assert batch.done > 60


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_limit_with_random_failures(kind):
    check_throughout(Server(replace(SMALL, kind=kind, failures=0.05)))


def test_a_record_that_was_recalled():
    check_throughout(Server(replace(SMALL, kind="sliding window")), RECORD)


def test_limits_in_the_headers():
    server = Server(SMALL)
    stated = Success(50, 10.0, (Bucket("tokens", 1000, 400, 6.0),))
    server.respond = lambda now: (now + 0.1, stated)
    check_throughout(server)
