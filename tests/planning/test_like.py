"""Plans of other clients are held to the waits that the real clients make."""

import json
import random
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise, zip_longest

import grpc
import pytest
import tenacity

import letup
from letup.planning.clients import clients
from tests.planning import real_clients as real
from tests.planning.test_real_guard import CALLS, hold, hold_chance
from tests.rig.programs import program
from tests.rig.scripted import scripted

REAL = [
    ("urllib3", {}, real.from_urllib3),
    ("urllib3", {"initial": 40}, partial(real.from_urllib3, 40)),
    ("urllib3", {"initial": 40, "retry_after": 3}, partial(real.from_urllib3, 40, "3")),
    (
        "wait_random_exponential",
        {},
        partial(real.from_tenacity, tenacity.wait_random_exponential()),
    ),
    ("wait_exponential", {}, partial(real.from_tenacity, tenacity.wait_exponential())),
    ("stamina", {}, real.from_stamina),
    ("botocore", {}, real.from_botocore),
    ("botocore-throttled", {}, partial(real.from_botocore, None, 400, "Throttling")),
    ("botocore-legacy", {}, partial(real.from_botocore, "legacy")),
    ("openai", {}, real.from_openai),
    ("openai", {"retry_after": 0.1}, partial(real.from_openai, "0.1")),
    ("openai", {"retry_after": 121}, partial(real.from_openai, "121")),
    ("stripe", {"retry_after": 30}, real.from_stripe),
    ("stripe", {"retries": 6}, partial(real.from_stripe, 6)),
    ("google-api-core", {}, real.from_google),
    ("celery", {}, partial(real.from_celery, True)),
    ("celery", {"initial": 2.9}, partial(real.from_celery, 2.9)),
    ("celery-fixed", {}, partial(real.from_celery, False)),
]


@pytest.mark.parametrize(("name", "changes", "call"), REAL, ids=[name for name, _, _ in REAL])
def test_the_real_client_keeps_to_its_plan(name, changes, call):
    random.seed(1)
    calls = [call() for _ in range(CALLS)]
    outage = sum(map(sum, calls)) / CALLS * 0.9
    plan = letup.plan(like=name, outage=outage, **changes, timeout=None)
    hold([sum(waits) for waits in calls], plan["total"])
    for row, column in zip_longest(plan["retries"], zip_longest(*calls), fillvalue=()):
        made = [wait for wait in column if wait is not None]
        hold_chance(len(made), row["chance"])
        if made:
            hold(made, row)
    if plan["attempts"]:
        hold_chance(sum(sum(waits) >= outage for waits in calls), plan["survives_outage"])


def test_grpc_keeps_to_its_plan():
    """Its waits are in C, so they are timed. A busy machine only lengthens them."""
    arrivals = {}

    def unavailable(request, context):
        arrivals.setdefault(request, []).append(time.monotonic())
        context.abort(grpc.StatusCode.UNAVAILABLE, "down")

    policy = {"maxAttempts": 4, "initialBackoff": "0.1s", "maxBackoff": "1s"}
    policy |= {"backoffMultiplier": 2, "retryableStatusCodes": ["UNAVAILABLE"]}
    config = json.dumps({"methodConfig": [{"name": [{"service": "s"}], "retryPolicy": policy}]})
    methods = {"call": grpc.unary_unary_rpc_method_handler(unavailable)}
    server = grpc.server(
        ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("s", methods)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    options = [("grpc.service_config", config), ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(f"127.0.0.1:{port}", options) as channel:
        calls = [channel.unary_unary("/s/call").future(bytes([n])) for n in range(30)]
        assert {call.code() for call in calls} == {grpc.StatusCode.UNAVAILABLE}
    server.stop(None).wait()
    gaps = zip(*([b - a for a, b in pairwise(times)] for times in arrivals.values()), strict=True)
    for row, waits in zip(letup.plan(like="grpc")["retries"], gaps, strict=True):
        assert min(waits) >= row["min"] - 0.002


def test_curl_announces_the_waits_of_its_plan():
    with scripted(503) as server:
        line = [program("curl"), "--disable", "--noproxy", "*", "--retry", "2", server.url]
        printed = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    waits = [int(wait) for wait in re.findall(r"in\s+(?:Warning: )?(\d+)", printed)]
    assert waits == [row["max"] for row in letup.plan(like="curl", retries=2)["retries"]] == [1, 2]


@pytest.mark.parametrize("name", clients())
def test_the_nearest_policy_waits_as_long_and_each_fix_works(name):
    given = {"like": name, "retries": 5, "outage": 20, "timeout": None}
    plan = letup.plan(**given)
    nearest = letup.plan(letup.Policy(**plan["like"]["nearest"]))
    assert nearest["total"]["mean"] == pytest.approx(plan["total"]["mean"], rel=0.04)
    for finding in plan["findings"]:
        fixed = letup.plan(**given | finding["mend"])
        assert finding["code"] not in [other["code"] for other in fixed["findings"]]


def test_a_client_that_never_gives_up_is_said_to():
    plan = letup.plan(like="wait_exponential", outage="1h")
    assert (plan["attempts"], len(plan["retries"]), plan["survives_outage"]) == (None, 10, 1)
    assert "never ends" in plan["findings"][-1]["message"]


def test_a_jitter_replaces_the_clients_formula():
    assert letup.plan(like="stamina")["retries"][-1]["min"] == 5
    assert letup.plan(like="stamina", jitter="equal")["retries"][-1]["min"] == 2.5


def test_a_wrong_name_or_a_policy_beside_it_is_explained():
    with pytest.raises(letup.PolicyError, match="did you mean 'stripe'"):
        letup.plan(like="strpe")
    with pytest.raises(TypeError, match="give settings and no policy"):
        letup.plan(letup.Policy(), like="stripe")
