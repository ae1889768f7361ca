import { filled, number, percent } from "../../formatting.js";
import { texts } from "./resources.js";

/** @import { Review } from "./checks.js" */

/**
 * What most restricts the number of calls for which the chances hold, and that number.
 * @param {Pick<Review, "callers">} reviewed
 * @returns {[cause: string, callers: number] | undefined}
 */
export function tightest({ callers }) {
  return Object.entries(callers).sort((one, other) => one[1] - other[1])[0];
}

/**
 * Whether the goal `holds`, the most `callers` that have the chances, and a `message`.
 * @param {Review} reviewed
 */
export function verdict(reviewed) {
  const { survival, assured, assumptions } = reviewed;
  if (survival === null) return null;
  const words = texts().verdict;
  const [cause, callers] = tightest(reviewed) ?? ["", null];
  const met = Math.min(...survival) >= assumptions.confidence;
  const sentences = [
    (assured || !met) && words[met ? "met" : "missed"],
    callers === null ? met && words.any : words[["none", "one"][callers] ?? "several"],
  ];
  /** @type {Record<string, string>} */
  const values = {
    confidence: percent(assumptions.confidence, 5),
    callers: number(callers ?? 0),
    cause: words.causes[cause],
  };
  const message = filled(sentences.filter(Boolean).join(" "), (name) => values[name]);
  return { holds: met && assured, callers, message };
}
