"""One retry and rate-limit policy for flaky services: plan it, simulate it, run it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from letup import fetch as fetch
    from letup import http as http
    from letup import idempotency as idempotency
    from letup import jobs as jobs
    from letup import otel as otel
    from letup import testing as testing
    from letup.core.verdict import Fatal, Throttled, Transient
    from letup.errors import (
        AttemptTimeout,
        CircuitOpen,
        DeadlineExceeded,
        Deadlock,
        Error,
        GaveUp,
        InDoubt,
        QueueFull,
        StoreError,
    )
    from letup.guard import Guard, retry
    from letup.limiters import Limiter, RateLimiter
    from letup.planning import plan
    from letup.policy import Breaker, Budget, Policy, PolicyError
    from letup.runtime.calls.blocks import Attempt
    from letup.runtime.calls.costs import settle
    from letup.runtime.decision import Decision, decide
    from letup.runtime.delay import delay
    from letup.runtime.maps.state import Outcome
    from letup.runtime.scope import deadline, remaining
    from letup.runtime.stats import Stats
    from letup.runtime.telemetry.events import Event
    from letup.simulation import simulate
else:
    # Each name loads on first use, so a program or a command pays only for the parts it needs.
    _NAMES_BY_MODULE = {
        "core.verdict": "Fatal Throttled Transient",
        "planning": "plan",
        "policy": "Breaker Budget Policy PolicyError",
        "runtime.calls.blocks": "Attempt",
        "runtime.calls.costs": "settle",
        "runtime.maps.state": "Outcome",
        "runtime.decision": "Decision decide",
        "runtime.delay": "delay",
        "errors": (
            "AttemptTimeout CircuitOpen DeadlineExceeded Deadlock Error GaveUp InDoubt QueueFull "
            "StoreError"
        ),
        "runtime.telemetry.events": "Event",
        "guard": "Guard retry",
        "limiters": "Limiter RateLimiter",
        "runtime.scope": "deadline remaining",
        "runtime.stats": "Stats",
        "simulation": "simulate",
    }
    _MODULES = {
        name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()
    }

    def __getattr__(name):
        if name in ("fetch", "http", "idempotency", "jobs", "otel", "testing"):
            return import_module(f"letup.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module 'letup' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"letup.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__():
        return list({*globals(), *_MODULES})


__all__ = [
    "Attempt",
    "AttemptTimeout",
    "Breaker",
    "Budget",
    "CircuitOpen",
    "DeadlineExceeded",
    "Deadlock",
    "Decision",
    "Error",
    "Event",
    "Fatal",
    "GaveUp",
    "Guard",
    "InDoubt",
    "Limiter",
    "Outcome",
    "Policy",
    "PolicyError",
    "QueueFull",
    "RateLimiter",
    "Stats",
    "StoreError",
    "Throttled",
    "Transient",
    "deadline",
    "decide",
    "delay",
    "plan",
    "remaining",
    "retry",
    "settle",
    "simulate",
]
