import time
from email.utils import formatdate
from statistics import fmean, pstdev

import pytest

import letup
from letup import Breaker, Budget, Policy
from letup.policy import JITTERS
from letup.policy.presets import presets
from tests.planning.generated import run
from tests.rig.scripted import cut, drip, hang_up, refusing, reply, scripted, self_signed, stall

STANDALONE = ["python", "python-async", "javascript"]
everywhere = pytest.mark.parametrize("flavour", [*STANDALONE, "letup"])
standalone = pytest.mark.parametrize("flavour", STANDALONE)

STEADY = Policy(initial=1, cap=30, retries=3, jitter="none", timeout=30)
OK = reply(200, body=b"whole")
POST = {"method": "POST", "body": "order"}


@pytest.mark.parametrize("flavour", ["python", "javascript"])
@pytest.mark.parametrize("jitter", JITTERS)
def test_waits_keep_to_the_plan(flavour, jitter):
    policy = Policy(initial=0.5, multiplier=3, cap=3, retries=3, jitter=jitter)
    calls = 1 if jitter == "none" else 40
    with scripted(503) as server:
        outcomes = run(flavour, policy, server.url, calls=calls)
    assert len(server.seen) == 4 * calls
    assert {outcome.status for outcome in outcomes} == {503}
    columns = zip(*(outcome.waits for outcome in outcomes), strict=True)
    for row, waits in zip(letup.plan(policy)["retries"], columns, strict=True):
        assert row["min"] <= min(waits) <= max(waits) <= row["max"]
        assert max(waits) - min(waits) >= (row["max"] - row["min"]) / 2
        assert abs(fmean(waits) - row["mean"]) <= 4 * pstdev(waits) / calls**0.5


@everywhere
def test_temporary_failures_are_retried_until_the_response_is_complete(flavour):
    with scripted(429, hang_up, cut(b"whole"), OK) as server:
        [outcome] = run(flavour, STEADY, server.url)
    assert outcome[:3] == (200, "whole", [1, 2, 4])


@pytest.mark.parametrize("flavour", ["python", "letup"])
def test_a_redirect_met_on_every_attempt_is_not_taken_for_a_loop(flavour):
    with scripted(*[reply(302, {"Location": "/moved"}), 503] * 6, OK) as server:
        [outcome] = run(flavour, STEADY.replace(retries=6), server.url)
    assert outcome.body == "whole"


@everywhere
def test_only_the_chosen_statuses_are_retried(flavour):
    with scripted(404, 404, 503, OK) as server:
        [usual] = run(flavour, STEADY, server.url)
        [chosen] = run(flavour, STEADY, server.url, statuses=[404])
    assert (usual.status, usual.waits, chosen.status, chosen.waits) == (404, [], 503, [1])


@everywhere
def test_proxy_errors_and_529_are_retried_by_default(flavour):
    with scripted(520, 521, 522, 523, 524, 529, 525) as server:
        [outcome] = run(flavour, STEADY.replace(retries=9), server.url)
    assert (outcome.status, len(server.seen)) == (525, 7)


