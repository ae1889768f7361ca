"""The flags that a summary prints are accepted by both commands, and state the limit found."""

from math import floor
from random import Random

import pytest
from click.testing import CliRunner

from letup.cli.commands.fetch import fetch
from letup.cli.commands.send import send
from letup.core.adaptive.learned import LearnedLimit
from letup.core.limit_flags import limit_flags


@pytest.fixture(params=["fetch", "send"])
def policy_of(request, monkeypatch):
    """Gives flags to the command, and returns the policy that it would run under."""

    def run(_input, _output, options, *_, **__):
        policies.append(options.policy)

    def policy_of(flags):
        command = fetch if request.param == "fetch" else send
        done = CliRunner().invoke(command, ["-", "-o", "out", *flags.split()])
        assert done.exit_code == 0, done.output
        return policies.pop()

    policies = []
    monkeypatch.setattr("letup.cli.commands.fetch.run", run)
    monkeypatch.setattr("letup.send.run.Run.send", lambda it, *paths: run(*paths, it.options))
    for name in ("signal.signal", "gc.freeze", "gc.set_threshold"):  # they would outlast the test
        monkeypatch.setattr(name, lambda *_: None)
    return policy_of


@pytest.mark.parametrize(
    ("limit", "flags"),
    [
        (LearnedLimit("bucket", 1, 1 / 49), "--rate 49/s"),
        (LearnedLimit("bucket", 10, 10 / 50.8), "--rate 50/s"),
        (LearnedLimit("bucket", 1.5, 4.5), "--rate 20/min"),
        (LearnedLimit("bucket", 600.7, 60), "--rate 10/s --burst 600"),
        (LearnedLimit("window", 100, 895), "--quota requests=100/15min"),
        (LearnedLimit("window", 100, 60.4), "--quota requests=100/61s"),
        (LearnedLimit("window", 5000, 3599), "--quota requests=5000/h"),
        (LearnedLimit("window", 20, 1.013, 4), "--quota requests=20/1.02s --concurrency 4"),
        (LearnedLimit(slots=8), "--concurrency 8"),
    ],
)
def test_the_flags_are_as_a_person_would_write_them(limit, flags):
    assert limit_flags(limit) == flags


def test_the_flags_give_nearly_the_limit_and_never_more(policy_of):
    draw = Random(0).uniform
    for _ in range(40):
        amount, period, slots = 10 ** draw(0, 6), 10 ** draw(-0.4, 6), round(draw(1, 99))
        policy = policy_of(limit_flags(LearnedLimit("bucket", amount, period, slots)))
        assert 0.9 < policy.rate / (amount / period) <= 1
        assert policy.burst <= amount
        assert policy.concurrency == slots
        [quota] = policy_of(limit_flags(LearnedLimit("window", amount, period))).quotas
        assert (quota.name, quota.amount) == ("requests", floor(amount))
        assert 1 <= quota.period / period <= 1.03


def test_the_flags_for_shards_give_each_the_limit_that_it_found(policy_of):
    window, bucket = LearnedLimit("window", 25, 60), LearnedLimit("bucket", 30, 3)
    assert policy_of(f"{limit_flags(window, 4)} --shard 2/4").quotas[0].text == "25/min"
    policy = policy_of(f"{limit_flags(bucket, 4)} --shard 2/4")
    assert (policy.rate, policy.burst) == (10, 30)
