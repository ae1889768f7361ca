import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from letup import Budget
from letup.core.limits.budget import RetryBudget


def test_the_reserve_is_there_without_calls_and_returns_a_window_after_it_is_spent():
    budget = RetryBudget(Budget(reserve=2, window=10))
    assert [budget.spend(now) for now in (0, 1, 9.9, 10, 10, 11)] == [1, 1, 0, 1, 0, 1]


def test_calls_earn_their_share_exactly_and_it_expires_with_them():
    budget = RetryBudget(Budget(ratio=0.29, reserve=0))
    for _ in range(100):
        budget.calls.add(0)
    assert budget.left(0) == 29
    assert budget.spend(5)
    assert (budget.left(5), budget.left(10)) == (28, 0)


class AnyTraffic(RuleBasedStateMachine):
    """Holds the budget to a list of every call and retry."""

    def __init__(self):
        super().__init__()
        self.budget = RetryBudget(Budget(ratio=0.5, reserve=2, window=10))
        self.now, self.calls, self.retries = 0, [], []

    def within(self, times, span):
        return sum(self.now < time + span for time in times)

    @rule(seconds=st.sampled_from([0.25, 1, 4.75, 10]))
    def wait(self, seconds):
        self.now += seconds

    @rule()
    def call(self):
        self.budget.calls.add(self.now)
        self.calls.append(self.now)

    @rule()
    def retry(self):
        wanted = self.within(self.retries, 10) + 1
        if self.budget.spend(self.now):
            assert wanted <= 2 + 0.5 * self.within(self.calls, 10)
            self.retries.append(self.now)
        else:
            assert wanted > 2 + 0.5 * self.within(self.calls, 9.5)


TestAnyTraffic = pytest.mark.slow(AnyTraffic.TestCase)
