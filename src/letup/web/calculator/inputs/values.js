// Converts between a field's text and its value.

import { duration } from "../../formatting.js";
import { CLIENTS, changed, clientNamed } from "../model/clients.js";
import { SHARED } from "../model/resources.js";
import { FIELDS } from "./fields.js";
import { plain, readDuration, readNumber, tidy, typeDuration, Unreadable } from "./numbers.js";

/** @import { Assumptions, Policy } from "../model/resources.js" */
/** @import { Entries, Field } from "./fields.js" */

/** @typedef {Record<string, any>} Values by field name; durations are seconds, and none is null */
/** @typedef {Map<string, Unreadable>} Problems by field name */

/** @type {Record<string, RegExp>} how people write each unit beside a number, in Russian too */
const SIGNS = { percent: /%$/, times: /^[x×*\u0445]|[x×\u0445]$/ };

/**
 * @param {Field} field
 * @param {string} text
 */
function readAmount(field, text) {
  const { kind, unit, positive, least = 0, most = Infinity } = field;
  const amount =
    kind === "duration"
      ? readDuration(text, unit === "ms" ? 1000 : 1)
      : readNumber(
          unit ? text.replace(SIGNS[unit], "") : text,
          kind === "count" ? "whole" : "number",
        );
  if (kind === "count" && !Number.isInteger(amount)) throw new Unreadable("whole");
  if (positive && !amount) throw new Unreadable("zero");
  if (amount < least) throw new Unreadable("least", { least });
  if (amount > most) throw new Unreadable("most", { most });
  return amount;
}

/** @param {string} text */
function readStatuses(text) {
  const words = text.split(/[ ,;]+/).filter(Boolean);
  if (!words.length || !words.every((word) => /^[1-5]\d\d$/.test(word))) {
    throw new Unreadable("status");
  }
  return [...new Set(words.map(Number))].sort((one, other) => one - other);
}

/**
 * @param {Field} field
 * @param {string} typed
 */
function readValue(field, typed) {
  if (field.kind === "choice") return typed;
  if (field.kind === "switch") return typed === "true";
  const text = tidy(typed);
  if (field.optional && ["", "none", "нет"].includes(text)) return null;
  if (!text) throw new Unreadable("empty");
  return field.kind === "statuses" ? readStatuses(text) : readAmount(field, text);
}

/**
 * The value of one field's text, or what is wrong with it.
 * @param {Field} field
 * @param {string} text
 */
export function readField(field, text) {
  try {
    return readValue(field, text);
  } catch (error) {
    if (error instanceof Unreadable) return error;
    throw error;
  }
}

/** @param {Entries} entries */
export function readEntries(entries) {
  /** @type {Values} */
  const values = {};
  /** @type {Problems} */
  const problems = new Map();
  for (const field of FIELDS) {
    const value = readField(field, entries[field.name]);
    if (value instanceof Unreadable) problems.set(field.name, value);
    else values[field.name] = value;
  }
  if (values.cap !== null && values.cap < values.initial) {
    problems.set("cap", new Unreadable("capUnderInitial", { initial: duration(values.initial) }));
  }
  return { values, problems };
}

/**
 * What to put in a field for it to mean `value`.
 * @param {Field} field
 * @param {unknown} value
 */
export function fieldText(field, value) {
  if (field.kind === "switch") return String(Boolean(value));
  if (typeof value === "number") return (field.kind === "duration" ? typeDuration : plain)(value);
  return Array.isArray(value) ? value.join(", ") : String(value ?? "");
}

/** @param {Field} field */
export function pythonName({ name }) {
  return name === "status" ? "statuses" : name.replaceAll("-", "_");
}

/**
 * The values as the arguments of `letup.plan`.
 * @param {Values} values
 * @returns {{ policy: Policy, assumptions: Assumptions }}
 */
export function requestOf(values) {
  /** @type {[any, any]} */
  const [policy, assumptions] = [{ ...SHARED.defaults }, {}];
  for (const field of FIELDS.filter(({ name }) => name !== "like")) {
    const [name, value] = [pythonName(field), values[field.name]];
    (name in policy ? policy : assumptions)[name] =
      field.unit === "percent" ? Number(plain(value / 100)) : value;
  }
  const failures = assumptions.breaker_failures;
  if (policy.breaker && failures !== SHARED.breaker.failures) policy.breaker = { failures };
  assumptions.statuses ??= SHARED.transient_statuses;
  if (values.like === "none") return { policy, assumptions };

  const { jitter } = policy;
  policy.client = clientNamed(values.like);
  policy.jitter = policy.client.settings.jitter;
  if (!policy.client.retry_after) assumptions.retry_after = null;
  return { policy: jitter === "own" ? policy : changed(policy, { jitter }), assumptions };
}

/**
 * The entries for settings that go by their names in Python, as in a preset.
 * @param {Record<string, unknown>} settings
 * @returns {Entries}
 */
export function entriesFor(settings) {
  /** @type {Record<string, unknown>} */
  const flat = { ...settings, breaker_failures: Object(settings.breaker).failures };
  return Object.fromEntries(
    FIELDS.flatMap((field) => {
      const value = flat[pythonName(field)];
      const shown = field.unit === "percent" ? 100 * Number(value) : value;
      return value === undefined ? [] : [[field.name, fieldText(field, shown)]];
    }),
  );
}

/**
 * The entries for another client's defaults.
 * @param {string} like
 */
export function entriesLike(like) {
  const { settings } = CLIENTS[like];
  return entriesFor({
    ...SHARED.defaults,
    max_retry_after: null,
    ...settings,
    like,
    jitter: "own",
  });
}
