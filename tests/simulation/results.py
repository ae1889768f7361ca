import json
import re

import letup
from letup.simulation.scenarios import SCENARIOS, make_scenario
from letup.web.report import report


def by_name(simulation):
    return {result["name"]: result for result in simulation["results"]}


def page_data(simulation, **options):
    """What the HTML report of a simulation draws."""
    scenario = make_scenario(simulation["scenario"], simulation["conditions"])
    page = report(scenario, simulation, **options)
    return json.loads(re.search('id="data">(.*?)</script>', page)[1])


def run(scenario, settings=None, **conditions):
    """Results by name, with `settings` laid over the scenario's own policy."""
    policy = letup.Policy(**{**SCENARIOS[scenario].starting_policy, **(settings or {})})
    return by_name(letup.simulate(scenario, policy, **conditions))
