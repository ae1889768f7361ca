"""The policy, with its retry budget and circuit breaker: every setting, default and check."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, Never, Self, TypedDict, TypeVar, Unpack, get_args

from letup.errors import PolicyError, bad_value
from letup.policy import units
from letup.policy.quotas import Quota, Quotas, parse_quotas
from letup.policy.units import Duration, Rate, duration, number
from letup.policy.validation import as_switch, check_known, choice, count, is_none, switch

Jitter = Literal["none", "full", "equal", "decorrelated"]
Nested = Literal["stop", "retry"]
JITTERS: tuple[Jitter, ...] = get_args(Jitter)


@dataclass(frozen=True, init=False)
class Budget:
    """A retry budget: limits retries to a share of all calls, so that they cannot multiply load.

    In any `window`, retries <= `reserve` + `ratio` × calls. A call that finds the budget spent
    ends with its last error. First attempts are never rejected.

    Example:
        >>> Policy(budget=Budget(ratio=0.1, window="1min")).budget
        Budget(ratio=0.1, reserve=10, window=60.0)

    Args:
        ratio: The retries allowed for each call.
        reserve: The retries allowed without any calls, so that a quiet client can retry.
        window: How long calls and retries are counted.

    Raises:
        PolicyError: A setting is unknown, or its value is invalid.
    """

    ratio: float
    reserve: int
    window: float

    def __init__(
        self, *, ratio: float = 0.2, reserve: int = 10, window: Duration = 10, **unknown: Never
    ) -> None:
        check_known("budget setting", unknown, self.__match_args__)
        vars(self).update(
            ratio=number("budget.ratio", ratio),
            reserve=count("budget.reserve", reserve, least=0),
            window=duration("budget.window", window, zero=False),
        )


@dataclass(frozen=True, init=False)
class Breaker:
    """A circuit breaker: stops calls to a service that is down.

    While it is open, calls raise `CircuitOpen`. After `cooldown` it lets one attempt through as a
    probe. If the probe succeeds the breaker closes, and otherwise it opens again.

    Example:
        >>> Policy(breaker=Breaker(failures=3, cooldown="1min")).breaker.cooldown
        60.0

    Args:
        failures: The consecutive failed attempts that open the breaker.
        cooldown: How long it stays open before a probe.
        wait: Whether callers wait while it is open, instead of raising `CircuitOpen`.
        failure_rate: Open when this share of attempts fails, such as 0.5. It replaces `failures`.
        min_calls: The fewest attempts within `window` for which `failure_rate` applies.
        window: How long attempts are counted for `failure_rate`.

    Raises:
        PolicyError: A setting is unknown, or its value is invalid.
    """

    failures: int
    cooldown: float
    wait: bool
    failure_rate: float | None
    min_calls: int
    window: float

    def __init__(
        self,
        *,
        failures: int = 5,
        cooldown: Duration = 30,
        wait: bool = False,
        failure_rate: float | None = None,
        min_calls: int = 20,
        window: Duration = 30,
        **unknown: Never,
    ) -> None:
        check_known("breaker setting", unknown, self.__match_args__)
        share = None
        if not is_none(failure_rate):
            share = number("breaker.failure_rate", failure_rate, zero=False)
            if share > 1:
                raise bad_value("breaker.failure_rate", failure_rate, "give a share such as 0.5")
        vars(self).update(
            failures=count("breaker.failures", failures, least=1),
            cooldown=duration("breaker.cooldown", cooldown, zero=False),
            wait=switch("breaker.wait", wait),
            failure_rate=share,
            min_calls=count("breaker.min_calls", min_calls, least=1),
            window=duration("breaker.window", window, zero=False),
        )


Section = TypeVar("Section", Budget, Breaker)


def _section(setting: str, value: Any, kind: type[Section]) -> Section | None:
    """Reads a budget or a breaker from an instance, a boolean, or a mapping of its settings."""
    if isinstance(value, kind):
        return value
    if isinstance(value, Mapping):
        check_known(f"{setting} setting", value, kind.__match_args__)
        return kind(**value)
    wanted = False if is_none(value) else as_switch(value)
    if wanted is None:
        raise bad_value(setting, value, f"give true, false, or the settings of a {kind.__name__}")
    return kind() if wanted else None


class Settings(TypedDict, total=False):
    """The keywords of `Policy`, for the type hints of functions that accept them."""

    initial: Duration
    multiplier: float
    cap: Duration | None
    retries: int | None
    jitter: Jitter
    timeout: Duration | None
    deadline: Duration | None
    max_retry_after: Duration | None
    concurrency: int | None
    rate: Rate | None
    burst: int
    quotas: Quotas | None
    max_waiting: int | None
    adaptive: bool
    budget: Budget | bool | Mapping[str, Any] | None
    breaker: Breaker | bool | Mapping[str, Any] | None
    nested: Nested
    retry_after_jitter: float | str


SETTINGS = tuple(Settings.__annotations__)


def _optional_duration(setting: str, value: object, *, zero: bool) -> float | None:
    return None if is_none(value) else duration(setting, value, zero=zero)


@dataclass(frozen=True, init=False)
class Policy:
    """The settings for calling one service: retries, backoff, time limits and rate limits.

    A policy is frozen, hashable and picklable. A duration is seconds, a `timedelta`, or text such
    as `"250ms"`. A rate is a number per second, or text such as `"600/min"`. Both read back as
    plain numbers, in seconds.

    Example:
        >>> policy = Policy(initial="500ms", retries=6, timeout=2, rate="600/min")
        >>> policy.initial, policy.rate
        (0.5, 10.0)

    Args:
        initial: The wait before the first retry, before jitter.
        multiplier: The growth of the wait: wait n is min(cap, initial × multiplier^(n-1)).
        cap: The longest wait, or None for no cap.
        retries: The most attempts after the first, or None for unlimited.
        jitter: How each wait is randomized, so that clients do not retry together: "full",
            "equal", "decorrelated" or "none".
        timeout: The time limit of one attempt.
        deadline: The time limit of the whole call, with its queueing, attempts and waits.
        max_retry_after: The call ends if a server asks for a longer wait. None accepts any wait.
        concurrency: The most attempts in flight at once.
        rate: The most attempts that the server sees in a period, such as "600/min". They are evenly
            spaced, with a margin for the network's jitter.
        burst: How many attempts may start together under `rate`.
        quotas: The most in any period, as in `{"requests": "500/min", "tokens": "90000/min"}`.
            An attempt costs one of `requests`, and of any other what the guard's `cost` says.
        max_waiting: The most calls that may queue for a guard's limits. When there is one more,
            the newest call of the lowest priority raises `QueueFull`.
        adaptive: Whether to find the service's limit from its responses. `concurrency` and `rate`
            are then upper bounds.
        budget: A `Budget`, a mapping of its settings, or True for its defaults.
        breaker: A `Breaker`, a mapping of its settings, or True for its defaults.
        nested: "retry" also retries a failure on which an inner guard gave up; "stop" does not.
        retry_after_jitter: Adds a random share, up to this one, to a wait that the server asks
            for, so that clients do not all return at that instant. From 0 to 1, or such as "50%".

    Raises:
        PolicyError: A setting is unknown, or its value is invalid.
    """

    initial: float
    multiplier: float
    cap: float | None
    retries: int | None
    jitter: Jitter
    timeout: float | None
    deadline: float | None
    max_retry_after: float | None
    concurrency: int | None
    rate: float | None
    burst: int
    quotas: tuple[Quota, ...] | None
    max_waiting: int | None
    adaptive: bool
    budget: Budget | None
    breaker: Breaker | None
    nested: Nested
    retry_after_jitter: float

    def __init__(
        self,
        *,
        initial: Duration = 0.1,
        multiplier: float = 2,
        cap: Duration | None = 10,
        retries: int | None = 5,
        jitter: Jitter = "full",
        timeout: Duration | None = None,
        deadline: Duration | None = None,
        max_retry_after: Duration | None = 300,
        concurrency: int | None = None,
        rate: Rate | None = None,
        burst: int = 1,
        quotas: Quotas | None = None,
        max_waiting: int | None = None,
        adaptive: bool = False,
        budget: Budget | bool | Mapping[str, Any] | None = None,
        breaker: Breaker | bool | Mapping[str, Any] | None = None,
        nested: Nested = "stop",
        retry_after_jitter: float | str = 0,
        **unknown: Never,
    ) -> None:
        check_known("setting", unknown, SETTINGS)
        vars(self).update(
            initial=duration("initial", initial),
            multiplier=units.factor("multiplier", multiplier),
            cap=_optional_duration("cap", cap, zero=True),
            retries=None if is_none(retries) else count("retries", retries, least=0),
            jitter=choice("jitter", jitter, JITTERS),
            timeout=_optional_duration("timeout", timeout, zero=False),
            deadline=_optional_duration("deadline", deadline, zero=False),
            max_retry_after=_optional_duration("max_retry_after", max_retry_after, zero=True),
            concurrency=(
                None if is_none(concurrency) else count("concurrency", concurrency, least=1)
            ),
            rate=None if is_none(rate) else units.rate("rate", rate),
            burst=count("burst", burst, least=1),
            quotas=parse_quotas(quotas),
            max_waiting=(
                None if is_none(max_waiting) else count("max_waiting", max_waiting, least=0)
            ),
            adaptive=switch("adaptive", adaptive),
            budget=_section("budget", budget, Budget),
            breaker=_section("breaker", breaker, Breaker),
            nested=choice("nested", nested, get_args(Nested)),
            retry_after_jitter=units.share("retry_after_jitter", retry_after_jitter),
        )
        if self.multiplier < 1:
            raise bad_value("multiplier", multiplier, "under 1 the waits shrink; give 1 or more")
        if self.cap is not None and self.cap < self.initial:
            raise PolicyError(
                f"cap is {self.cap:g} s, under the initial wait of {self.initial:g} s: "
                "raise cap, set it to none, or lower initial",
                setting="cap",
            )

    def replace(self, **settings: Unpack[Settings]) -> Self:
        """Returns a copy with some settings changed.

        Example:
            >>> Policy(retries=3).replace(deadline="1min").deadline
            60.0

        Args:
            **settings: Any keywords of `Policy`.

        Raises:
            PolicyError: A setting is unknown, or its value is invalid.
        """
        return type(self)(**{**vars(self), **settings})

    def as_dict(self) -> dict[str, Any]:
        """Returns the settings as plain data, for JSON or for `Policy(**settings)`.

        Example:
            >>> Policy(budget=True).as_dict()["budget"]
            {'ratio': 0.2, 'reserve': 10, 'window': 10.0}
        """
        quotas = self.quotas and {quota.name: quota.text for quota in self.quotas}
        return asdict(self) | {"quotas": quotas}

    @classmethod
    def preset(cls, name: str) -> Self:
        """Returns a built-in policy.

        Example:
            >>> Policy.preset("interactive").deadline
            10.0

        Args:
            name: "interactive" when a person is waiting, "background" for a job that must get
                through, or "bulk" for a batch against a rate limit.

        Raises:
            PolicyError: There is no such preset.
        """
        from letup.policy.presets import preset_settings

        return cls(**preset_settings(name))

    @classmethod
    def load(cls, path: str | os.PathLike[str], name: str | None = None) -> Self:
        """Returns the policy in a TOML or JSON file.

        Example:
            >>> from pathlib import Path
            >>> _ = Path("policies.toml").write_text("payments = { retries = 2 }")
            >>> Policy.load("policies.toml", "payments").retries
            2

        Args:
            path: The file, of up to 1 MB. In pyproject.toml, only `[tool.letup]` is read.
            name: The table to read. Without it, the top-level settings or the only table.

        Raises:
            PolicyError: The file cannot be read, has no such policy, or has an invalid setting.
                The message starts with the path.
        """
        from letup.policy.files import errors_from_file, read_settings

        settings = read_settings(path, name, SETTINGS)
        with errors_from_file(path):
            return cls(**settings)


def has_limits(policy: Policy) -> bool:
    """Whether a policy has limits that its calls share, and so needs a limiter."""
    amounts = policy.concurrency or policy.rate or policy.quotas
    return bool(amounts or policy.adaptive or policy.budget or policy.breaker)
