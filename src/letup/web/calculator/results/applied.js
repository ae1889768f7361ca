// After a button has changed the settings: what became of the main figures, beside Undo.

import { byId, html } from "../../dom.js";
import { duration, number, percentAgainst } from "../../formatting.js";
import { translate } from "../language.js";

/** @import { Plan } from "../model/report.js" */

/** @type {(Plan | null)[]} */
let plans = [];

byId("dismiss").addEventListener("click", hideApplied);

/**
 * @param {Plan} plan
 * @returns {Record<string, string>} by the name of each figure's label
 */
function mainFigures({ attempts, total, reviewed: { survival, assured }, assumptions, findings }) {
  const chance = survival ? percentAgainst(Math.min(...survival), assumptions.confidence) : "";
  const unsure = survival && Math.min(...survival) > 0 && !assured;
  return {
    total: attempts ? duration(total.mean) : translate("total.endless"),
    chance: unsure ? `${chance} (${translate("applied.unsure")})` : chance,
    findings: number(findings.length),
  };
}

export function hideApplied() {
  byId("applied").hidden = true;
}

/**
 * @param {Plan | null} before
 * @param {Plan | null} after
 */
export function showApplied(before, after) {
  plans = [before, after];
  redrawApplied();
  byId("applied").hidden = false;
}

export function redrawApplied() {
  const [was = {}, now = {}] = plans.map((plan) => (plan ? mainFigures(plan) : {}));
  const lines = Object.entries(now).map(([name, figure]) => {
    const from = was[name] && was[name] !== figure ? `${was[name]} → ` : "";
    return (
      figure && html("li", {}, `${translate(`applied.${name}`)}: ${from}`, html("b", {}, figure))
    );
  });
  byId("applied-figures").replaceChildren(...lines.filter(Boolean));
}
