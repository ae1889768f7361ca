"""Finds what is wrong with a policy. The messages are in texts/, the thresholds in rules.json."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from math import ceil, inf
from typing import NamedTuple

from letup import formatting
from letup.core.http_semantics import KEYED_STATUS, TRANSIENT_STATUSES
from letup.core.retry.state import honouring
from letup.planning.assumptions import Assumptions
from letup.planning.outage import survival, time_needed
from letup.planning.outage_fix import Fix
from letup.planning.resources import locale, rules, texts
from letup.planning.round_times import round_down, round_up
from letup.planning.schedule import MAX_RETRIES, most_attempts
from letup.planning.sharing import may_queue, most_callers, most_failures
from letup.planning.tuning import timeout_for
from letup.planning.waits import ends_at_once, ranges
from letup.policy import Breaker, Policy

ENDLESS_RETRIES = 10
"""The retries that are shown of another client that never gives up."""


class Problem(NamedTuple):
    """What one check found."""

    text: str
    """The key of the message: the finding's code, and optionally a dot and a variant."""
    values: dict[str, str | float]
    """What fills the message. A number is a duration."""
    fix: Fix | None
    """What removes this problem, though it may cause another. `None` if that takes a search."""

    @property
    def code(self) -> str:
        return self.text.partition(".")[0]


def shown_policy(policy: Policy, assumptions: Assumptions) -> Policy:
    """The policy whose retries are listed. Only another client's may be endless, and is cut."""
    endless = assumptions.client and policy.retries is None and policy.deadline is None
    return policy.replace(retries=ENDLESS_RETRIES) if endless else policy


