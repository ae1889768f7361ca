import anyio
import pytest

from letup.testing import virtual_time
from tests.runtime.modes import MODES


@pytest.fixture
def clock():
    with virtual_time() as clock:
        yield clock


@pytest.fixture(params=MODES, ids=lambda mode: mode.__name__)
def run(request):
    """`run(guard, fn)` makes one guarded call of a plain `fn`, in each way that there is."""
    return request.param


@pytest.fixture(params=["asyncio", "trio"])
def arun(request):
    """`arun(main)` runs an async function on each library."""
    return lambda main: anyio.run(main, backend=request.param)
