import pickle

from letup.core.limits.rolling_counter import RollingCounter


def test_an_event_counts_for_one_span():
    window = RollingCounter(10)
    for now in (0, 0, 4):
        window.add(now)
    assert [window.count(now) for now in (9.9, 10, 13.9, 14)] == [3, 1, 1, 0]


def test_events_a_twentieth_of_the_span_apart_are_forgotten_separately():
    window = RollingCounter(20)
    for now in (0, 0.9, 1):
        window.add(now)
    assert [window.count(now) for now in (20, 21)] == [1, 0]


def test_a_window_that_is_never_read_stays_small():
    window = RollingCounter(10)
    for step in range(1000):
        window.add(step)
    assert len(pickle.dumps(window)) < 1000


def test_the_clock_may_read_less_than_zero():
    window = RollingCounter(10)
    window.add(-5)
    assert [window.count(now) for now in (4.9, 5)] == [1, 0]
