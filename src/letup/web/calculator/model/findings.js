import { duration, filled } from "../../formatting.js";
import { review } from "./checks.js";
import { changed } from "./clients.js";
import { changesToOutlast, keptToGoal } from "./outage_fix.js";
import { SHARED, texts } from "./resources.js";
import { Unplannable } from "./schedule.js";

/** @import { Review } from "./checks.js" */
/** @import { Fix } from "./resources.js" */

/** @typedef {{ code: string, message: string, mend: Fix, advice: boolean }} Finding */

/**
 * @param {Review} reviewed
 * @returns {Finding[]}
 */
export function findings(reviewed) {
  const { outage_findings, also_against_outage } = SHARED.rules;
  /** @type {Fix | undefined} the findings about the outage share one fix */
  let forOutage;
  return reviewed.problems.map((problem) => {
    const { code, text, values } = problem;
    const aboutOutage = reviewed.assumptions.outage && outage_findings.includes(code);
    if (aboutOutage) {
      forOutage ??= completeFix(reviewed, [...outage_findings, ...also_against_outage]);
    }
    const mend = (aboutOutage && forOutage) || completeFix(reviewed, [code]);
    const own = keptToGoal(problem.fix ?? {}, reviewed.policy, reviewed.assumptions);
    const message = filled(texts().findings[text], (name) => {
      const setting = name.replace("new_", "");
      const value = values[name] ?? mend[setting] ?? own[setting];
      return typeof value === "number" ? duration(value) : value;
    });
    return { code, message, mend, advice: SHARED.rules.advice.includes(code) };
  });
}

/**
 * The fixes of these findings, and of whatever those would break. Empty if there is none.
 * @param {Review} before
 * @param {string[]} codes
 * @returns {Fix}
 */
function completeFix(before, codes) {
  const tolerated = new Set(before.problems.map(({ code }) => code));
  for (const code of codes) tolerated.delete(code);
  /** @type {Fix} */
  const fix = {};
  let after = before;
  let [remaining] = before.problems.filter(({ code }) => !tolerated.has(code));
  for (const _ of Object.keys(texts().titles)) {
    const { policy, assumptions } = after;
    const wanted = remaining.fix ?? changesToOutlast(policy, assumptions);
    const step = keptToGoal(wanted, policy, assumptions);
    const tried = JSON.stringify({ ...fix, ...step }) === JSON.stringify(fix);
    if (tried || Object.values(step).includes(Infinity)) break;
    Object.assign(fix, step);
    try {
      after = reviewWith(before, fix);
    } catch (error) {
      if (!(error instanceof Unplannable)) throw error;
      fix.retries = after.retries || SHARED.rules.many_retries;
      after = reviewWith(before, fix);
    }
    if (outlastsLess(after, before)) tolerated.delete("short-of-outage");
    const next = after.problems.find(({ code }) => !tolerated.has(code));
    if (!next) {
      const now = Object({ ...before.policy, ...(before.policy.client && { jitter: null }) });
      return Object.fromEntries(Object.entries(fix).filter(([name, value]) => value !== now[name]));
    }
    remaining = next;
  }
  return {};
}

/**
 * @param {Review} before
 * @param {Fix} fix
 */
function reviewWith({ policy, assumptions }, fix) {
  return review(changed(policy, fix), { ...assumptions, ...fix });
}

/**
 * @param {Review} after
 * @param {Review} before
 */
function outlastsLess(after, { survival, assumptions }) {
  return after.survival?.some(
    (chance, index) => chance < Math.min(survival?.[index] ?? 0, assumptions.confidence),
  );
}
