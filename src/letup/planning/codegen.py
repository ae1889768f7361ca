"""Generates source code for a policy, from the files in templates/.

In a template, `{{name}}` is replaced by a value as a literal. The lines `%if name`, `%if not name`,
`%if name=text`, `%else` and `%end` keep or drop the lines between them, and may nest. A name alone
is true unless its value is none, false or zero. `{{#name}}` is a comment's text from texts/, and
the line `%notes MARK` becomes the `notes`, as comments that start with MARK.
"""

import json
import re
from decimal import Decimal
from typing import Any

from letup.core.http_semantics import IDEMPOTENT_METHODS, KEYED_STATUS
from letup.core.retry.backoff import DECORRELATED_GROWTH
from letup.planning.assumptions import Assumptions
from letup.planning.nearest import nearest_policy
from letup.planning.resources import TEMPLATES, template, texts
from letup.policy import Policy
from letup.policy.units import PerPeriod
from letup.policy.validation import choice

_WORDS = {  # none, false and true
    "python": ("math.inf", "False", "True"),
    "letup": ("None", "False", "True"),
    "javascript": ("Infinity", "false", "true"),
    "toml": ('"none"', "false", "true"),
}
_TIMES = ("initial", "cap", "timeout", "deadline", "max_retry_after")
_SHARED_LIMITS = ("breaker", "budget", "adaptive", "concurrency", "rate", "quotas", "max_waiting")
_COMMENT_LINE = ".{1,92}(?: |$)"


def source(policy: Policy, assumptions: Assumptions, language: str, spoken: str = "en") -> str:
    """The code in the programming `language`, with its comments in the `spoken` one."""
    language = choice("code", language, TEMPLATES)
    remarks = notes(policy, assumptions, language, spoken)
    if assumptions.client:
        policy = nearest_policy(policy, assumptions.client)
    values = _values(policy, assumptions)
    lines, holding = [], []
    for line in template(language).splitlines(keepends=True):
        if line.startswith("%if "):
            holding.append(_holds(line.removeprefix("%if ").strip(), values))
        elif line.startswith("%else"):
            holding[-1] = not holding[-1]
        elif line.startswith("%end"):
            holding.pop()
        elif line.startswith("%notes "):
            wrapped = (part for note in remarks for part in re.findall(_COMMENT_LINE, note))
            lines += [f"{line.split()[1]} {part.strip()}\n" for part in wrapped]
        elif all(holding):
            lines.append(line)

    def filled(name: re.Match[str]) -> str:
        comment: str | None = texts(spoken)["comments"][name[2]] if name[1] else None
        return comment or _literal(values[name[2]], language)

    return re.sub(r"\{\{(#?)(\w+)\}\}", filled, "".join(lines))


def notes(policy: Policy, assumptions: Assumptions, language: str, spoken: str = "en") -> list[str]:
    """Sentences on where the code differs from the plan. There are none if it does not."""
    words, found = texts(spoken)["notes"], []
    language = choice("code", language, TEMPLATES)
    if assumptions.client:
        found.append(words["nearest"].format(client=assumptions.client.title))
    left_out = [words["parts"][name] for name in _SHARED_LIMITS if getattr(policy, name)]
    if left_out and language in ("python", "javascript"):
        found.append(words["leaves_out"].format(parts=", ".join(left_out)))
        if assumptions.layers > 1 and policy.retries != 0:
            found.append(words["layers"])
        if language == "javascript":
            found.append(words["proxy"])
    own_statuses = assumptions.statuses != Assumptions().statuses
    if language == "toml" and (assumptions.idempotency_key or own_statuses):
        found.append(words["request"])
    if not assumptions.safe_to_repeat and policy.retries != 0:
        found.append(words["one_attempt"].format(method=assumptions.method))
    return found


def _values(policy: Policy, assumptions: Assumptions) -> dict[str, Any]:
    values = vars(policy) | {"quotas": policy.as_dict()["quotas"]}
    if isinstance(policy.rate, PerPeriod):
        values["rate"] = policy.rate.text
    for name in _TIMES:
        seconds = values[name]
        values[f"{name}_ms"] = None if seconds is None else float(f"{seconds * 1000:.15g}")
    for name in ("budget", "breaker"):
        if part := values[name]:
            usual = vars(type(part)())
            changed = {key: value for key, value in vars(part).items() if value != usual[key]}
            values[name] = changed or True
    return values | {
        "random": policy.jitter != "none" or policy.retry_after_jitter,
        "growth": DECORRELATED_GROWTH,
        "method": assumptions.method,
        "idempotency_key": assumptions.idempotency_key,
        "keyed_status": KEYED_STATUS,
        "statuses": list(assumptions.statuses),
        "own_statuses": assumptions.statuses != Assumptions().statuses,
        "methods": sorted(IDEMPOTENT_METHODS),
    }


def _holds(condition: str, values: dict[str, Any]) -> bool:
    if condition.startswith("not "):
        return not _holds(condition.removeprefix("not "), values)
    name, equals, text = condition.partition("=")
    value = values[name]
    return str(value) == text if equals else bool(value)


def _literal(value: object, language: str) -> str:
    if value is None or isinstance(value, bool):
        return _WORDS[language][0 if value is None else 1 + value]
    if isinstance(value, float):
        return _number(value)
    if isinstance(value, list):
        return ", ".join(_literal(item, language) for item in value)
    if isinstance(value, dict):
        pair, table = ("{} = {}", "{{ {} }}") if language == "toml" else ('"{}": {}', "{{{}}}")
        return table.format(", ".join(pair.format(k, _literal(value[k], language)) for k in value))
    return json.dumps(value)


def _number(value: float) -> str:
    """Writes a number as JavaScript does, which Python and TOML can read too."""
    digits = Decimal(repr(value)).normalize()
    return format(digits, "f" if not value or 1e-6 <= value < 1e21 else "e")
