"""One payment API in each framework, for real servers to load.

The environment names the store, the middleware's options, and the file in which each run of the
handler appends a line. A request's JSON may ask the handler to wait for a file to exist.
"""

import json
import os
import time
from pathlib import Path

STORE = os.environ["PAYMENTS_STORE"]
OPTIONS = json.loads(os.environ["PAYMENTS_OPTIONS"])


def charge(order, attempt):
    line = {"order": order["order"], "attempt": attempt, "worker": os.getpid()}
    with Path(os.environ["PAYMENTS_CHARGES"]).open("a") as charges:
        charges.write(json.dumps(line) + "\n")
    give_up = time.monotonic() + 60
    while attempt == 1 and not Path(order.get("wait_for", ".")).exists():
        assert time.monotonic() < give_up
        time.sleep(0.01)
    if order.get("raise"):
        raise RuntimeError("the handler fails after its effect")
    return line
