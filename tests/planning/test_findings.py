import re
from contextlib import suppress

import pytest

import letup
from letup import Breaker, Policy
from letup.planning.findings import CODES
from letup.planning.resources import texts
from letup.policy.model import SETTINGS
from letup.policy.presets import presets
from letup.testing import virtual_time

SOUND = {"initial": 1, "cap": 30, "retries": 6, "timeout": 2}

FAULTS = [
    ("no-jitter", {"jitter": "none"}, "1 s later"),
    ("no-jitter", {"jitter": "none", "retry_after": 5}, "5 s later"),
    ("no-jitter", {"jitter": "decorrelated", "cap": 1}, "exactly 1 s"),
    ("no-jitter", {"jitter": "none", "initial": 0, "cap": 0}, "initial wait of 0"),
    ("no-cap", {"cap": None}, "reach 32 s"),
    ("no-timeout", {"timeout": None, "latency": "800ms"}, "such as 1.6 s"),
    ("no-timeout", {"timeout": None, "deadline": 8}, "deadline of 8 s"),
    ("long-wait", {"initial": 10, "cap": 60}, "4 min 10 s"),
    ("many-retries", {"retries": 9, "cap": 2}, "9 retries"),
    ("timeout-too-tight", {"latency": 3}, "2 s is under the service's p99 response time of 3 s"),
    ("timeout-too-tight", {"latency": 3, "timeout": 5, "deadline": 2}, "deadline of 2 s"),
    ("short-of-outage", {"outage": 30}, "30 s is 51.7%, short of 99%. Only the waits"),
    ("short-of-outage", {"outage": 30, "confidence": "60%"}, "short of 60%"),
    ("short-of-outage", {"outage": 10, "deadline": 10, "cap": 8, "retries": 30}, "deadline of 10"),
    ("short-of-outage", {"outage": 9, "retry_after": 9, "max_retry_after": 5}, "asks for 9 s"),
    ("short-of-outage", {"outage": 5, "retry_after": 20, "deadline": 10}, "has no room"),
    ("short-of-outage", {"outage": 10, "retry_after": 30, "deadline": 9}, "asks for 30 s, which"),
    ("short-of-outage", {"outage": 45, "retries": 10, "timeout": 10, "deadline": 999}, "is 98.9"),
    ("short-of-outage", {"outage": 70, "retries": 23, "cap": 10, "timeout": 60, "deadline": 100},
     "If the service hangs, the chance of outlasting an outage of 1 min 10 s is 0%"),
    ("no-time-to-retry", {"timeout": 30, "deadline": 10}, "its timeout of 30 s"),
    ("no-time-to-retry", {"initial": 30, "deadline": 10}, "The first wait, about 15 s"),
    ("short-timeout", {"timeout": 0.01}, "within 10 ms"),
    ("retry-after-no-jitter", {"retry_after": 5}, "100% of the clients"),
    ("retry-after-no-jitter", {"retry_after": 0.4}, "40% of the clients"),
    ("breaker-cuts-retries", {"breaker": True}, "after 5 failed attempts"),
    ("breaker-cuts-retries", {"breaker": True, "outage": 2}, "can happen even to a single call"),
    ("budget-cuts-retries", {"budget": True, "outage": 2}, "with 2 or more concurrent calls"),
    ("limit-cuts-retries", {"concurrency": 8, "deadline": 60, "outage": 2}, "with 9 or more"),
    ("limit-cuts-retries", {"rate": 1, "deadline": 60, "outage": 2}, "for the rate limit"),
    ("limit-cuts-retries", {"concurrency": 8, "max_waiting": 4, "outage": 2}, "with 13 or more"),
    ("limit-cuts-retries", {"breaker": {"wait": True}, "deadline": 30, "outage": 2}, "a cooldown"),
    ("limit-cuts-retries", {"adaptive": True, "retry_after": 60, "outage": 200, "timeout": 60},
     "times the cap"),
    ("limit-cuts-retries", {"retry_after": 2, "outage": 12, "deadline": 40, "confidence": 0.8},
     "pauses the others"),
    ("layers", {"layers": 3, "outage": 2}, "would end calls before the outage does"),
    ("unsafe-method", {"method": "post"}, "A POST"),
    ("permanent-status", {"statuses": "404, 409,503"}, "got 404, 409 will"),
    ("permanent-status", {"statuses": 400}, "Retry 408, 425, 429, 500, 502, 503, 504, 520, 521,"),
    ("layers", {"layers": 3, "retries": 2}, "of 3 attempts turn one request into as many as 27"),
]  # fmt: skip


def found(changes):
    given = SOUND | changes
    policy = Policy(**{name: given.pop(name) for name in SETTINGS if name in given})
    return {finding["code"]: finding for finding in letup.plan(policy, **given)["findings"]}


@pytest.mark.parametrize(("code", "changes", "words"), FAULTS)
def test_a_finding_uses_the_users_numbers_and_its_fix_removes_it(code, changes, words):
    findings = found(changes)
    assert set(findings) - {"retry-after-no-jitter", "no-time-to-retry"} <= {code}
    assert words in findings[code]["message"]
    assert code not in found(changes | findings[code]["mend"])
    assert code not in found(changes | {"ignore": code})


def test_every_code_has_a_fault_above():
    assert {code for code, _, _ in FAULTS} == set(CODES)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"retries": 0, "jitter": "none", "cap": None, "method": "POST", "layers": 3},
        {"multiplier": 1, "cap": None},
        {"retries": 8, "cap": 2},
        {"retries": 30, "deadline": "10min"},
        {"latency": 2},
        {"retry_after": 5, "retry_after_jitter": 0.2},
        {"retry_after": 0.4, "jitter": "equal"},
        {"timeout": 0.01, "latency": 0.002},
        {"outage": 30, "jitter": "equal", "confidence": 1},
        {"method": "POST", "idempotency_key": True, "statuses": [409, 503]},
        {"method": "DELETE"},
        {"outage": 2, "budget": True, "callers": 1},
        {"outage": 2, "concurrency": 8, "deadline": 60, "callers": 8},
        {"outage": 2, "concurrency": 8, "rate": 1, "retries": 20},
        {"layers": 3, "retries": 2, "breaker": True, "budget": True},
    ],
)
def test_a_sound_policy_has_no_findings(changes):
    assert found(changes) == {}


@pytest.mark.parametrize("name", presets())
def test_a_preset_has_no_findings(name):
    assert letup.plan(Policy.preset(name))["findings"] == []


@pytest.mark.parametrize(
    "breaker",
    [
        Breaker(failures=6, cooldown=31),
        Breaker(failures=7),
        Breaker(failures=3, cooldown=4),
        Breaker(failures=3, cooldown=4.5),
        Breaker(failures=2, wait=True),
        Breaker(failure_rate=0.5),
        Breaker(failure_rate=0.5, min_calls=3),
        Breaker(failure_rate=0.5, min_calls=4, window=2),
    ],
)
def test_the_breaker_is_blamed_just_when_it_cuts_a_real_guard_short(breaker):
    changes = {"breaker": breaker, "jitter": "none"}
    guard = letup.Guard(Policy(**SOUND | changes), on=OSError)
    with virtual_time(), suppress(OSError):
        for attempt in guard.attempts():
            with attempt:
                raise OSError
    assert ("breaker-cuts-retries" in found(changes)) == (attempt.number < 7)


def test_russian_has_every_text_with_the_same_blanks():
    def outline(table):
        if isinstance(table, str):
            return set(re.findall(r"\{\w+\}", table))
        return {key: outline(value) for key, value in table.items()}

    assert outline(texts("ru")) == outline(texts("en"))
