// Every input of the page. Names are those of `letup plan`'s flags. A link leaves out most fields
// that are at their `start`, so a change to one needs a new version in link.js.

import { CLIENTS } from "../model/clients.js";

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {"duration" | "number" | "count" | "statuses" | "choice" | "switch"} kind
 * @property {string} start the text in the field on a fresh page
 * @property {"client" | "main" | "limits" | "service" | "request" | "protection" | "tuning"} group
 * @property {"ms" | "s" | "times" | "percent"} [unit] what a bare number means
 * @property {boolean} [linkedInMs] in a version 1 link, a bare number is milliseconds
 * @property {boolean} [optional] may be left empty, for none
 * @property {string} [empty] names the text that an empty field shows, if that is not "none"
 * @property {boolean} [noneIsTyped] the slider stops before none, which alone would be an error
 * @property {boolean} [positive] 0 is invalid
 * @property {number} [least]
 * @property {number} [most]
 * @property {number[]} [steps] the values that the slider and the arrow keys go through
 * @property {string[]} [options]
 */

/** @typedef {Record<string, string>} Entries what is typed in each field, by its name */

export const JITTERS = ["none", "full", "equal", "decorrelated"];

const SECONDS = [1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 900, 1800, 3600];
const COUNTS = Array.from({ length: 21 }, (_, count) => count);

/** @type {Pick<Field, "kind" | "unit" | "steps" | "optional" | "start" | "linkedInMs">} */
const LONG = { kind: "duration", unit: "s", steps: SECONDS, optional: true, start: "" };
/** @type {typeof LONG} */
const SHORT = {
  ...LONG,
  steps: [0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, ...SECONDS],
  linkedInMs: true,
};
/** @type {Pick<Field, "kind" | "options" | "start">} */
const SWITCH = { kind: "switch", options: ["true", "false"], start: "false" };

/** @type {Field[]} */
export const FIELDS = [
  {
    name: "like",
    group: "client",
    kind: "choice",
    options: ["none", ...Object.keys(CLIENTS)],
    start: "none",
  },

  { name: "initial", group: "main", ...SHORT, optional: false, start: "1s" },
  {
    name: "multiplier",
    group: "main",
    kind: "number",
    unit: "times",
    least: 1,
    steps: [1, 1.1, 1.2, 1.25, 1.3, 1.4, 1.5, 1.6, 1.75, 2, 2.25, 2.5, 3, 3.5, 4, 5, 6, 8, 10],
    start: "2",
  },
  { name: "cap", group: "main", ...SHORT, start: "30s" },
  {
    name: "retries",
    group: "main",
    kind: "count",
    optional: true,
    empty: "unlimited",
    noneIsTyped: true,
    steps: [...COUNTS, 25, 30, 40, 50, 100],
    start: "6",
  },
  { name: "timeout", group: "main", ...SHORT, positive: true },
  { name: "outage", group: "main", ...LONG },
  {
    name: "jitter",
    group: "main",
    kind: "choice",
    options: [...JITTERS, "own"],
    start: "full",
  },

  { name: "deadline", group: "limits", ...SHORT, positive: true },
  { name: "max-retry-after", group: "limits", ...LONG, start: "5min" },
  {
    name: "retry-after-jitter",
    group: "limits",
    kind: "number",
    unit: "percent",
    most: 100,
    steps: [0, 10, 20, 25, 50, 100],
    start: "0",
  },

  {
    name: "confidence",
    group: "service",
    kind: "number",
    unit: "percent",
    positive: true,
    most: 100,
    steps: [50, 75, 80, 90, 95, 99, 99.9, 100],
    start: "99",
  },
  {
    name: "callers",
    empty: "any",
    group: "service",
    kind: "count",
    optional: true,
    least: 1,
    steps: [1, 2, 5, 10, 20, 50, 100, 1000],
    start: "",
  },
  { name: "retry-after", group: "service", ...LONG },
  { name: "latency", group: "service", ...SHORT },

  {
    name: "method",
    group: "request",
    kind: "choice",
    options: ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"],
    start: "GET",
  },
  { name: "idempotency-key", group: "request", ...SWITCH },
  {
    name: "status",
    group: "request",
    kind: "statuses",
    optional: true,
    empty: "default",
    start: "",
  },
  {
    name: "layers",
    group: "request",
    kind: "count",
    least: 1,
    most: 100,
    steps: COUNTS.slice(1),
    start: "1",
  },

  { name: "breaker", group: "protection", ...SWITCH },
  {
    name: "breaker-failures",
    group: "protection",
    kind: "count",
    least: 1,
    steps: COUNTS.slice(1),
    start: "5",
  },
  { name: "budget", group: "protection", ...SWITCH },
  { name: "adaptive", group: "protection", ...SWITCH },
  {
    name: "concurrency",
    group: "protection",
    kind: "count",
    optional: true,
    least: 1,
    steps: [1, 2, 4, 8, 16, 32, 64, 128, 256],
    start: "",
  },

  { name: "within", group: "tuning", ...LONG, empty: "default", positive: true },
  { name: "first", group: "tuning", ...LONG, positive: true, optional: false, start: "1s" },
  { name: "longest", group: "tuning", ...LONG, empty: "default", positive: true },
];

/** @returns {Entries} */
export function startingEntries() {
  return Object.fromEntries(FIELDS.map(({ name, start }) => [name, start]));
}
