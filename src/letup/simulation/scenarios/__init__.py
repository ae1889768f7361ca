"""The scenarios that can be simulated, one in each file."""

from collections.abc import Mapping
from dataclasses import fields

from letup.errors import InputError, unknown_name
from letup.policy.validation import check_known
from letup.simulation.conditions import Conditions, read
from letup.simulation.scenarios.contention import Contention
from letup.simulation.scenarios.herd import Herd
from letup.simulation.scenarios.layers import Layers
from letup.simulation.scenarios.limit import HiddenLimit
from letup.simulation.scenarios.outage import OutageScenario
from letup.simulation.scenarios.scenario import Scenario

_KINDS: tuple[type[Scenario], ...] = (Herd, OutageScenario, Layers, HiddenLimit, Contention)
SCENARIOS = {kind.name: kind for kind in _KINDS}


def scenario_named(name: object) -> type[Scenario]:
    kind = SCENARIOS.get(name.strip().lower()) if isinstance(name, str) else None
    if kind is None:
        raise unknown_name("scenario", name, SCENARIOS)
    return kind


def make_scenario(name: object, conditions: Mapping[str, object]) -> Scenario:
    """The scenario, with its defaults wherever a condition is missing or `None`."""
    kind = scenario_named(name)
    check_known("condition", conditions, Conditions.__annotations__)
    given = {condition: value for condition, value in conditions.items() if value is not None}
    taken = [field.name for field in fields(kind)]
    for condition in given:
        if condition not in taken:
            raise InputError(f"{kind.name} has no {condition}: it takes {', '.join(taken)}")
    return kind(**read(given))
