"""The page's arithmetic, findings and code are held to Python's."""

import json
import math
import re
from contextlib import suppress

import pytest

import letup
from letup import formatting
from letup.planning.assumptions import Assumptions
from letup.planning.checks import Review
from letup.planning.codegen import source as code
from letup.planning.findings import CODES, findings
from letup.planning.report import report
from letup.planning.resources import TEMPLATES
from letup.planning.tuning import TUNED, best_policy
from letup.planning.verdict import verdict
from letup.policy import PolicyError
from letup.policy.units import duration
from letup.web.bundler import link
from letup.web.document import source
from tests.web.cases import case, fragment
from tests.web.reading import follow, spaced, texts

POLICIES, BATCHES = 140, 2
DRAWN_EVERY = 7
"""Drawing takes most of the time, so most policies only go through the model."""
ORDINARY = {"initial": 1, "cap": 30, "retries": 6}
EXTREMES = [
    ({"cap": None, "retries": 1000, "multiplier": 10}, {"outage": 1e6, "layers": 100}),
    ({"cap": None, "retries": 700, "jitter": "decorrelated"}, {}),
    ({"cap": None, "retries": 40, "multiplier": 1e300, "deadline": 1e9}, {"outage": 100}),
    ({"initial": 1e-9, "cap": 1e-6, "timeout": 1e22}, {"latency": 1e23}),
    ({"retries": 10**6, "deadline": 600, "timeout": 5, "jitter": "equal"}, {"outage": 500}),
    ({"initial": 0.1, "multiplier": 1, "retries": 10, "jitter": "none"}, {"outage": 1}),
    ({"timeout": 20, "deadline": 10}, {"outage": 0, "retry_after": 0}),
]

# The page shows three digits, so a second copy of its modules gives the figures in full.
PROBE = """
import { readFragment } from "./calculator/inputs/link.js";
import { readDuration } from "./calculator/inputs/numbers.js";
import { readEntries, requestOf } from "./calculator/inputs/values.js";
import { source } from "./calculator/model/codegen.js";
import { report } from "./calculator/model/report.js";
import { bestPolicy, tunedSettings } from "./calculator/model/tuning.js";
globalThis.readDuration = readDuration;
globalThis.resultsOf = (link, languages) => {
  const { policy, assumptions } = requestOf(readEntries(readFragment(link).entries).values);
  const { schedule, reviewed, ...plan } = report(policy, assumptions);
  const found = assumptions.outage && bestPolicy(assumptions, policy).policy;
  return {
    plan: { ...plan, policy: undefined, assumptions: undefined },
    tuned: found ? tunedSettings(found) : null,
    listings: languages.map((language) => source(policy, assumptions, language)),
  };
};
"""
# All in one task and out of sight, since laying each case out would take most of the time.
READ = """([links, languages, every]) => {
  const all = (selector) => [...document.querySelectorAll(selector)].map((one) => one.textContent);
  const draw = (link) => {
    history.replaceState(null, "", link);
    dispatchEvent(new Event("hashchange"));
    const listings = languages.map((language) => {
      document.getElementById(`${language}-tab`).click();
      return all("#listing")[0];
    });
    return [all("#figures dd"), all("#table td"), all("#findings .heading + p"), listings];
  };
  document.body.hidden = true;
  const seen = links.map((link, index) => ({
    ...resultsOf(link, languages),
    drawn: index % every ? null : draw(link),
  }));
  document.body.hidden = false;
  return JSON.stringify(seen).replaceAll("\\u00a0", " ");
}"""


@pytest.fixture(scope="module")
def page(tab):
    script = link("probe.js", lambda name: PROBE if name == "probe.js" else source(name))
    tab.evaluate(f"() => {{ {script} }}")
    return tab


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, part in parts for k, v in leaves(part, f"{path}.{key}").items()}


def differences(found, expected):
    def agree(one, other):
        numbers = isinstance(one, float | int) and isinstance(other, float | int)
        return math.isclose(one, other, rel_tol=2e-5) if numbers else one == other

    pairs = {path: (found.get(path, "?"), expected.get(path, "?")) for path in found | expected}
    return {path: pair for path, pair in pairs.items() if not agree(*pair)}


def shown(seconds):
    return formatting.duration(float("inf") if seconds is None else seconds)


def read(page, cases):
    links = [fragment(*one) for one in cases]
    return json.loads(page.evaluate(READ, [links, list(TEMPLATES), DRAWN_EVERY]))


