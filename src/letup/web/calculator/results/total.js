import { byId, html } from "../../dom.js";
import { duration, number, percentAgainst } from "../../formatting.js";
import { fieldsWithSlips } from "../inputs/slips.js";
import { current } from "../inputs/steps.js";
import { translate } from "../language.js";
import { safeToRepeat } from "../model/checks.js";
import { askToCheck } from "./doubts.js";

/** @import { Plan } from "../model/report.js" */

const FIGURES = /** @type {const} */ (["min", "mean", "p50", "p95", "p99", "max"]);

/** @param {Plan} plan */
function findingsInBrief({ findings }) {
  return findings.length
    ? translate("findings.count", { count: findings.length })
    : translate("findings.zero");
}

/** @param {Plan} plan */
function headline({ total, attempts }) {
  if (attempts === null) return [translate("total.endless"), ""];
  if (total.min === total.max || total.mean === Infinity) return [duration(total.max), ""];
  const mean = duration(total.mean);
  return [
    mean,
    translate(total.max < Infinity ? "total.range" : "total.mean", { max: duration(total.max) }),
  ];
}

/** @param {Plan} plan */
export function totalInBrief(plan) {
  const [slip] = fieldsWithSlips(current());
  const rest = slip ? askToCheck(slip) : findingsInBrief(plan);
  return `${translate("total.brief")} ${headline(plan).join(" ").trim()} · ${rest}`;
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
    attempts === null
      ? translate("total.unlimited")
      : translate(attempts === 1 ? "total.oneAttempt" : "total.attempts", { count: attempts });
  return [
    html("span", { id: "attempts", class: "chip" }, count),
    assumptions.layers > 1 &&
      worst_case_calls !== null &&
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
function survival({ policy: { timeout }, assumptions: { outage, confidence }, reviewed, verdict }) {
  if (!reviewed.survival || !verdict) return [];
  const cases = [
    translate("survival.atOnce"),
    translate(timeout ? "survival.hanging" : "survival.noTimeout", {
      timeout: duration(timeout ?? 0),
    }),
  ];
  const items = reviewed.survival.map((chance, index) =>
    html(
      "li",
      { class: chance >= confidence && reviewed.assured ? "good" : "warn" },
      html("b", {}, percentAgainst(chance, confidence)),
      ` ${cases[index]}`,
    ),
  );
  return [
    html("h3", {}, translate("survival.title", { outage: duration(outage ?? 0) })),
    html("ul", {}, ...items),
    html("p", { class: reviewed.assured ? "note" : "notice" }, verdict.message),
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
    plan.attempts === null && translate("total.firstOnly", { count: retries.length }),
    plan.attempts !== 1 &&
      !policy.client &&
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
  byId("figures-note").hidden = total.min === total.max;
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
