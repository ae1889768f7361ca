"""Loads the planner's texts, thresholds and templates, which the calculator page also uses."""

import json
import pkgutil
from functools import cache
from typing import Any

from letup.core.adaptive.guarantees.outage import OUTAGE_WAIT
from letup.core.http_semantics import IDEMPOTENT_METHODS, KEYED_STATUS, TRANSIENT_STATUSES
from letup.formatting import Locale
from letup.policy import Breaker, Budget, Policy

LANGUAGES = ("en", "ru")
TEMPLATES = ("python", "javascript", "letup", "toml")


def _read(name: str) -> str:
    return (pkgutil.get_data(__name__, name) or b"").decode().replace("\r\n", "\n")


@cache
def table(name: str) -> dict[str, Any]:
    found: dict[str, Any] = json.loads(_read(name))
    return found


def texts(language: str) -> dict[str, Any]:
    return table(f"texts/{language}.json")


def locale(language: str) -> Locale:
    return Locale(*(texts(language)[name] for name in Locale._fields))


def rules() -> dict[str, Any]:
    """The thresholds of the findings, and the values that their fixes propose."""
    return table("rules.json")


def template(name: str) -> str:
    return _read(f"templates/{name}.txt")


def shared_data() -> dict[str, Any]:
    """Everything of the planner's that the calculator page needs, as JSON data."""
    return {
        "texts": {language: texts(language) for language in LANGUAGES},
        "templates": {name: template(name) for name in TEMPLATES},
        "rules": rules(),
        "transient_statuses": sorted(TRANSIENT_STATUSES),
        "keyed_status": KEYED_STATUS,
        "idempotent_methods": sorted(IDEMPOTENT_METHODS),
        "defaults": Policy().as_dict(),
        "breaker": vars(Breaker()),
        "budget": vars(Budget()),
        "adaptive_outage_wait": OUTAGE_WAIT,
    }
