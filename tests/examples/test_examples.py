"""Runs each example as a reader would, and checks what it prints."""

import re
import subprocess
import sys
from pathlib import Path

import openai
import pytest

import letup
from tests.rig.scripted import hang_up, scripted

EXAMPLES = Path(__file__).parents[2] / "examples"


def output(name):
    command = [sys.executable, "-W", "error::RuntimeWarning", EXAMPLES / f"{name}.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_downloads_are_bounded_and_one_failure_stops_nothing():
    failure, total, crowd = output("download")
    assert re.fullmatch(r"failed after 1 attempt: http://.*/13.jpg", failure)
    assert total == "49 files, with 10 retries"
    assert re.fullmatch("at most [1-8] at once", crowd)


def test_a_payment_is_charged_once():
    paid, total = output("payment")
    assert paid == "paid: charge-1"
    assert re.fullmatch("[2-4] requests, 1 charge", total)


def test_the_sdk_is_retried_when_throttled_and_not_when_its_quota_is_spent():
    assert output("openai_sdk") == [
        "Who? answer to request 1",
        "What? answer to request 3",
        "When? answer to request 4",
        "stopped by insufficient_quota after 5 requests",
    ]


def test_no_prompt_is_lost_or_billed_twice():
    assert output("anthropic_sdk") == ["20 answers, 20 billed, 3 refused with 529"]


def test_throttled_writes_are_retried(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    assert output("dynamodb") == ["10 items written, 3 attempts throttled"]


@pytest.mark.parametrize("failure", [503, hang_up])
@pytest.mark.parametrize("client_retries", [False, True])
def test_a_guard_around_the_sdk_retries_only_what_its_client_did_not(failure, client_retries):
    policy = letup.Policy(initial=0, retries=2)
    on = letup.http.Classifier(idempotent=True)
    inner = letup.http.httpx2.Client(policy, on=on) if client_retries else None
    with (
        scripted(failure) as server,
        openai.OpenAI(base_url=server.url, api_key="k", max_retries=0, http_client=inner) as client,
        pytest.raises(openai.APIError),
    ):
        letup.Guard(policy, on=on).call(client.embeddings.create, model="any", input="text")
    assert len(server.seen) == 3


def test_no_transaction_is_lost_or_applied_twice():
    balances, total = output("transactions")
    assert balances == "{'current': 40, 'savings': 60}"
    assert total.startswith("60 transactions")


def test_a_feed_is_followed_across_connections_and_its_backoff_starts_afresh():
    lines = output("reconnect")
    assert lines[:5] == [f"connecting, attempt {number}" for number in (1, 2, 3, 2, 2)]
    assert str([f"tick {number}" for number in range(1, 7)]) in lines


def test_a_job_is_polled_until_it_is_done():
    assert output("polling") == ["{'state': 'done', 'rows': 42} after 5 looks"]
