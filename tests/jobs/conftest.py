import pytest

from letup.jobs import Queue


@pytest.fixture
def path(tmp_path):
    return tmp_path / "jobs.db"


@pytest.fixture
def queue(path):
    with Queue(path, fsync=False) as queue:
        yield queue
