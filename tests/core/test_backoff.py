from math import inf, isfinite

import pytest

from letup import Policy
from letup.core.retry.backoff import backoff, bounds, cap_of, nominal


def test_nominal_waits_grow_by_the_multiplier_up_to_the_cap():
    policy = Policy(initial=2, multiplier=3, cap=50)
    assert [nominal(policy, retry) for retry in range(1, 6)] == [2, 6, 18, 50, 50]


@pytest.mark.parametrize(
    ("settings", "retry", "wait"),
    [
        ({"initial": 1}, 20, 524_288),
        ({"initial": 1}, 1026, inf),
        ({"initial": 2.0**-100}, 1031, pytest.approx(2.0**930)),
        ({"initial": 0}, 10**9, 0),
        ({"initial": 3, "multiplier": 1}, 10**400, 3),
    ],
)
def test_a_nominal_wait_without_a_cap_never_overflows(settings, retry, wait):
    assert nominal(Policy(cap=None, **settings), retry) == wait


@pytest.mark.parametrize(
    ("jitter", "previous", "ends"),
    [
        *[("none", None, (8, 8)), ("full", None, (0, 8)), ("equal", 99, (4, 8))],
        *[("decorrelated", None, (2, 6)), ("decorrelated", 5, (2, 15))],
        ("decorrelated", 0, (2, 6)),
    ],
)
def test_each_jitter_is_a_uniform_draw_between_its_ends(jitter, previous, ends):
    policy, (low, high) = Policy(initial=2, cap=100, jitter=jitter), ends
    assert bounds(policy, 3, previous) == ends
    assert [backoff(policy, 3, previous, draw) for draw in (0, 0.25)] == [low, (3 * low + high) / 4]


def test_a_decorrelated_draw_is_cut_at_the_cap_after_it_is_made():
    policy = Policy(initial=1, cap=10, jitter="decorrelated")
    assert [backoff(policy, 2, 7, draw) for draw in (0.25, 0.5)] == [6, 10]


@pytest.mark.parametrize("jitter", ["none", "full", "equal", "decorrelated"])
@pytest.mark.parametrize("draw", [0, 0.999])
def test_a_drawn_wait_is_always_finite(jitter, draw):
    assert isfinite(backoff(Policy(cap=None, jitter=jitter), 10**9, 1e308, draw))


def test_no_cap_is_an_infinite_ceiling():
    assert [cap_of(Policy(cap=cap)) for cap in (7, None)] == [7, inf]
