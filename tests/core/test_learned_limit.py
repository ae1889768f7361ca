"""The record of a learned limit: what is read back, and what is ignored."""

import json
from math import inf, nan

import pytest

from letup.core.adaptive.learned import LearnedLimit

NOW, DAY = 1_800_000_000.0, 86400
WINDOW = LearnedLimit("window", 100, 900, 8, 40, NOW - 10)
VERSION_1 = (
    '{"version": 1, "kind": "window", "amount": 100, "period": 900, "slots": 8, "spent": 40, '
    '"when": 1799999990.0}'
)


def read(**changes):
    return LearnedLimit.from_json(json.dumps(json.loads(VERSION_1) | changes), NOW)


def test_a_stored_record_of_version_1_is_read():
    assert LearnedLimit.from_json(VERSION_1, NOW) == WINDOW


@pytest.mark.parametrize(
    "limit", [WINDOW, LearnedLimit("bucket", 1, 0.02, when=NOW), LearnedLimit(slots=8, when=NOW)]
)
def test_a_record_is_read_as_it_was_written(limit):
    assert LearnedLimit.from_json(limit.to_json(), NOW) == limit


def test_a_record_is_believed_for_a_month():
    assert read(when=NOW - 30 * DAY)
    assert read(when=NOW - 32 * DAY) is None


def test_a_record_from_a_clock_that_is_a_little_ahead_counts_from_now():
    assert read(when=NOW + 5).when == NOW
    assert read(when=NOW + 3600) is None


@pytest.mark.parametrize("field", ["amount", "period", "slots", "spent", "when", "kind", "version"])
@pytest.mark.parametrize("value", [-1, nan, inf, 1e300, 10**400, "7", [], {}], ids=type)
def test_an_absurd_value_is_ignored(field, value):
    assert read(**{field: value}) is None


@pytest.mark.parametrize(
    "changes",
    [
        {"amount": 0},
        {"period": 0},
        {"slots": 0},
        {"slots": 1.5},
        {"version": 2},
        {"kind": None, "slots": None},
    ],
    ids=str,
)
def test_a_record_that_states_no_limit_or_is_of_another_version_is_ignored(changes):
    assert read(**changes) is None


@pytest.mark.parametrize(
    "text",
    [None, "", "null", "7", "[]", "{}", VERSION_1[:-9], b"\xff\x00", "[" * 100_000],
    ids=type,
)
def test_damaged_text_is_ignored(text):
    assert LearnedLimit.from_json(text, NOW) is None
