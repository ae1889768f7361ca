// The settings that `letup tune` would choose for the outage, and how promptly they recover.

import { byId, html } from "../../dom.js";
import { duration, percent } from "../../formatting.js";
import { reveal } from "../inputs/form.js";
import { translate } from "../language.js";
import { completeFix } from "../model/findings.js";
import { bestPolicy, recoveries } from "../model/tuning.js";
import { fixButton } from "./fix_button.js";

/** @import { Entries } from "../inputs/fields.js" */
/** @import { Plan } from "../model/report.js" */
/** @import { Assumptions } from "../model/resources.js" */

/** @param {Assumptions} assumptions */
function search(assumptions) {
  const found = bestPolicy(assumptions);
  return "policy" in found
    ? { ...found, recovery: recoveries(found.policy, assumptions.outage ?? 0) }
    : found;
}

/** @param {ReturnType<typeof recoveries>} recovery */
function recoveryTable(recovery) {
  const titles = ["tuning.outage", "figures.mean", "figures.max"].map((name) => translate(name));
  const rows = recovery.map(({ outage, mean, max }) =>
    html("tr", {}, ...[outage, mean, max].map((time) => html("td", {}, duration(time)))),
  );
  return html(
    "table",
    {},
    html("caption", {}, translate("tuning.recovery")),
    html(
      "thead",
      {},
      html("tr", {}, ...titles.map((title) => html("th", { scope: "col" }, title))),
    ),
    html("tbody", {}, ...rows),
  );
}

/**
 * @param {string} name
 * @param {string} text
 */
function linkToField(name, text) {
  const button = html("button", { type: "button", class: "plain" }, translate(text));
  button.addEventListener("click", () => reveal(name).focus());
  return button;
}

/**
 * Returns the function that takes the new plan.
 * @param {(changes: Entries) => void} onFix
 */
export function buildTuning(onFix) {
  // Most edits leave the goal as it is, and then the search is not repeated.
  let goal = "";
  /** @type {ReturnType<typeof search>} */
  let found;

  /**
   * @param {Plan} plan
   * @returns {[note: string, ...parts: Node[]]}
   */
  function contents({ assumptions, reviewed }) {
    const { outage, confidence, latency } = assumptions;
    if (!outage) return [translate("tuning.noOutage"), linkToField("outage", "tuning.enter")];
    if (goal !== JSON.stringify(assumptions)) found = search(assumptions);
    goal = JSON.stringify(assumptions);
    const change = linkToField("within", "tuning.change");
    if ("tooTight" in found) {
      return [translate(`tuning.${found.tooTight}`, { time: duration(found.time) }), change];
    }
    const { initial, multiplier, cap, retries, jitter, timeout, deadline } = found.policy;
    const fix = { initial, multiplier, cap, retries, jitter, timeout, deadline };
    const note = translate("tuning.note", {
      outage: duration(outage),
      confidence: percent(confidence, 5),
      within: duration(deadline ?? 0),
    });
    return [
      latency ? note : `${note} ${translate("tuning.guess")}`,
      fixButton(completeFix(reviewed, { code: "short-of-outage", fix }), onFix) ??
        html("p", {}, translate("tuning.same")),
      recoveryTable(found.recovery),
      change,
    ];
  }

  /** @param {Plan} plan */
  return (plan) => {
    const [note, ...parts] = contents(plan);
    byId("tuning-note").textContent = note;
    byId("tuned").replaceChildren(...parts);
  };
}
