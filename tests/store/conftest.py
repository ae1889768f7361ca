from itertools import count

import pytest

import letup
from letup.store import store
from letup.store.connection import connection
from letup.store.file import table
from letup.store.redis import clients
from tests.rig.redis import redis_server
from tests.store.kinds import alias_of, store_file

_copies = count()


@pytest.fixture(autouse=True)
def time_limit(monkeypatch):
    """Gives the store a minute to answer, so that a slow machine is not taken for an outage."""
    monkeypatch.setattr(connection, "TIMEOUT", 60)
    monkeypatch.setattr(clients, "_GIVE_UP_AFTER", 60)
    monkeypatch.setattr(table, "_GIVE_UP_AFTER", 60)


@pytest.fixture(autouse=True)
def no_store_reached():
    """Forgets which stores earlier tests reached, as a new server may get an old one's port."""
    for fleet in list(store._process.fleets.values()):
        fleet.size = 0


@pytest.fixture
def one_second(time_limit, monkeypatch):
    """Restores the real time limit, for a test of a store that does not answer."""
    monkeypatch.undo()


@pytest.fixture
def kind():
    """The kind of store. A test that is marked with `both_kinds` runs on a file too."""
    return "redis"


@pytest.fixture(scope="package")
def shared_redis():
    with redis_server() as server:
        yield server


@pytest.fixture
def server(kind, request):
    """A store that other tests may use too, and that must be left running."""
    return request.getfixturevalue("shared_redis" if kind == "redis" else "own_server")


@pytest.fixture
def own_server(kind, tmp_path_factory):
    with redis_server() if kind == "redis" else store_file(tmp_path_factory.mktemp("store")) as it:
        yield it


@pytest.fixture
def name():
    return f"api-{next(_copies)}"


@pytest.fixture
def member(server, name):
    """Makes guards of one name, each as apart from the others as if in a process of its own."""

    def make(at=server, **settings):
        settings = {"on": ConnectionError, "name": name, "on_store_error": "raise", **settings}
        return letup.Guard(store=alias_of(at, f"copy-{next(_copies)}"), **settings)

    return make
