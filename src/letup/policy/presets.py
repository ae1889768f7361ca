"""The built-in policies. They are in a data file because the calculator page shows them too."""

import json
import pkgutil
from typing import Any

from letup.policy.validation import choice


def presets() -> dict[str, dict[str, Any]]:
    """Each preset's name, with the settings in which it differs from the defaults."""
    table: dict[str, dict[str, Any]] = json.loads(pkgutil.get_data(__name__, "presets.json") or b"")
    return table


def preset_settings(name: str) -> dict[str, Any]:
    """The settings of one preset. An unknown name raises `PolicyError`."""
    table = presets()
    return table[choice("preset", name, table)]