class Review:
    """The checks on one policy. Each private method yields its problems.

    Attributes:
        callers: For each thing that the chances of outlasting the outage leave out, the most
            concurrent calls for which they hold all the same.
        assured: Whether they hold for as many calls as are assumed.
    """

    def __init__(self, policy: Policy, assumptions: Assumptions, language: str = "en") -> None:
        self.policy, self.assumptions, self._locale = policy, assumptions, locale(language)
        shown, after, client = (
            shown_policy(policy, assumptions),
            assumptions.after,
            assumptions.client,
        )
        self.endless = shown is not policy
        self.retries = most_attempts(shown, after, client) - 1
        self.survival = None if assumptions.outage is None else survival(policy, assumptions)
        self._waits = list(islice(ranges(policy, after, client), self.retries))
        self._first_backoff = next(ranges(policy, None, client))
        self._usual = rules()["usual"]
        self._words = texts(language)
        shared = most_callers(policy, assumptions)
        self._too_few = {
            part: most for part, most in shared.items() if most < (assumptions.callers or inf)
        }
        too_tight = (policy.timeout or inf) < (assumptions.latency or 0)
        alone = {"unsafe": self.retries and not assumptions.safe_to_repeat, "latency": too_tight}
        self.callers = {cause: 0 for cause, found in alone.items() if found} | shared
        self.assured = not (self._too_few or any(alone.values()))
        self.problems = [
            *self._backoff(),
            *self._retry_after(),
            *self._timeout(),
            *self._no_deadline(),
            *self._tight_limits(),
            *self._time_to_retry(),
            *self._outage(),
            *self._breaker(),
            *self._shared_parts(),
            *self._request(),
            *self._layers(),
        ]

    def _numbers(self, **numbers: float) -> dict[str, str | float]:
        return {name: formatting.number(number, self._locale) for name, number in numbers.items()}

    def _backoff(self) -> Iterator[Problem]:
        policy, decorrelated = self.policy, self.policy.jitter == "decorrelated"
        if not self.retries:
            return
        if not policy.initial:
            fix = {"initial": self._usual["initial"]}
            if policy.cap is not None and policy.cap < self._usual["initial"]:
                fix["cap"] = self._usual["cap"]
            if policy.jitter == "none":
                fix["jitter"] = "full"
            yield Problem("no-jitter.instant", {}, fix)
            return
        fixed = (n for n, (low, high) in enumerate(self._waits, 1) if low == high == policy.cap)
        if policy.jitter == "none" or (decorrelated and policy.cap == policy.initial):
            text = "no-jitter.flat" if decorrelated else "no-jitter"
            wait = self._first_backoff[0] if policy.retry_after_jitter else self._waits[0][0]
            yield Problem(text, {"wait": wait}, {"jitter": "full"})
        elif self.assumptions.client and not self.assumptions.after and (retry := next(fixed, 0)):
            values = self._numbers(retry=retry) | {"wait": policy.cap or 0}
            yield Problem("no-jitter.capped", values, {"jitter": "equal"})
        if policy.cap is None and self.retries > 1 and (decorrelated or policy.multiplier > 1):
            longest = min(self._waits[-1][1], policy.deadline or inf)
            text = "no-cap.huge" if longest == inf else "no-cap"
            cap = max(self._usual["cap"], 10 * policy.initial)
            yield Problem(text, {"longest": longest}, {"cap": cap})

    def _retry_after(self) -> Iterator[Problem]:
        """Finds a Retry-After that replaces enough of the first waits to bring a crowd back."""
        policy, after = self.policy, self.assumptions.after
        if not after or not self.retries or policy.retry_after_jitter:
            return
        low, high = self._first_backoff
        if self.assumptions.client:
            share = 1.0  # other clients wait for Retry-After even when their backoff is longer
        elif low < high:
            share = min((after - low) / (high - low), 1)
        else:
            return  # there is no jitter to undo
        if share >= rules()["crowd_share"]:
            percent = formatting.percent(share, self._locale, places=0)
            fix = {"retry_after_jitter": self._usual["retry_after_jitter"]}
            yield Problem("retry-after-no-jitter", {"after": after, "share": percent}, fix)

    def _timeout(self) -> Iterator[Problem]:
        policy, latency = self.policy, self.assumptions.latency
        fix = {"timeout": timeout_for(self.assumptions, policy.deadline)}
        if policy.timeout is None:
            text = "no-timeout.deadline" if policy.deadline else "no-timeout"
            yield Problem(text, {"deadline": policy.deadline or 0}, fix)
        elif policy.timeout < rules()["short_timeout"] and not latency:
            yield Problem("short-timeout", {"timeout": policy.timeout}, fix)

    def _no_deadline(self) -> Iterator[Problem]:
        policy, assumptions = self.policy, self.assumptions
        if policy.deadline is not None or not self.retries:
            return
        if assumptions.outage and may_queue(policy, assumptions) and not self.endless:
            return  # the queue would use a deadline up
        needs = (policy.initial, policy.timeout, assumptions.outage, assumptions.latency)
        need = max(time or 0 for time in (*needs, honouring(policy, 0, assumptions.after, 1)))
        deadline = max(self._usual["deadline"], round_up(rules()["deadline_per_need"] * need))
        if assumptions.outage:
            longest = min(self._waits[-1][1], 2 * deadline)
            deadline = max(deadline, round_up(time_needed(policy, assumptions) + longest))
        fix, waiting = {"deadline": deadline}, sum(high for _, high in self._waits)
        if self.endless:
            yield Problem("many-retries.endless", {}, fix)
            return
        if waiting >= rules()["long_wait"]:
            text = "long-wait.huge" if waiting == inf else "long-wait"
            yield Problem(text, {"waiting": waiting}, fix)
        if self.retries > rules()["many_retries"]:
            values = self._numbers(retries=self.retries, most=rules()["many_retries"])
            yield Problem("many-retries", values, fix)

    def _tight_limits(self) -> Iterator[Problem]:
        latency = self.assumptions.latency or 0
        limits = {"timeout": self.policy.timeout or inf, "deadline": self.policy.deadline or inf}
        if tight := [name for name, limit in limits.items() if limit < latency]:
            text = "timeout-too-tight" if tight[0] == "timeout" else "timeout-too-tight.deadline"
            fix = dict.fromkeys(tight, timeout_for(self.assumptions, None))
            yield Problem(text, {"limit": limits[tight[0]], "latency": latency}, fix)

    def _time_to_retry(self) -> Iterator[Problem]:
        """Finds a deadline that one attempt and the usual first wait use up."""
        policy, latency = self.policy, self.assumptions.latency
        (low, high), timeout = self._first_backoff, policy.timeout or 0
        wait, deadline = low / 2 + high / 2, policy.deadline
        if policy.retries == 0 or deadline is None or timeout + wait < deadline:
            return
        shorter = round_down(deadline / 3)
        if high <= shorter and shorter >= (timeout_for(self.assumptions, None) if latency else 1):
            fix = {"timeout": shorter}
        else:
            fix = {"deadline": round_up(2 * (timeout + high))}
        text = "no-time-to-retry.wait" if wait >= deadline else "no-time-to-retry"
        yield Problem(text, {"timeout": timeout, "wait": wait, "deadline": deadline}, fix)

    def _outage(self) -> Iterator[Problem]:
        policy, assumptions, confidence = self.policy, self.assumptions, self.assumptions.confidence
        if self.survival is None or assumptions.outage is None:
            return
        # With no timeout a hang is never outlasted, which no-timeout reports.
        chance = min(self.survival) if policy.timeout else self.survival.at_once
        if chance >= confidence:
            return
        after, deadline = assumptions.after or 0, policy.deadline or inf
        waiting = sum(high for _, high in self._waits)
        if ends_at_once(policy, after):
            variant = ".too-long"
        elif deadline <= max(assumptions.outage + (assumptions.latency or 0), after):
            variant = ".asked" if deadline <= after else ".deadline"
        elif chance < self.survival.at_once:
            variant = ".hanging-late" if policy.deadline else ".hanging"
        elif policy.retries == 0:
            variant = ".no-retries"
        else:
            variant = ".late" if waiting >= deadline or not self.retries else ""
        values: dict[str, str | float] = {
            "outage": assumptions.outage,
            "chance": formatting.percent_against(chance, confidence, self._locale),
            "confidence": formatting.percent(confidence, self._locale, places=5),
            "after": after,
            "most": policy.max_retry_after or 0,
            "timeout": policy.timeout or 0,
            "deadline": deadline,
            "waiting": waiting,
        }
        yield Problem(f"short-of-outage{variant}", values, None)

    def _breaker(self) -> Iterator[Problem]:
        """Finds a breaker that one call's own failures would open while it has retries left."""
        breaker, attempts = self.policy.breaker, self.retries + 1
        if breaker is None or breaker.wait or "breaker" in self._too_few:
            return
        threshold = "failures" if breaker.failure_rate is None else "min_calls"
        failures = getattr(breaker, threshold)
        shortest = [low for low, _ in self._waits[:failures]]
        if len(shortest) < failures or shortest[-1] >= breaker.cooldown:
            return
        if breaker.failure_rate is None or sum(shortest[:-1]) < breaker.window:
            # Fewer retries would give up sooner in an outage that the call is meant to outlast.
            raised = {"breaker": _own_settings(breaker) | {threshold: attempts}}
            fix: Fix = raised if self.assumptions.outage else {"retries": failures - 1}
            values = self._numbers(failures=failures, attempts=attempts)
            yield Problem("breaker-cuts-retries", values | {"cooldown": breaker.cooldown}, fix)

    def _shared_parts(self) -> Iterator[Problem]:
        """Finds the parts of the guard that can end concurrent calls before the outage is over."""
        policy, limit_found = self.policy, False
        for part, most in sorted(self._too_few.items(), key=lambda item: item[1]):
            own_finding = part in ("breaker", "budget")
            if limit_found and not own_finding:
                continue
            limit_found |= not own_finding
            when = self._words["when"]["several" if most else "single"]
            values: dict[str, str | float] = {
                "when": when.format_map(self._numbers(count=most + 1)),
                "outage": self.assumptions.outage or 0,
                "deadline": policy.deadline or 0,
            }
            if own_finding:
                text = f"{part}-cuts-retries.shared"
            elif (text := f"limit-cuts-retries.{part}") not in self._words["findings"]:
                text, values["limit"] = "limit-cuts-retries", self._words["notes"]["parts"][part]
            yield Problem(text, values, self._fix_for_sharing(part))

    def _fix_for_sharing(self, part: str) -> Fix | None:
        """The change after which this part leaves the assumed calls alone. No limit is raised."""
        policy, assumptions, breaker = self.policy, self.assumptions, self.policy.breaker
        if part == "breaker" and breaker and breaker.failure_rate is None:
            failures = (assumptions.callers or inf) * most_failures(policy, assumptions)
            if failures < inf:
                return {"breaker": _own_settings(breaker) | {"failures": int(failures) + 1}}
        if part in ("breaker", "budget"):
            return {part: False}
        if part in ("pause", "cooldown"):
            return None
        if part == "max_waiting":
            return {part: None}
        if part == "gives-up":
            retries = min((assumptions.outage or 0) / (policy.cap or inf), MAX_RETRIES)
            return {"retries": ceil(retries)}
        return {"deadline": None, "retries": policy.retries or self.retries}

    def _request(self) -> Iterator[Problem]:
        assumptions, client = self.assumptions, self.assumptions.client
        if not self.retries:
            return
        careful = client and client.safe_methods
        if not assumptions.safe_to_repeat and (assumptions.outage or not careful):
            values = self._numbers(attempts=self.retries + 1) | {"method": assumptions.method}
            text = "unsafe-method.once" if careful else "unsafe-method"
            yield Problem(text, values, {"idempotency_key": True})
        transient = TRANSIENT_STATUSES | ({KEYED_STATUS} if assumptions.idempotency_key else set())
        if permanent := [status for status in assumptions.statuses if status not in transient]:
            kept = sorted(transient.intersection(assumptions.statuses) or TRANSIENT_STATUSES)
            values = {"lasting": ", ".join(map(str, permanent)), "kept": ", ".join(map(str, kept))}
            yield Problem("permanent-status", values, {"statuses": kept})

    def _layers(self) -> Iterator[Problem]:
        layers, attempts = self.assumptions.layers, self.retries + 1
        missing = [part for part in ("breaker", "budget") if not getattr(self.policy, part)]
        if layers > 1 and self.retries and missing:
            values = self._numbers(layers=layers, attempts=attempts, calls=attempts**layers)
            if self.assumptions.outage:
                yield Problem("layers.outage", values, {"layers": 1})
            else:
                yield Problem("layers", values, dict.fromkeys(missing, True))


def _own_settings(breaker: Breaker) -> Fix:
    """The settings in which a breaker differs from the default one."""
    return dict(sorted(asdict(breaker).items() - asdict(Breaker()).items()))
