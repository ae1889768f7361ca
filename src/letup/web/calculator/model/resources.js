// The data of `letup.planning.resources`. The other files here repeat the Python modules of the same
// names, where the methods are explained; tests hold the two to the same results.

import { pageData } from "../../dom.js";

/**
 * @typedef {object} Policy
 * @property {number} initial
 * @property {number} multiplier
 * @property {number | null} cap
 * @property {number | null} retries
 * @property {string} jitter
 * @property {number | null} timeout
 * @property {number | null} deadline
 * @property {number | null} max_retry_after
 * @property {number} retry_after_jitter
 * @property {boolean | { failures: number }} breaker the page offers none of its other settings
 * @property {boolean} budget
 * @property {boolean} adaptive
 * @property {number | null} concurrency
 * @property {import("./clients.js").Client} [client] whose formula replaces letup's
 */

/**
 * @typedef {object} Assumptions
 * @property {number | null} outage
 * @property {number} confidence
 * @property {number | null} callers
 * @property {number | null} latency
 * @property {number | null} retry_after
 * @property {number} layers
 * @property {string} method
 * @property {boolean} idempotency_key
 * @property {number[]} statuses
 * @property {number | null} within with `first` and `longest`, the goal of `letup tune`
 * @property {number} first
 * @property {number | null} longest
 */

/** @typedef {Record<string, any>} Fix settings to change, by their names in Python */

/**
 * @type {{
 *   texts: Record<string, any>, templates: Record<string, string>, rules: Record<string, any>,
 *   transient_statuses: number[], keyed_status: number, idempotent_methods: string[],
 *   defaults: Policy, breaker: { failures: number, cooldown: number },
 *   budget: { reserve: number, window: number }, adaptive_outage_wait: number
 * }}
 */
export const SHARED = pageData().planning;

/** The texts that Python has too, in the language of the page. */
export function texts() {
  return SHARED.texts[document.documentElement.lang];
}
