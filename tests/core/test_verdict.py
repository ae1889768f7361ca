from math import inf

import pytest

from letup import Fatal, Throttled, Transient
from letup.core.verdict import (
    NOT_A_LIMIT,
    SUCCESS,
    TRANSIENT,
    Bucket,
    LoadSign,
    amended,
    at_most,
    may_be_limit,
    may_be_overload,
)


@pytest.mark.parametrize(
    ("given", "after"),
    [(None, None), (0, 0), ("2m", 120), (inf, inf), (-1, None), ("soon", None), ([], None)],
)
def test_a_nonsensical_hint_is_no_hint(given, after):
    assert (Transient(given).after, Transient(given).repeat) == (after, True)


def test_only_failures_are_true():
    assert (bool(TRANSIENT), bool(Throttled()), bool(SUCCESS)) == (True, True, False)


def test_a_failure_counts_and_may_be_repeated_unless_it_says_otherwise():
    plain, special = Transient(), Transient(repeat=False, isolated=True)
    assert (plain.repeat, plain.isolated) == (True, False)
    assert (special.repeat, special.isolated) == (False, True)


@pytest.mark.parametrize("repeat", [False, True])
def test_a_fatal_failure_keeps_the_servers_wait_and_is_never_repeated(repeat):
    failure = Fatal("1m", repeat)
    assert (failure.after, failure.repeat) == (60, False)


def test_any_failure_may_be_overload_or_a_limit_unless_it_is_marked():
    verdicts = (
        Transient(),
        Throttled(),
        NOT_A_LIMIT,
        at_most(LoadSign.NONE, TRANSIENT),
        SUCCESS,
        None,
    )
    assert [may_be_overload(it) for it in verdicts] == [True, True, True, False, False, False]
    assert [may_be_limit(it) for it in verdicts] == [True, True, False, False, False, False]


def test_an_amended_failure_is_a_copy_that_keeps_its_kind_its_wait_and_its_mark():
    original = at_most(LoadSign.NONE, Transient(5))
    changed = amended(original, repeat=False)
    assert (changed, original) == (Transient(5, repeat=False), Transient(5))
    assert not may_be_overload(changed)


def test_a_bucket_that_lacks_60_and_is_full_in_30_seconds_refills_at_2_a_second():
    assert Bucket("tokens", limit=100, remaining=40, full_in=30).refill_rate == 2
