"""Whatever fails, before the work or after it, no way of calling has an effect twice.

LETUP_SEEDS=20 runs that many seeds in place of one.
"""

import os
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import mkdtemp

import pytest

from tests.idempotency.servers import wait_until
from tests.once import callers
from tests.once.service import AMBIGUOUS, LATE_ORDER, REFUSALS, TIME_LIMIT, Service
from tests.rig.gateways import GATEWAYS
from tests.rig.scripted import scripted

ORDERS = range(len(AMBIGUOUS) + len(REFUSALS) + 25)
CALLERS = callers.WITHOUT_KEYS | callers.WITH_KEYS

pytestmark = pytest.mark.parametrize("seed", range(int(os.environ.get("LETUP_SEEDS", "1"))))


@pytest.fixture(autouse=True)
def no_aws_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "missing"))
    monkeypatch.delenv("AWS_PROFILE", raising=False)


@contextmanager
def site(gateway=None):
    """Yields a function that starts a new service, and returns it with its URL."""
    services = []

    def start(seed, *, honours_keys):
        services.append(Service(seed, honours_keys=honours_keys))
        return services[-1], f"{url}/{len(services) - 1}"

    with scripted(lambda handler: services[int(handler.path.split("/")[1])](handler)) as server:
        address = server.url.removeprefix("http://")
        with gateway(address, TIME_LIMIT * 0.6) if gateway else nullcontext(server.url) as url:
            yield start


def check(service, answered, timed_out=()):
    """An order that timed out may not have been sent. Any other arrives, perhaps after its 504."""
    wait_until(lambda: set(ORDERS) <= {*service.tries, *timed_out})
    assert [order for order, count in service.effects.items() if count > 1] == []
    assert all(service.effects[order] for order in ORDERS if answered[order])
    assert any(answered[order] and service.tries[order] > 1 for order in ORDERS)


def check_caller(name, start, seed, folder, timed=()):
    """Only the `timed` orders have a short limit, so that a slow machine times no others out."""
    service, url = start(f"{name} {seed}", honours_keys=name in callers.WITH_KEYS)
    answered, others = {}, [order for order in ORDERS if order not in timed]
    for orders in filter(None, [callers.Orders(others, 60), callers.Orders(timed, 0.1)]):
        own = mkdtemp(dir=folder)
        answered.update(zip(orders, CALLERS[name](url, orders, Path(own)), strict=True))
    check(service, answered, timed)
    if name in ("jobs", "stripe-own-key"):
        assert {len(keys) for keys in service.keys.values()} == {1}
        assert service.tries[0] > 1  # its first response is lost


def check_send(batch, start, seed):
    service, url = start(f"send {seed}", honours_keys=False)
    batch.write(*({"name": f"order{order}"} for order in ORDERS))
    for flags in ((), ("--retry-failed",)):
        batch.send(url, "--initial", "1ms", "--timeout", TIME_LIMIT, "--no-adaptive", *flags)
    results = batch.results()
    assert [it["line"] - 1 for it in results] == list(ORDERS)
    timed_out = [order for order in ORDERS if "timed out" in str(results[order].get("error"))]
    check(service, ["body" in it for it in results], timed_out)
    for order, result in enumerate(results):
        if "body" in result:
            assert result["body"]["done"] == "yes"
        else:
            assert result.get("in_doubt") or not service.effects[order]


@pytest.mark.parametrize("name", CALLERS)
def test_a_caller(name, seed, tmp_path):
    with site() as start:
        check_caller(name, start, seed, tmp_path, timed=[LATE_ORDER])


def test_send(batch, seed):
    with site() as start:
        check_send(batch, start, seed)


@pytest.mark.parametrize("gateway", GATEWAYS)
def test_behind_a_real_gateway(gateway, batch, seed, tmp_path):
    with site(GATEWAYS[gateway]) as start:
        check_send(batch, start, seed)
        for name in ("adapter-requests", "hedge", "openai", "stripe", "map"):
            check_caller(name, start, seed, tmp_path)
