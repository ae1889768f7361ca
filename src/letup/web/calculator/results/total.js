import { byId, html } from "../../dom.js";
import { duration, number, percent, percentAgainst } from "../../formatting.js";
import { translate } from "../language.js";
import { safeToRepeat } from "../model/checks.js";

/** @import { Plan } from "../model/report.js" */

const FIGURES = /** @type {const} */ (["min", "mean", "p50", "p95", "p99", "max"]);

/** @param {Plan} plan */
function findingsInBrief({ findings }) {
  return findings.length
    ? translate("findings.count", { count: findings.length })
    : translate("findings.zero");
}

/** @param {Plan} plan */
function headline({ total }) {
  if (total.min === total.max || total.mean === Infinity) return [duration(total.max), ""];
  const mean = duration(total.mean);
  return [
    mean,
    translate(total.max < Infinity ? "total.range" : "total.mean", { max: duration(total.max) }),
  ];
}

/** @param {Plan} plan */
export function totalInBrief(plan) {
  return `${translate("total.brief")} ${headline(plan).join(" ").trim()} · ${findingsInBrief(plan)}`;
}

/** @param {Plan} plan */
function chips(plan) {
  const { attempts, assumptions, findings, worst_case_calls } = plan;
  const advice = html(
    "button",
    { type: "button", class: `chip ${findings.length ? "warn" : "good"}` },
    findingsInBrief(plan),
  );
  advice.addEventListener("click", () => byId("advice").focus());
  const count =
    attempts === 1
      ? translate("total.oneAttempt")
      : translate("total.attempts", { count: attempts });
  return [
    html("span", { id: "attempts", class: "chip" }, count),
    assumptions.layers > 1 &&
      html(
        "span",
        { class: "chip" },
        translate("total.calls", { calls: number(worst_case_calls) }),
      ),
    advice,
  ];
}

/**
 * The chance of outlasting the outage in each way that a service can fail.
 * @param {Plan} plan
 */
function survival({ policy: { timeout }, assumptions: { outage, confidence }, reviewed }) {
  if (!reviewed.survival) return [];
  const cases = [
    translate("survival.atOnce"),
    translate(timeout ? "survival.hanging" : "survival.noTimeout", {
      timeout: duration(timeout ?? 0),
    }),
  ];
  const cut = reviewed.problems.some(({ code }) => code === "breaker-cuts-retries");
  const met = Math.min(...reviewed.survival) >= confidence;
  const items = reviewed.survival.map((chance, index) =>
    html(
      "li",
      { class: chance >= confidence && !cut ? "good" : "warn" },
      html("b", {}, percentAgainst(chance, confidence)),
      ` ${cases[index]}`,
    ),
  );
  const goal = { outage: duration(outage ?? 0), confidence: percent(confidence, 5) };
  return [
    html("h3", {}, translate("survival.title", goal)),
    html("ul", {}, ...items),
    html(
      "p",
      { class: "note" },
      translate(`survival.${met ? (cut ? "cut" : "met") : "missed"}`, goal),
    ),
  ];
}

/** @param {Plan} plan */
export function showTotal(plan) {
  const { policy, assumptions, total, approximate, retries } = plan;
  const cutShort =
    total.max === policy.deadline ||
    retries.some(({ chance }) => chance < 1) ||
    policy.retries === null;
  const notes = [
    policy.timeout === null
      ? translate("total.waitsOnly")
      : translate("total.withTimeouts", { timeout: duration(policy.timeout) }),
    policy.deadline !== null &&
      cutShort &&
      translate("total.cut", { deadline: duration(policy.deadline) }),
    approximate && total.min < total.max && translate("total.sampled"),
    total.max === Infinity && translate("total.overflows"),
    plan.attempts > 1 &&
      !safeToRepeat(assumptions) &&
      translate("total.unsafe", { method: assumptions.method }),
    plan.schedule.waitTooLong && translate("total.waitTooLong"),
  ];
  byId("total-note").textContent = notes.filter(Boolean).join(" ");
  const [figure, words] = headline(plan);
  byId("headline").replaceChildren(
    html("p", {}, html("b", {}, figure), ` ${words}`),
    html("div", { class: "chips" }, ...chips(plan)),
  );
  byId("survival").replaceChildren(...survival(plan));
  byId("figures").replaceChildren(
    ...FIGURES.map((name) =>
      html(
        "div",
        {},
        html("dt", {}, translate(`figures.${name}`)),
        html("dd", {}, duration(total[name])),
      ),
    ),
  );
}
