// The settings that `letup tune` would choose for the outage, and how promptly they recover.

import { byId, html } from "../../dom.js";
import { duration, filled, number, percent } from "../../formatting.js";
import { reveal } from "../inputs/form.js";
import { translate } from "../language.js";
import { callersOf } from "../model/checks.js";
import { texts } from "../model/resources.js";
import { bestPolicy, recoveries, tunedSettings } from "../model/tuning.js";
import { tightest } from "../model/verdict.js";
import { fixButton } from "./fix_button.js";

/** @import { Entries } from "../inputs/fields.js" */
/** @import { Plan } from "../model/report.js" */
/** @import { Policy } from "../model/resources.js" */

/** @type {Record<string, string>} the field to change, where it is not named as its cause is */
const FIELD_OF_CAUSE = { unsafe: "idempotency-key", "gives-up": "adaptive", pause: "deadline" };

/** @type {WeakMap<Policy, ReturnType<typeof recoveries>>} most edits find the same policy again */
const knownRecoveries = new WeakMap();

/**
 * @param {string} name
 * @param {Record<string, string>} values
 */
function sentence(name, values) {
  return filled(texts().suggestion[name], (blank) => values[blank]);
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
    html("caption", {}, texts().suggestion.recovery),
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
  const button = html("button", { type: "button", class: "plain" }, text);
  button.addEventListener("click", () => reveal(name).focus());
  return button;
}

/** @param {string} name */
function changeField(name) {
  return linkToField(name, sentence("change", { field: translate(`fields.${name}.0`) }));
}

/**
 * @param {Plan} plan
 * @param {(changes: Entries) => void} onFix
 * @returns {[note: string, ...parts: Node[]]}
 */
function contents({ policy, assumptions }, onFix) {
  const { outage, confidence, latency } = assumptions;
  const { causes } = texts().verdict;
  if (!outage) {
    return [translate("tuning.noOutage"), linkToField("outage", translate("tuning.enter"))];
  }
  const found = bestPolicy(assumptions, policy);
  if ("why" in found) {
    const { why, field, time, within } = found;
    const values = { time: duration(time), within: duration(within), cause: causes[why] };
    return [sentence(why in causes ? "blocked" : why, values), changeField(field)];
  }
  const reviewed = callersOf(found.policy, assumptions, found.policy.retries ?? 0);
  const [cause, callers] = tightest(reviewed) ?? ["", Infinity];
  const values = {
    outage: duration(outage),
    confidence: percent(confidence, 5),
    within: duration(found.policy.deadline ?? 0),
    cause: causes[cause],
  };
  if (!callers) return [sentence("blocked", values), changeField(FIELD_OF_CAUSE[cause] ?? cause)];
  const notes = [
    sentence(found.policy.deadline ? "goal" : "goal.no-deadline", values),
    !reviewed.assured &&
      sentence(callers > 1 ? "several" : "one", { ...values, callers: number(callers) }),
    !latency && policy.timeout === null && translate("tuning.guess"),
  ];
  const recovery =
    knownRecoveries.get(found.policy) ??
    recoveries(found.policy, outage, assumptions.retry_after ?? 0);
  knownRecoveries.set(found.policy, recovery);
  // A jitter is set even if its name is the same: it replaces another client's formula.
  const now = Object({ ...policy, ...(policy.client && { jitter: null }) });
  const settings = Object.entries(tunedSettings(found.policy));
  const fix = Object.fromEntries(settings.filter(([name, value]) => value !== now[name]));
  return [
    notes.filter(Boolean).join(" "),
    fixButton(fix, onFix) ?? html("p", {}, translate("tuning.same")),
    recoveryTable(recovery),
    linkToField("within", translate("tuning.change")),
  ];
}

/**
 * @param {Plan} plan
 * @param {(changes: Entries) => void} onFix
 */
export function showTuning(plan, onFix) {
  const [note, ...parts] = contents(plan, onFix);
  byId("tuning-note").textContent = note;
  byId("tuned").replaceChildren(...parts);
}
