"""Four members learn a limit together, on a real Redis whose clock the test sets."""

import json
import re
from heapq import heappop, heappush
from itertools import count, pairwise
from random import Random
from types import SimpleNamespace

import pytest

from letup import Policy
from letup.core.limits.limit import FIRST
from letup.core.verdict import SUCCESS
from letup.http.statuses import classify_response
from letup.store.storage import Grant, Release, StoreRequest
from tests.rig.limiters import BULK, Row, ideal_seconds, server
from tests.rig.model_api import OpenAiApi, prompts
from tests.rig.periods import SECOND
from tests.rig.services.server import Server
from tests.rig.services.service import Service
from tests.store.clock import ClockedClient, clocked
from tests.store.kinds import both_kinds
from tests.store.scenes import read_status

START = 1_800_000_000.0


def run_fleet(client, name, model, calls, policy=BULK, size=4, start=START, lease=10**6):
    """Returns the seconds, each member's requests, and whether each failure's retry was free."""
    members = [client.member(name, policy, lease) for _ in range(size)]
    requests, free, ends, order, now = [0] * size, [], [], count(), 0.0
    while calls or ends:
        client.now, due = start + now, []
        while ends and ends[0][0] <= now:
            _, _, member, permit, response = heappop(ends)
            is_free = member.release(permit, response)
            free += [is_free] * bool(response)
            calls += bool(response)
        for number, member in enumerate(members):
            while calls and isinstance(answer := member.try_acquire(), Grant):
                calls, requests[number] = calls - 1, requests[number] + 1
                time, response = model.respond(now)
                heappush(ends, (time, next(order), member, answer, response))
            due += [now + answer] if calls else []
        now = max(min([*due, *(end[0] for end in ends[:1])], default=now), now + 1e-4)
    return now, requests, free


@both_kinds
@pytest.mark.parametrize(
    ("spec", "calls", "found"),
    [
        (server("bucket-503", 0.05, capacity=50, bucket=10), 1200, "about (49|50|51) a second"),
        (server("sliding", 0.1, capacity=100 / 60, period=60), 600, "about 100 a minute"),
    ],
    ids=["bucket with 503", "window"],
)
def test_a_fleet_finds_the_limit_from_all_its_samples(own_server, name, spec, calls, found):
    client = clocked(own_server, START)
    policy = BULK.replace(breaker=True)
    seconds, requests, free = run_fleet(client, name, spec.build(Random(0)), calls, policy)
    assert seconds < 1.15 * ideal_seconds(Row(spec, calls), 0)
    assert len(free) < 0.1 * sum(requests)
    assert sum(free) >= len(free) - 1
    assert min(requests) > calls / 8
    [guard] = read_status(own_server.url)
    assert re.fullmatch(found, str(guard["found_limit"]))
    assert guard["breaker"] == "closed"


def test_a_probe_burst_stays_small_for_a_member_that_gets_permits_ahead(own_server, name):
    client, draw = ClockedClient(own_server, START), Random(0)
    membership = client.member(name, BULK).membership
    model, ends, verdicts = server("bucket", 0.002, capacity=100, bucket=10).build(draw), [], []
    late = 0
    for trip in range(400):
        now, client.now = trip / 50, START + trip / 50
        releases = [release for time, release in ends if time <= now]
        ends = [(time, release) for time, release in ends if time > now]
        request = StoreRequest(len(ends), 60, releases=releases, demands=[FIRST] * 64, horizon=0.04)
        for token, delay in membership.exchange(request).grants:
            time, verdict = model.respond(now + 0.01 + delay)
            ends.append((time + 0.01, Release(token, verdict)))
            verdicts.append(verdict)
            late += now >= 6 and not verdict
    assert sum(map(bool, verdicts[:60])) < 30
    assert sum(map(bool, verdicts)) < 0.12 * len(verdicts)
    assert late > 190  # of the 200 that the last two seconds allow


@both_kinds
def test_an_estimator_that_cannot_be_read_starts_again_from_the_record(own_server, name):
    client = clocked(own_server, START)
    model = server("bucket", 0.05, capacity=50, bucket=10).build(Random(0))
    seconds, _, _ = run_fleet(client, name, model, 300, size=1)
    client.swap_estimator('[{"from": "a later release"}, {}]')
    member, client.now = client.member(name, BULK), START + seconds + 2
    member.release(member.ask(), None)
    assert "later release" not in client.swap_estimator("")
    assert member.last.rate == pytest.approx(50, rel=0.2)


@both_kinds
def test_changed_settings_of_the_adaptive_limit_apply_at_once(own_server, name):
    client, found = clocked(own_server, START), []
    for slots in (4, 2, 6):
        member = client.member(name, Policy(adaptive=True, concurrency=slots, rate=100 * slots))
        for _ in range(3):  # quick successes end the slow start
            client.now += 1
            member.release(member.ask(), SUCCESS)
        client.now += 1
        grant = member.ask()
        found.append((member.last.concurrency, round(SECOND / member.last.next_start, -1)))
        member.release(grant, SUCCESS)
    assert found == [(4, 400), (2, 200), (6, 600)]


@both_kinds
def test_an_estimator_can_start_while_other_attempts_are_in_flight(own_server, name):
    client = clocked(own_server, START)
    other = client.member(name, BULK.replace(adaptive=False))
    assert isinstance(other.ask(), Grant)
    spec = server("bucket", 0.05, capacity=50, bucket=10)
    beside, alone = (
        run_fleet(client, it, spec.build(Random(0)), 300, size=1)[0] for it in (name, "alone")
    )
    assert beside == pytest.approx(alone, rel=0.05)


@both_kinds
def test_a_fleet_keeps_to_a_token_bucket_in_the_headers(own_server, name):
    api, batch = OpenAiApi(2000, 90_000, overloaded=0, latency=0.5), prompts(400)
    ideal, waiting = api.ideal_time(batch), iter(batch * 2)

    def respond(now):
        prompt = next(waiting)
        request = {"messages": [{"content": prompt.text}], "max_tokens": prompt.max_tokens}
        reply, headers = api.answer(json.dumps(request), now)
        verdict = classify_response(reply.status, headers | api.quota_headers(START + now))
        return now + reply.latency, verdict

    client = clocked(own_server, START)
    seconds, _, _ = run_fleet(client, name, SimpleNamespace(respond=respond), len(batch))
    assert seconds < 1.1 * ideal
    assert api.statuses[429] <= 4
    [guard] = read_status(own_server.url)
    assert guard["found_limit"] == "about 90,000 tokens a minute, as its headers say"


@both_kinds
def test_a_fleet_starts_gently_stops_at_a_windows_amount_and_probes_singly(own_server, name):
    window, starts = Server(Service("window from the first request", amount=50, period=60)), []

    def respond(now):
        starts.append(now)
        ends, verdict = window.respond(now + 0.06)
        return ends + 0.06, verdict

    client = clocked(own_server, START)
    seconds, _, free = run_fleet(client, name, SimpleNamespace(respond=respond), 200)
    assert sum(it < 0.2 for it in starts) <= 4
    probes = [it for it in window.refusals if it > 3]
    assert min(later - earlier for earlier, later in pairwise(probes)) > 0.12
    assert len(window.refusals) < 35
    assert seconds < 1.05 * 180
    assert all(free)
