"""A server that holds each request beyond a few in flight for a long time, and refuses none."""

import threading
import time
from contextlib import contextmanager

from tests.rig.scripted import reply, scripted


@contextmanager
def holding(slots=8, hold=40.0, latency=0.1):
    """A held request counts as in flight until its time is over, even if its client has left."""
    in_flight, lock = [0], threading.Lock()

    def step(handler):
        with lock:
            in_flight[0] += 1
            held = in_flight[0] > slots
        if held:
            handler.server.stopping.wait(hold)
        else:
            time.sleep(latency)
        with lock:
            in_flight[0] -= 1
        reply(200, body=handler.path.encode())(handler)

    with scripted(step) as server:
        yield server
