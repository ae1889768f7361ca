// After a button has changed the settings: what became of the main figures, and a way to undo it.

import { byId, html } from "../../dom.js";
import { duration, number, percentAgainst } from "../../formatting.js";
import { translate } from "../language.js";

/** @import { Plan } from "../model/report.js" */

byId("undo").addEventListener("click", () => history.back());
byId("dismiss").addEventListener("click", hideApplied);

/**
 * @param {Plan} plan
 * @returns {Record<string, string>} by the name of each figure's label
 */
function mainFigures({ total, reviewed: { survival }, assumptions, findings }) {
  return {
    total: duration(total.mean),
    chance: survival ? percentAgainst(Math.min(...survival), assumptions.confidence) : "",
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
  const [was, now] = [before, after].map((plan) => (plan ? mainFigures(plan) : {}));
  const lines = Object.entries(now).map(([name, figure]) => {
    const from = was[name] && was[name] !== figure ? `${was[name]} → ` : "";
    return (
      figure && html("li", {}, `${translate(`applied.${name}`)}: ${from}`, html("b", {}, figure))
    );
  });
  byId("applied-figures").replaceChildren(...lines.filter(Boolean));
  byId("applied").hidden = false;
}
