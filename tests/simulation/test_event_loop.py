from random import Random

from letup.simulation.engine.event_loop import EventLoop
from letup.simulation.results.sentences import outcome
from letup.simulation.results.series import Series, step_for


def test_events_come_by_time_and_then_in_the_order_scheduled():
    random, scheduled, runs = Random(1), [], []
    loop = EventLoop(random, ends=5)

    def schedule():
        event = loop.now + random.choice([0, 0, 0.25, 1, random.random()]), len(scheduled)
        scheduled.append(event)
        loop.at(event[0], happen, event)

    def happen(event):
        runs.append((loop.now, event[1]))
        schedule()

    for _ in range(50):
        schedule()
    list(loop.run())
    assert runs == sorted(event for event in scheduled if event[0] < 5)


def test_a_series_keeps_each_time_in_its_step_as_it_widens():
    series = Series()
    series.add([0, 0.3, 0.3, 9.99])
    series.add([10, 25, 1234], [2, 3, 4])
    sums = series.sums(step_for(1234), 124)
    assert (sums[:4], sums[-1], series.total()) == ([4, 2, 3, 0], 4, 13)


def test_a_mean_that_rounds_to_everyone_is_not_called_everyone():
    result = {"succeeded": 99.99, "requests": 100, "seconds": 1}
    assert outcome(result, "client") == "99.99% of 100 clients succeed"
