"""Builds the HTML report of a simulation. Python prepares the figures, and the page draws them."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from letup.formatting import ENGLISH, duration
from letup.simulation.results import charts
from letup.simulation.results.columns import PEAK, SUCCEEDED
from letup.simulation.results.metrics import PEAK_WINDOW
from letup.simulation.results.sentences import policy_line
from letup.simulation.scenarios.scenario import Scenario
from letup.web.document import document

_BODY = """<main class="page stack" id="report"></main>
<noscript><p class="page">This report draws its charts with JavaScript.</p></noscript>"""


def report(scenario: Scenario, simulation: Mapping[str, Any], own_policy: bool = False) -> str:
    """The page. `own_policy` says that the user gave a policy, which is then marked."""
    results = simulation["results"]
    capacity = scenario.max_rate()
    load = charts.attempts_per_second(results, capacity)
    load_title, notes = "Attempts a second", [f"Each point covers {duration(load.step)}."]
    if PEAK in scenario.columns:
        # The chart is of the figure in the table, so that the peak is its tallest spike.
        load, load_title = charts.whole(results, "peak"), f"Retries in {duration(PEAK_WINDOW)}"
        capacity = capacity and capacity * PEAK_WINDOW
        notes.append("Retries are drawn from when the server is up.")
    if (runs := scenario.metrics().runs) > 1:
        notes.append(f"A line is the mean of {runs:,} runs, and stops at their mean time.")
    # The bars are of the figures that decide the winner, without those in which all are alike.
    leading = sorted(
        dict.fromkeys((*scenario.ranking, *scenario.columns)),
        key=lambda column: len({column.text(result) for result in results}) == 1,
    )[:2]
    most = max(result["succeeded"] for result in results)
    any_success = any(result["succeeded"] for result in results)
    down_from, down_to = scenario.downtime() or (0, 0)
    data = {
        "title": scenario.title,
        **{key: simulation[key] for key in ("scenario", "description", "conclusion", "reason")},
        "seed": str(simulation["seed"]),
        "results": [
            {
                **{key: result[key] for key in ("name", "about")},
                "yours": own_policy and result["yours"],
                "behind": result["succeeded"] < most and f"{SUCCEEDED.text(result)} succeed",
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
        "leading": [scenario.columns.index(column) for column in leading],
        "notes": [*notes, *charts.cut_off(results, load)],
        "locales": {"en": ENGLISH._asdict()},
        "loadTitle": load_title,
        "load": asdict(load),
        "ends": asdict(charts.per_second(results, "succeeded" if any_success else "failed")),
        "ending": "Successes" if any_success else "Failures",
        "latency": asdict(charts.whole(results, "latency")),
        "capacity": capacity,
        "outage": {"from": down_from, "to": min(down_to, load.seconds)} if down_to else None,
    }
    return document(
        title=f"{scenario.title} · letup",
        entry="report_page/main.js",
        styles=["report_page/report.css"],
        body=_BODY,
        data=data,
    )