def with_goal(seed):
    """A seeded case, of which one in five limits the whole call and one in ten each wait."""
    settings, given = case(seed)
    if given["outage"] and seed % 5 == 0:
        given["within"] = round(given["outage"] * (1.3 + seed % 3), 3)
        given["longest"] = None if seed % 2 else round(given["outage"] / 5, 3)
    return settings, given


def suggestion(policy, assumptions):
    with suppress(PolicyError):
        if assumptions.outage:
            found = best_policy(assumptions, policy)
            return {name: getattr(found, name) for name in TUNED}
    return None


def compare(page, cases):
    for one, results in zip(cases, read(page, cases), strict=True):
        check(*one, **results)


def check(settings, given, plan, tuned, listings, drawn):
    policy, assumptions = letup.Policy(**settings), Assumptions(**given)
    expected, address = report(policy, assumptions), fragment(settings, given)
    del expected["policy"]
    assert not differences(leaves(plan), leaves(expected)), address
    assert not differences(leaves(tuned), leaves(suggestion(policy, assumptions))), address
    assert listings == [code(policy, assumptions, name) for name in TEMPLATES]
    if drawn:
        figures, cells, messages, shown_code = drawn
        assert list(map(spaced, figures)) == [
            shown(plan["total"][name]) for name in ("min", "mean", "p50", "p95", "p99", "max")
        ]
        for row in plan["retries"][:10]:
            line = "|".join(shown(row[name]) for name in ("min", "mean", "max"))
            assert line in spaced("|".join(cells)), address
        assert messages == [found["message"] for found in expected["findings"]]
        assert shown_code == listings


@pytest.mark.parametrize("batch", range(BATCHES))
def test_seeded_policies_get_pythons_figures_findings_suggestion_and_code(page, batch):
    compare(page, [with_goal(seed) for seed in range(batch, POLICIES, BATCHES)])


@pytest.mark.parametrize(("settings", "assumptions"), EXTREMES)
def test_extremes_get_pythons_results_and_no_broken_number(page, settings, assumptions):
    compare(page, [(ORDINARY | settings, assumptions)])
    drawn = page.eval_on_selector_all("#results > :not(#code)", "all => all.map(e => e.outerHTML)")
    assert not re.findall("NaN|Infinity|undefined|null|∞", "".join(drawn))


def test_findings_and_verdicts_in_russian_are_pythons(page):
    cases = [case(seed) for seed in range(16)]
    page.click("#languages [lang=ru]")
    seen = read(page, cases)
    page.click("#languages [lang=en]")
    for (settings, given), results in zip(cases, seen, strict=True):
        policy, assumptions = letup.Policy(**settings), Assumptions(**given)
        review = Review(policy, assumptions, "ru")
        assert [found["message"] for found in results["plan"]["findings"]] == [
            spaced(found["message"]) for found in findings(review, language="ru")
        ]
        assert results["plan"]["verdict"] == verdict(review, "ru")
        assert results["listings"] == [code(policy, assumptions, it, "ru") for it in TEMPLATES]


def test_the_seeded_policies_meet_every_finding():
    met = set()
    for settings, assumptions in map(case, range(POLICIES)):
        review = Review(letup.Policy(**settings), Assumptions(**assumptions))
        met |= {problem.code for problem in review.problems}
    assert met == set(CODES)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"retries": None}, "never gives up"),
        ({"retries": 1001}, "Up to 1,000 retries"),
        ({"retries": None, "deadline": 1e6}, "time for over 1,000 retries"),
    ],
)
def test_what_python_cannot_plan_is_refused(page, settings, words):
    with pytest.raises(PolicyError):
        letup.plan(letup.Policy(**ORDINARY | settings))
    follow(page, fragment(ORDINARY | settings, {}))
    assert words in texts(page, "#retries-problem")[0]
    assert page.is_hidden("#results")


def test_a_duration_is_read_as_python_reads_it(page):
    numbers = "1|1.5|1,5|,5|1.|30 000|1,500|1.500|0,500|1,000,000|1.000,5|1'000|1_000|1e3|1e999|-1"
    numbers += "|-0|+2|1 5|1..5|0x10|nan|inf|"
    units = ["", "ms", " S", "us", " minutes", "m30s", "h 5", "d", " weeks"]
    typed = [number + unit for number in numbers.split("|") for unit in units]

    def in_python(text):
        try:
            return duration("wait", text)
        except PolicyError:
            return None

    read = "all => all.map(text => { try { return readDuration(text, 1) } catch { return null } })"
    found = dict(zip(typed, page.evaluate(read, typed), strict=True))
    assert not differences(found, {text: in_python(text) for text in typed})
