from itertools import count

import pytest

import letup
from letup.store.connection import connection
from letup.store.redis import clients
from tests.rig.redis import redis_server

_copies = count()


@pytest.fixture(autouse=True)
def time_limit(monkeypatch):
    """Gives the store a minute to answer, so that a slow machine is not taken for an outage."""
    monkeypatch.setattr(connection, "TIMEOUT", 60)
    monkeypatch.setattr(clients, "_GIVE_UP_AFTER", 60)


@pytest.fixture
def one_second(time_limit, monkeypatch):
    """Restores the real time limit, for a test of a store that does not answer."""
    monkeypatch.undo()


@pytest.fixture(scope="package")
def server():
    """A server that other tests use too, and that must be left running."""
    with redis_server() as server:
        yield server


@pytest.fixture
def own_server():
    with redis_server() as server:
        yield server


@pytest.fixture
def name():
    return f"api-{next(_copies)}"


@pytest.fixture
def member(server, name):
    """Makes guards of one name, each as apart from the others as if in a process of its own."""

    def make(at=server, **settings):
        settings = {"on": ConnectionError, "name": name, "on_store_error": "raise", **settings}
        return letup.Guard(store=f"{at.url}?client_name=copy-{next(_copies)}", **settings)

    return make
