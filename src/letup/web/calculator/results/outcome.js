// The right-hand side: the results, or the input errors that prevent them.

import { byId, html } from "../../dom.js";
import { reveal } from "../inputs/form.js";
import { Unreadable } from "../inputs/numbers.js";
import { requestOf } from "../inputs/values.js";
import { translate } from "../language.js";
import { notes, source } from "../model/codegen.js";
import { report } from "../model/report.js";
import { MAX_RETRIES, Unplannable } from "../model/schedule.js";
import { showCrowds } from "./crowds.js";
import { showDistribution } from "./distribution.js";
import { showFindings } from "./findings.js";
import { buildListing } from "./listing.js";
import { buildSchedule } from "./schedule.js";
import { buildSummaryLine } from "./summary_line.js";
import { showTotal, totalInBrief } from "./total.js";
import { showTuning } from "./tuning.js";

/** @import { Entries } from "../inputs/fields.js" */
/** @import { Problems, Values } from "../inputs/values.js" */

/**
 * @param {string} name
 * @param {Unreadable} problem
 */
function problemItem(name, { reason, values }) {
  const button = html("button", { type: "button", class: "plain" }, translate(`fields.${name}.0`));
  button.addEventListener("click", () => reveal(name).focus());
  return html("li", {}, button, translate(`problems.${reason}`, values));
}

/**
 * Returns the function that draws the results, and returns the plan or the errors in the fields.
 * @param {(changes: Entries) => void} onFix
 */
export function buildOutcome(onFix) {
  const showSchedule = buildSchedule();
  const showCode = buildListing();
  const showSummaryLine = buildSummaryLine();

  /** @param {Problems} problems */
  function showProblems(problems) {
    byId("problem-card").hidden = problems.size === 0;
    byId("problem-list").replaceChildren(...[...problems].map((one) => problemItem(...one)));
    for (const [name, { reason, values }] of [...problems].slice(0, 1)) {
      showSummaryLine(
        `${translate(`fields.${name}.0`)}: ${translate(`problems.${reason}`, values)}`,
      );
    }
    return { plan: null, problems };
  }

  /** @param {Values} values */
  function showResults(values) {
    const { policy, assumptions } = requestOf(values);
    const plan = report(policy, assumptions);
    showProblems(new Map());
    showTotal(plan);
    showSchedule(plan);
    showDistribution(plan);
    showCrowds(plan);
    showFindings(plan, onFix);
    showTuning(plan, onFix);
    showCode((language) => ({
      code: source(policy, assumptions, language),
      notes: notes(policy, assumptions, language),
    }));
    showSummaryLine(totalInBrief(plan));
    return plan;
  }

  /**
   * @param {Values} values
   * @param {Problems} problems
   */
  return (values, problems) => {
    if (problems.size) return showProblems(problems);
    try {
      return { plan: showResults(values), problems };
    } catch (error) {
      if (!(error instanceof Unplannable)) throw error;
      const problem = new Unreadable(error.message, { most: MAX_RETRIES });
      return showProblems(new Map([["retries", problem]]));
    }
  };
}
