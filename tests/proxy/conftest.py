import uuid

import pytest

from tests.proxy.calling import Caller
from tests.rig.proxy import proxy
from tests.rig.scripted import scripted


@pytest.fixture(scope="session")
def shared_proxy():
    """One proxy for many tests, since each takes a while to start."""
    with scripted(200) as upstream, proxy(upstream.url, "--max-body", "3MB") as running:
        yield upstream, running


@pytest.fixture
def serve(shared_proxy):
    """Gives the upstream a new script, and returns a caller with a limit of its own."""
    upstream, running = shared_proxy

    def serve(*steps):
        upstream.steps, upstream.seen = steps, []
        return Caller(running, upstream, f"Bearer {uuid.uuid4()}")

    return serve
