"""Seeded settings, as the keywords of `Policy` and of `letup.plan`, and their links."""

import random
from urllib.parse import urlencode

from letup.policy.model import JITTERS

TIMES = {"initial", "cap", "timeout", "deadline", "max_retry_after"}
TIMES |= {"outage", "latency", "retry_after", "within", "longest"}


def case(seed):
    draw = random.Random(seed)

    def time(low, high):
        return float(f"{low * (high / low) ** draw.random():.{draw.choice([1, 2, 3])}g}")

    def maybe(chance, value):
        return value if draw.random() < chance else None

    initial = 0 if draw.random() < 0.04 else time(0.005, 10)
    scale = initial or 1
    policy = {
        "initial": initial,
        "multiplier": draw.choice([1, 1.1, 1.5, 2, 2, 2, 3, 10]),
        "cap": maybe(0.8, draw.choice([initial, *[max(initial, time(scale, scale * 300))] * 6])),
        "retries": draw.choice([*range(13), *range(3, 9), 20, 35]),
        "jitter": JITTERS[seed % len(JITTERS)],
        "timeout": maybe(0.6, time(0.05, 60)),
        "deadline": maybe(0.45, time(scale, scale * 200)),
        "max_retry_after": draw.choice([300, 300, 300, None, 1]),
        "breaker": draw.random() < 0.3,
        "budget": draw.random() < 0.3,
        "adaptive": draw.random() < 0.1,
        "concurrency": maybe(0.1, draw.randint(1, 64)),
    }
    if initial and policy["deadline"] and draw.random() < 0.2:
        policy["retries"] = None
    assumptions = {
        "outage": maybe(0.6, time(scale / 2, scale * 100)),
        "confidence": draw.choice([0.99, 0.99, 0.5, 0.999]),
        "latency": maybe(0.4, time(0.05, 30)),
        "retry_after": maybe(0.25, time(scale / 4, scale * 10)),
        "layers": draw.choice([1, 1, 1, 2, 3, 30]),
        "method": draw.choice(["GET", "GET", "PUT", "POST", "PATCH"]),
        "idempotency_key": draw.random() < 0.3,
        "statuses": maybe(0.3, sorted(draw.sample([400, 404, 409, 429, 500, 503], 2))),
    }
    policy["retry_after_jitter"] = draw.choice([0, 0, 0.25, 1])
    if policy["breaker"] and draw.random() < 0.3:
        policy["breaker"] = {"failures": draw.choice([2, 8, 12])}
    assumptions["callers"] = maybe(0.15, draw.choice([1, 3, 50]))
    return policy, assumptions


def fragment(policy, assumptions):
    def text(name, value):
        if isinstance(value, list):
            return ",".join(map(str, value))
        if name in ("confidence", "retry_after_jitter"):
            return f"{value * 100:g}"
        return f"{value}s" if name in TIMES and value is not None else str(value).lower()

    names = {"statuses": "status"}
    settings = {"v": 1} | policy | assumptions
    if isinstance(breaker := settings.get("breaker"), dict):
        settings |= {"breaker": True, "breaker_failures": breaker["failures"]}
    return "#" + urlencode(
        {names.get(name, name.replace("_", "-")): text(name, settings[name]) for name in settings}
    )
