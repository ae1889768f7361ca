"""benchmarks/fleets.py measures how much of the limit these fleets use."""

import pytest

from tests.rig.fleets import WAYS, run_fleet
from tests.rig.nginx import nginx


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_nginx_refuses_nothing_to_copies_or_to_processes_with_a_store(server, tmp_path, way):
    """With a limit each, even two processes would have a quarter of these calls refused."""
    stores = [str(tmp_path / "limits.db"), server.url]
    if way != "two scripts":
        stores.append(None)
    with nginx(files=len(stores), size=100, rate=100, burst=6) as site:
        requests = run_fleet(way, site, rate=100, calls=40, stores=stores)
    assert [[it.status for it in own] for own in requests] == [[200] * 40] * len(stores)
