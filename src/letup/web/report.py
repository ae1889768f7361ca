"""Builds the HTML report of a simulation. Python prepares the figures, and the page draws them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from letup.formatting import ENGLISH
from letup.simulation.results import charts
from letup.simulation.results.columns import SUCCEEDED
from letup.simulation.results.sentences import Result, label, policy_line
from letup.simulation.results.winner import method, rank
from letup.simulation.scenarios.scenario import Scenario
from letup.web.document import document

_BODY = """<main class="page stack" id="report"></main>
<noscript><p class="page">This report draws its charts with JavaScript.</p></noscript>"""


def report(scenario: Scenario, simulation: Mapping[str, Any], own_policy: bool = False) -> str:
    """The page. `own_policy` says that the user gave a policy, which is then marked."""
    results = simulation["results"]
    any_success = any(result["succeeded"] for result in results)
    ending = ("succeeded", "successes") if any_success else ("failed", "failures")
    load, ends = scenario.load_chart(results), charts.per_second(results, *ending)
    latency = charts.mean_latency(results)
    most = max(SUCCEEDED.shown(result) or 0 for result in results)
    down_from, down_to = scenario.downtime() or (0, 0)
    data = {
        "title": scenario.title,
        **{key: simulation[key] for key in ("scenario", "description", "conclusion", "reason")},
        "seed": str(simulation["seed"]),
        "results": [
            {
                "name": label(result),
                "about": result["about"],
                "yours": own_policy and result["yours"] and result["name"] != "yours",
                "behind": SUCCEEDED.shown(result) != most,
                "best": result["name"] in simulation["winners"],
                "policy": policy_line(result["policy"]),
            }
            for result in results
        ],
        "columns": [
            {
                "heading": column.heading,
                "values": [column.value(result) for result in results],
                "texts": [column.text(result) for result in results],
                "reached": [
                    column.at_least(result) if (value := column.value(result)) is None else value
                    for result in results
                ],
                "kind": column.kind,
                "note": column.note,
            }
            for column in scenario.columns
        ],
        "leading": _leading(scenario, results),
        "method": method(scenario.ranking),
        "notes": charts.notes(results, (load, ends, latency), scenario.metrics().runs),
        "locales": {"en": ENGLISH._asdict()},
        "load": asdict(load),
        "ends": asdict(ends),
        "latency": asdict(latency),
        "outage": {"from": down_from, "to": min(down_to, load.seconds)} if down_to else None,
    }
    return document(
        title=f"{scenario.title} · letup",
        entry="report_page/main.js",
        styles=["report_page/report.css"],
        body=_BODY,
        data=data,
    )


def _leading(scenario: Scenario, results: Sequence[Result]) -> list[int]:
    """The two columns to draw as bars: the last that chose the winner, then others that differ."""
    deciding = [one.column for one in rank(results, scenario.ranking).rounds if one.dropped]
    others = sorted(
        (*scenario.ranking, *scenario.columns),
        key=lambda column: len({column.text(result) for result in results}) == 1,
    )
    return list(dict.fromkeys(map(scenario.columns.index, (*deciding[-2:], *others))))[:2]
