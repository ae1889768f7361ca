"""How much of a stated limit real processes use, and whether nginx refuses any of their calls.

nginx allows 100 a second with a bucket of 10, and each guard has `rate=100`. The use is measured
in nginx's log, from the first request to the last.
"""

import tempfile

from benchmarks.table import print_table
from tests.rig.fleets import WAYS, run_fleet
from tests.rig.nginx import nginx
from tests.rig.redis import redis_server

RATE = 100
CALLS = 500


def rows(way, stores):
    """One row for each store. `stores` has their URLs or paths by name, and None for no store."""
    with nginx(files=len(stores), size=100, rate=RATE, burst=10) as site:
        results = run_fleet(way, site, RATE, CALLS, list(stores.values()))
    for name, requests in zip(stores, results, strict=True):
        served = sum(it.status == 200 for it in requests)
        seconds = requests[-1].ended - requests[0].ended + 1 / RATE
        yield way, name, len(requests), len(requests) - served, f"{served / seconds / RATE:.1%}"


def stores_for(way, stores):
    """Copies of a guard need no store. Two scripts are no copies of each other."""
    return stores if way == "two scripts" else {"none": None, **stores}


if __name__ == "__main__":
    with redis_server() as server, tempfile.TemporaryDirectory() as folder:
        stores = {"a file": f"{folder}/limits.db", "Redis": server.url}
        header = ("processes", "store", "calls", "refused", "limit used")
        print_table(header, (row for way in WAYS for row in rows(way, stores_for(way, stores))))