@everywhere
def test_the_longer_of_retry_after_and_the_backoff_wins(flavour, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    later = time.time() + 200
    dates = [formatdate(later, usegmt=True), time.asctime(time.gmtime(later))]
    hints = ["7", "1", "soon 2099", formatdate(0, usegmt=True), *dates, "301"]
    with scripted(*(reply(503, {"Retry-After": hint}) for hint in hints), OK) as server:
        [outcome] = run(flavour, STEADY.replace(retries=9), server.url)
    assert outcome.status == 503
    assert outcome.waits[:4] == [7, 2, 4, 8]
    assert [100 < wait <= 200 for wait in outcome.waits[4:]] == [True, True]


@everywhere
@pytest.mark.parametrize("jitter", ["none", "full"])
def test_jitter_on_retry_after_adds_a_random_share(flavour, jitter):
    policy = STEADY.replace(multiplier=1, retries=20, jitter=jitter, retry_after_jitter="50%")
    with scripted(reply(503, {"Retry-After": "10"})) as server:
        [outcome] = run(flavour, policy, server.url)
    assert 10 <= min(outcome.waits) < 12 < 13 < max(outcome.waits) <= 15


@everywhere
def test_a_post_is_repeated_only_with_a_key_that_stays_the_same(flavour):
    with scripted(503, 503, 409, OK) as server:
        [bare] = run(flavour, STEADY, server.url, request=POST)
        assumptions = {"method": "POST", "idempotency_key": True}
        keyed = run(flavour, STEADY, server.url, request={"body": "order"}, calls=2, **assumptions)
        own = POST | {"headers": {"IDEMPOTENCY-KEY": "mine"}}
        run(flavour, STEADY, server.url, request=own, **assumptions)
    assert [bare.status, *(outcome.status for outcome in keyed)] == [503, 200, 200]
    assert {(seen.method, seen.body) for seen in server.seen} == {("POST", b"order")}
    none, *first, second, last = (seen.headers["Idempotency-Key"] for seen in server.seen)
    assert (none, first, last) == (None, [first[0]] * 3, "mine")
    assert second not in (None, first[0])


@standalone
def test_an_attempt_ends_at_its_timeout_even_if_the_body_drips(flavour):
    steps = iter([stall, drip()])
    with scripted(lambda handler: next(steps, OK)(handler)) as server:
        [outcome] = run(flavour, STEADY.replace(timeout=0.2, retries=50), server.url)
    assert outcome.body == "whole"
    assert len(outcome.timeouts) >= 2
    assert max(outcome.timeouts) <= 0.2001
    assert outcome.seconds >= 0.39


@standalone
def test_the_deadline_cuts_an_attempt_and_starts_no_wait_that_would_pass_it(flavour):
    policy = Policy(initial=0.05, multiplier=2000, cap=None, jitter="none", deadline=60)
    with scripted(503, 503, stall) as server:
        [waiting] = run(flavour, policy, server.url, real=True)
        [hanging] = run(flavour, policy.replace(deadline=0.2), server.url, real=True)
    assert (waiting.status, waiting.waits, hanging.status, hanging.waits) == (503, [0.05], None, [])
    assert waiting.seconds >= 0.049
    assert hanging.seconds >= 0.19
    assert max(hanging.timeouts, default=0) <= 0.2001
    assert hanging.body in ("TimeoutError", "URLError")


@standalone
def test_a_refused_connection_is_retried_and_a_bad_certificate_is_not(flavour, tmp_path):
    with refusing() as url, scripted(OK, certificate=self_signed(tmp_path)) as server:
        [refused], [untrusted] = (run(flavour, STEADY, target) for target in (url, server.url))
    assert (refused.status, refused.waits) == (None, [1, 2, 4])
    assert (untrusted.status, untrusted.waits) == (None, [])


@pytest.mark.parametrize("step", [503, stall])
def test_the_callers_signal_ends_a_wait_or_an_attempt(step):
    patient = STEADY.replace(initial="1h", cap="1h", timeout="1h")
    with scripted(step) as server:
        [outcome] = run("javascript", patient, server.url, real=True, abort=200)
    assert (outcome.body, outcome.timeouts) == ("TimeoutError", [])
    assert len(server.seen) <= 1


ODD = Policy(
    initial=1e-7,
    multiplier=1.1,
    cap=None,
    retries=2,
    timeout=1e22,
    max_retry_after=None,
    rate="10/3s",
    burst=4,
    quotas={"requests": "500/min", "input-tokens": "9000/1.5s"},
    max_waiting=20,
    budget=Budget(ratio=0.1),
    breaker=Breaker(failure_rate=0.5, wait=True),
    nested="retry",
    retry_after_jitter=0.25,
)


@pytest.mark.parametrize("policy", [*map(Policy.preset, presets()), ODD])
def test_toml_and_letup_code_give_back_the_very_policy(policy, tmp_path):
    file, module = tmp_path / "policy.toml", {}
    file.write_text(letup.plan(policy, code="toml")["code"])
    exec(letup.plan(policy, code="letup")["code"], module)
    assert Policy.load(file) == module["api"].policy == policy
