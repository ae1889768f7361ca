import pickle
from functools import partial

import pytest

import letup
from tests.rig.periods import MINUTE
from tests.runtime.modes import Script, together

TOKENS = {"tokens": "600/min"}


def left(guard):
    return pytest.approx(guard.stats().quotas["tokens"])


def test_a_whole_period_may_be_spent_at_once_and_no_more_until_it_has_passed(run, clock):
    guard, fn = letup.Guard(on=OSError, quotas={"requests": "3/min"}), Script(1, clock=clock)
    for _ in range(5):
        run(guard, fn)
    assert fn.times == pytest.approx([0, 0, 0, MINUTE, MINUTE])


def test_the_wait_for_a_quota_is_not_part_of_the_timeout(run, clock):
    guard = letup.Guard(on=OSError, quotas=TOKENS, cost={"tokens": 600}, timeout=1, breaker=True)
    assert [run(guard, letup.remaining), run(guard, letup.remaining)] == [1, 1]
    assert (clock.now, guard.stats().failures) == (MINUTE, 0)


@pytest.mark.parametrize(("real", "wait"), [(100, 0), (101, MINUTE), (900, 1.5 * MINUTE)])
def test_the_real_cost_replaces_the_estimate(run, clock, real, wait):
    guard = letup.Guard(on=OSError, quotas=TOKENS)
    run(guard.using(cost={"tokens": 500}), lambda: letup.settle(tokens=real))
    run(guard.using(cost={"tokens": 500}), int)
    assert clock.now == pytest.approx(wait)


def test_settling_again_replaces_and_does_not_add(clock):
    guard = letup.Guard(on=OSError, quotas=TOKENS, cost={"tokens": 500})
    guard.call(lambda: [letup.settle(tokens=amount) for amount in (100, 100, 200)])
    assert left(guard) == 400


def test_a_refund_does_not_overfill(clock):
    guard = letup.Guard(on=OSError, quotas=TOKENS, cost={"tokens": 500})
    guard.call(lambda: (clock.advance(60), letup.settle(tokens=0)))
    assert left(guard) == 600


def test_each_attempt_pays_what_the_arguments_cost(clock):
    guard = letup.Guard(on=OSError, quotas=TOKENS, initial=0, cost=lambda n, k: {"tokens": n * k})
    fn = Script(OSError, "done")
    guard.call(lambda n, k: fn(), 50, k=2)
    assert left(guard) == 400


def test_a_refund_lets_a_waiter_start_at_once(clock, arun):
    guard = letup.Guard(on=OSError, quotas=TOKENS, cost={"tokens": 500}, deadline=5)

    async def ask():
        started = clock.now
        await clock.asleep(1)
        letup.settle(tokens=10)
        return started

    assert sorted(arun(partial(together, guard(ask), guard(ask)))) == [0, 1]


def test_small_calls_cannot_starve_a_large_one(clock, arun):
    guard = letup.Guard(on=OSError, quotas=TOKENS, cost=lambda tokens: {"tokens": tokens})

    @guard
    async def ask(tokens):
        return clock.now

    async def small():
        while clock.now < 200:
            await ask(10)

    async def large():
        await clock.asleep(5.5)
        return await ask(600)

    assert arun(partial(together, large, small, small))[0] == 2 * MINUTE  # one small call was ahead


def test_a_cost_that_can_never_fit_raises_at_once_and_only_for_its_item(clock):
    guard = letup.Guard(on=Exception, quotas=TOKENS, cost=lambda n: {"tokens": n}, fallback=str)
    with guard.map(int, [601, 5], ordered=True) as outcomes:
        large, small = outcomes
    assert "601: that is more than the whole quota of 600/min" in str(large.error)
    assert (large.attempts, small.value, clock.now) == (0, 5, 0)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda guard: guard.using(cost={"token": 1}), "did you mean 'tokens'"),
        (lambda guard: guard.using(cost={"tokens": -1}), "cannot be negative"),
        (lambda guard: guard.using(cost=5), "give an amount for each quota"),
        (lambda guard: guard.call(letup.settle, token=1), "did you mean 'tokens'"),
        (lambda guard: guard.call(letup.settle, tokens=None), "give a number"),
        (lambda guard: guard.using(rate=5), "unknown option 'rate'"),
        (lambda guard: guard.using(priority="high"), "give a whole number"),
        (lambda guard: guard.using(retries=[1]), "retries is"),
        (lambda _: letup.Guard(on=OSError, cost={"tokens": 1}), "has no quotas"),
        (lambda _: letup.Guard(on=OSError, ceiling={"retries": 1}), "give limits for all keys"),
        (lambda _: letup.Policy(quotas={"tokens": 90000}), "an amount and a period"),
        (lambda _: letup.Policy(quotas={"tokens": "0/min"}), "above 0"),
        (lambda _: letup.Policy(quotas={"requests": "0.5/s"}), "could ever start"),
        (lambda _: letup.Policy(quotas={"Request": "5/s"}), 'named "requests"'),
        (lambda _: letup.Policy(quotas="5/min"), "give a name for each"),
    ],
)
def test_a_mistake_is_named(use, message):
    with pytest.raises(letup.PolicyError, match=message):
        use(letup.Guard(on=OSError, quotas=TOKENS))


def test_settle_reaches_the_guard_that_has_the_quota(clock):
    outer = letup.Guard(on=OSError, quotas=TOKENS, cost={"tokens": 500})
    outer.call(letup.Guard(on=OSError, concurrency=1).call, letup.settle, tokens=50)
    assert left(outer) == 550


def test_a_nested_call_pays_a_cost_that_the_outer_one_did_not(clock):
    guard = letup.Guard(on=OSError, quotas=TOKENS, concurrency=1)
    guard.call(guard.using(cost={"tokens": 100}).call, int)
    assert left(guard) == 500


def test_quotas_keep_their_period_in_files_and_copies(tmp_path):
    (tmp_path / "p.toml").write_text('[quotas]\nInput-Tokens = "90 000 per minute"\nb = "5/1.5s"')
    policy = letup.Policy.load(tmp_path / "p.toml")
    assert policy.as_dict()["quotas"] == {"Input-Tokens": "90000/min", "b": "5/1.5s"}
    assert {policy} == {letup.Policy(**policy.as_dict()), policy.replace(burst=1)}
    assert letup.Policy(quotas={"a": "600/min"}) != letup.Policy(quotas={"a": "10/s"})


def test_a_view_overrides_settings_for_its_own_calls_and_shares_the_rest(run, clock):
    guard, fn = letup.Guard(on=OSError, retries=5, rate="1/min"), Script(OSError)
    with pytest.raises(OSError, match="no retries left"):
        run(guard.using(retries=1), fn)
    assert run(guard.using(timeout=3).using(priority=1), letup.remaining) == 3
    with pytest.raises(letup.DeadlineExceeded):
        run(guard.using(deadline=10), int)
    assert (fn.calls, clock.now, guard.stats().calls, guard.policy.retries) == (2, 2 * MINUTE, 3, 5)


def test_a_pickled_view_keeps_its_options():
    view = letup.Guard(on=OSError, quotas=TOKENS).using(cost={"tokens": 100}, retries=1)
    copy = pickle.loads(pickle.dumps(view))
    copy.call(int)
    assert (copy.policy.retries, round(copy.stats().quotas["tokens"], -1)) == (1, 500)
