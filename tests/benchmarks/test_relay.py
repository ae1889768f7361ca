import time
from urllib.request import ProxyHandler, build_opener

from benchmarks.relay import ROUND_TRIP, relay
from letup.simulation.servers.network import JITTER
from tests.rig.nginx import nginx


def test_a_file_in_many_parts_arrives_whole_after_a_handshake_and_a_round_trip():
    with nginx(files=1, size=2_000_000) as site, relay(site.url) as url:
        began = time.monotonic()
        with build_opener(ProxyHandler({})).open(f"{url}/open/0.jpg") as response:
            assert time.monotonic() - began > (2 - JITTER) * ROUND_TRIP
            assert response.read() == site.content(0)
