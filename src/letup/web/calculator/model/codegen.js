import { filled } from "../../formatting.js";
import { DECORRELATED_GROWTH } from "./backoff.js";
import { safeToRepeat } from "./checks.js";
import { nearestPolicy } from "./nearest.js";
import { SHARED, texts } from "./resources.js";

/** @import { Policy, Assumptions } from "./resources.js" */

/** @type {Record<string, string[]>} none, false and true */
const WORDS = {
  python: ["math.inf", "False", "True"],
  letup: ["None", "False", "True"],
  javascript: ["Infinity", "false", "true"],
  toml: ['"none"', "false", "true"],
};
const TIMES = /** @type {const} */ (["initial", "cap", "timeout", "deadline", "max_retry_after"]);
const SHARED_LIMITS = ["breaker", "budget", "adaptive", "concurrency", "rate"];
const COMMENT_LINE = /.{1,92}(?: |$)/g;

/**
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 * @param {string} language
 */
export function source(policy, assumptions, language) {
  const values = valuesOf(nearestPolicy(policy), assumptions);
  const [lines, holding] = [/** @type {string[]} */ ([]), /** @type {boolean[]} */ ([])];
  for (const line of SHARED.templates[language].split(/(?<=\n)/)) {
    if (line.startsWith("%if ")) holding.push(holds(line.slice("%if ".length).trim(), values));
    else if (line.startsWith("%else")) holding.push(!holding.pop());
    else if (line.startsWith("%end")) holding.pop();
    else if (line.startsWith("%notes ")) {
      const wrapped = notes(policy, assumptions, language).flatMap((it) => it.match(COMMENT_LINE));
      lines.push(...wrapped.map((part) => `${line.split(/\s/)[1]} ${part?.trim()}\n`));
    } else if (holding.every(Boolean)) lines.push(line);
  }
  return lines
    .join("")
    .replace(/\{\{(#?)(\w+)\}\}/g, (_, comment, name) =>
      comment ? texts().comments[name] : literal(values[name], language),
    );
}

/**
 * Sentences on where the code differs from the plan. There are none if it does not.
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 * @param {string} language
 * @returns {string[]}
 */
export function notes(policy, assumptions, language) {
  const [words, retried] = [texts().notes, policy.retries !== 0];
  const parts = SHARED_LIMITS.filter((name) => Object(policy)[name]).map((it) => words.parts[it]);
  const partial = parts.length > 0 && ["python", "javascript"].includes(language);
  const ownStatuses = String(assumptions.statuses) !== String(SHARED.transient_statuses);
  return [
    policy.client && filled(words.nearest, () => policy.client?.title ?? ""),
    partial && filled(words.leaves_out, () => parts.join(", ")),
    partial && assumptions.layers > 1 && retried && words.layers,
    partial && language === "javascript" && words.proxy,
    language === "toml" && (assumptions.idempotency_key || ownStatuses) && words.request,
    !safeToRepeat(assumptions) && retried && filled(words.one_attempt, () => assumptions.method),
  ].filter(Boolean);
}

/**
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 * @returns {Record<string, unknown>}
 */
function valuesOf(policy, { method, idempotency_key, statuses }) {
  const milliseconds = TIMES.map((name) => {
    const seconds = policy[name];
    return [`${name}_ms`, seconds && Number((seconds * 1000).toPrecision(15))];
  });
  return {
    ...policy,
    ...Object.fromEntries(milliseconds),
    random: policy.jitter !== "none" || policy.retry_after_jitter,
    growth: DECORRELATED_GROWTH,
    method,
    idempotency_key,
    keyed_status: SHARED.keyed_status,
    statuses,
    own_statuses: String(statuses) !== String(SHARED.transient_statuses),
    methods: SHARED.idempotent_methods,
  };
}

/**
 * @param {string} condition
 * @param {Record<string, unknown>} values
 * @returns {boolean}
 */
function holds(condition, values) {
  if (condition.startsWith("not ")) return !holds(condition.slice("not ".length), values);
  const [name, text] = condition.split("=");
  const value = values[name];
  return text === undefined ? Boolean(value) : String(value) === text;
}

/**
 * @param {unknown} value
 * @param {string} language
 * @returns {string}
 */
function literal(value, language) {
  if (value === null) return WORDS[language][0];
  if (typeof value === "boolean") return WORDS[language][value ? 2 : 1];
  if (Array.isArray(value)) return value.map((item) => literal(item, language)).join(", ");
  if (typeof value === "object") {
    const { failures } = Object(value);
    return language === "toml" ? `{ failures = ${failures} }` : `{"failures": ${failures}}`;
  }
  return typeof value === "number" ? String(value) : JSON.stringify(value);
}
