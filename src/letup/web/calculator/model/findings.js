import { duration, filled } from "../../formatting.js";
import { review } from "./checks.js";
import { changesToOutlast } from "./outage_fix.js";
import { SHARED, texts } from "./resources.js";
import { Unplannable } from "./schedule.js";

/** @import { Problem, Review } from "./checks.js" */
/** @import { Fix } from "./resources.js" */

/** @typedef {{ code: string, message: string, mend: Fix, advice: boolean }} Finding */

/**
 * @param {Review} reviewed
 * @returns {Finding[]}
 */
export function findings(reviewed) {
  return reviewed.problems.map((problem) => {
    const { code, text, values } = problem;
    const mend = completeFix(reviewed, problem);
    const proposed = { ...problem.fix, ...mend };
    const message = filled(texts().findings[text], (name) => {
      const value = values[name] ?? proposed[name.replace("new_", "")];
      return typeof value === "number" ? duration(value) : value;
    });
    return { code, message, mend, advice: SHARED.rules.advice.includes(code) };
  });
}

/**
 * The problem's own fix, and the fixes of whatever that would break. Empty if there is none.
 * @param {Review} before
 * @param {Pick<Problem, "code" | "fix">} problem
 * @returns {Fix}
 */
export function completeFix(before, problem) {
  const tolerated = new Set(before.problems.map(({ code }) => code));
  tolerated.delete(problem.code);
  /** @type {Fix} */
  const fix = {};
  let [after, remaining] = [before, problem];
  for (const _ of Object.keys(texts().titles)) {
    const step = remaining.fix ?? changesToOutlast(after.policy, after.assumptions);
    Object.assign(fix, step);
    if (!Object.keys(step).length || Object.values(step).includes(Infinity)) break;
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
      const now = Object(before.policy);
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
  return review({ ...policy, ...fix }, { ...assumptions, ...fix });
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
