from functools import partial

import pytest

from tests.idempotency.services import Service
from tests.rig.redis import redis_server


@pytest.fixture(scope="package")
def shared_redis():
    with redis_server("--appendonly", "yes") as server:
        yield server


@pytest.fixture
def redis(shared_redis):
    shared_redis.client.flushall()
    return shared_redis


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    return (
        tmp_path / "keys.db" if request.param == "sqlite" else request.getfixturevalue("redis").url
    )


@pytest.fixture(params=["asgi", "wsgi"])
def protocol(request):
    return request.param


@pytest.fixture
def service(protocol, tmp_path):
    """Makes a `Service` on SQLite, for the rules in which the store plays no part."""
    return partial(Service, protocol, tmp_path / "keys.db")
