"""Runs a batch in a plain event loop, with the limits and the retries of a guard but no guard."""

from collections import deque
from heapq import heappop, heappush
from itertools import count
from math import inf
from random import Random

from letup.core.call import BACKOFF, DONE, Call
from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import Permit, Rejected
from tests.rig.services.scores import MOST_REFUSED, Score, stop_time
from tests.rig.services.server import BULK, Server, ideal_seconds

IN_HAND = 80
"""The calls that each client has begun and not ended, as in a map."""


class Client:
    def __init__(self, policy, recalled):
        self.limits, self.waiting, self.wake_at = AdmissionController(policy), deque(), inf
        if recalled:
            self.limits.adaptive.recall(recalled)


class Batch:
    """The calls of one service. `attempts` has each one's client, start, end and verdict."""

    def __init__(self, server, policy=BULK, in_hand=IN_HAND, seed=0, start=0.0, recalled=None):
        self.server, self.policy, self.draw = server, policy, Random(seed).random
        self.clients = [Client(policy, recalled) for _ in range(server.service.clients)]
        self.now, self.ended, self.done, self.attempts = start, start, 0, []
        self._left, self._events, self._order = server.service.calls, [], count()
        for _ in range(in_hand):
            for client in self.clients:
                self._begin_call(client)

    def run(self, until=inf):
        events, most_refusals = self._events, MOST_REFUSED * self.server.service.calls
        for client in self.clients:
            self._start_attempts(client)
        while events and events[0][0] <= until and len(self.server.refusals) < most_refusals:
            self.now, _, step, arguments = heappop(events)
            step(*arguments)
        return self

    def _at(self, time, step, *arguments):
        heappush(self._events, (time, next(self._order), step, arguments))

    def _begin_call(self, client):
        if self._left:
            self._left -= 1
            client.waiting.append(Call(self.policy, self.now))

    def _end_call(self, client):
        self.ended = self.now
        self._begin_call(client)

    def _start_attempts(self, client):
        while client.waiting:
            answer = client.limits.try_acquire(self.now, client.waiting[0].demand)
            if isinstance(answer, Permit):
                (call := client.waiting.popleft()).admitted(self.now)
                self._at(self.now + self.server.travel(), self._arrive, client, call, answer)
            elif isinstance(answer, Rejected):
                client.waiting.popleft()
                self._end_call(client)
            else:
                if answer < client.wake_at:
                    client.wake_at = answer
                    self._at(answer, self._wake, client)
                return
        client.limits.stop_waiting()

    def _wake(self, client):
        if client.wake_at <= self.now:
            client.wake_at = inf
            self._start_attempts(client)

    def _arrive(self, client, call, permit):
        ends, verdict = self.server.respond(self.now)
        ends += self.server.travel()
        if ends > call.expires:
            ends, verdict = call.expires, call.timed_out()
        self._at(ends, self._return, client, call, permit, verdict)

    def _return(self, client, call, permit, verdict):
        self.attempts.append((client, permit.started, self.now, verdict))
        step = call.end_attempt(client.limits, permit, verdict, self.now, self.draw)
        if step is BACKOFF:
            self._at(self.now + call.wait, self._retry, client, call)
        else:
            self.done += step is DONE
            self._end_call(client)
        self._start_attempts(client)

    def _retry(self, client, call):
        waiting, place = client.waiting, len(client.waiting)
        if client.limits.retry_priority > 0:
            place = next((at for at, it in enumerate(waiting) if it.demand.first), place)
        waiting.insert(place, call)
        self._start_attempts(client)


def run_quickly(service, seed=0, **settings):
    """Runs the service's batch, and scores it."""
    batch = Batch(Server(service, seed), seed=seed, **settings).run(stop_time(service))
    found = tuple(it.limits.adaptive.estimator.found() for it in batch.clients)
    lost, refusals = service.calls - batch.done, len(batch.server.refusals)
    return Score(service, lost, batch.ended, ideal_seconds(service), refusals, found)
