import pytest

from letup.core.adaptive.search import Search


def steps(search, count, largest):
    """The share by which each of `count` successes raises the value."""
    shares = []
    for _ in range(count):
        before = search.value
        search.grow(largest)
        shares.append(search.value / before - 1)
    return shares


def test_with_no_estimate_every_step_is_as_large_as_allowed():
    assert steps(Search(8), 3, largest=0.5) == [0.5, 0.5, 0.5]


def test_the_rise_is_spread_evenly_over_the_cycle():
    search = Search(95, estimate=100, length=10, rise=0.1)
    assert steps(search, 10, largest=0.5) == pytest.approx([0.01] * 10)
    assert search.value == pytest.approx(105, abs=0.1)


def test_steps_are_over_100_times_larger_once_the_cycle_has_lasted_twice_its_length():
    shares = steps(Search(100, estimate=100, length=10, rise=0.01), 20, largest=0.5)
    assert shares[9] < shares[10] < shares[11]
    assert 100 < shares[-1] / shares[0] < 150


def test_steps_after_the_end_of_the_cycle_grow_no_larger_than_allowed():
    search = Search(100, estimate=100, length=10, rise=0.1)
    assert steps(search, 30, largest=0.05)[-10:] == pytest.approx([0.05] * 10)


def test_the_planned_rise_is_made_even_if_its_steps_are_larger_than_allowed():
    search = Search(1, estimate=1, length=4, rise=1)
    assert steps(search, 4, largest=0.06) == [0.25] * 4


def test_a_limit_learned_elsewhere_is_passed_by_5_percent_in_32_successes():
    search = Search.from_limit(100)
    assert (search.value, search.estimate, search.length) == (100, 100, 32)
    steps(search, 32, largest=0.5)
    assert search.value == pytest.approx(105, abs=0.2)


def test_a_refusal_does_not_lengthen_the_cycle_of_a_limit_learned_elsewhere():
    search = Search.from_limit(100)
    search.add_refusal()
    assert search.length == 32


@pytest.mark.parametrize(("longest", "length"), [(100, 36), (30, 30), (10, 20)])
def test_a_refusal_adds_16_successes_up_to_the_longest_cycle_and_never_shortens_it(longest, length):
    search = Search(95, estimate=100, length=20, longest=longest)
    search.add_refusal()
    assert search.length == length
