// The retry formulas of other clients, as in planning/clients.py. Here a policy carries its client.

import { pageData } from "../../dom.js";
import { bounds, capOf, honouring } from "./backoff.js";

/** @import { Fix, Policy } from "./resources.js" */

/**
 * @typedef {object} Client the attributes of `OtherClient`
 * @property {string} name
 * @property {string} title
 * @property {Fix} settings
 * @property {Record<string, string>} own_names
 * @property {string} remarks
 * @property {Record<string, { title?: string, remarks?: string }>} translations
 * @property {string[]} aliases
 * @property {number} low
 * @property {number} high
 * @property {number} added
 * @property {boolean} at_least_initial
 * @property {boolean} at_most_cap
 * @property {boolean} first_at_once
 * @property {boolean} whole_seconds
 * @property {number} retry_after
 * @property {boolean} safe_methods
 * @property {boolean} own_jitter false once one of letup's has replaced it
 */

/** @type {Record<string, Client>} */
export const CLIENTS = pageData().clients;

/**
 * The client with its texts in the language of the page.
 * @param {string} name
 * @returns {Client}
 */
export function clientNamed(name) {
  return {
    ...CLIENTS[name],
    ...CLIENTS[name].translations[document.documentElement.lang],
    own_jitter: true,
  };
}

/**
 * The wait before `retry` as a function of a draw from 0 to 1, and the draws at which it bends.
 * @param {Client} client
 * @param {Policy} policy
 * @param {number} after
 * @param {number} retry
 * @returns {[wait: (at: number) => number, ...bends: number[]]}
 */
export function clientWait(client, policy, after, retry) {
  if (after) return [(at) => honouring(policy, 0, Math.min(after, client.retry_after), at)];
  if (retry === 1 && client.first_at_once) return [() => 0];
  const initial = client.whole_seconds
    ? Math.min(Math.max(Math.floor(policy.initial), 1), capOf(policy))
    : policy.initial;
  const [nominal] = bounds({ ...policy, initial, jitter: "none" }, retry);
  const delay = Math.min(client.whole_seconds ? Math.floor(nominal) : nominal, Number.MAX_VALUE);
  const low = client.low * delay;
  const width = Math.min(client.high * delay + client.added, Number.MAX_VALUE) - low;
  const least = client.at_least_initial ? initial : 0;
  const most = client.at_most_cap ? capOf(policy) : Infinity;
  return [
    (at) => Math.min(Math.max(low + width * at, least), most),
    ...[least, most].map((limit) => (limit - low) / width),
  ];
}

/**
 * The policy with `changes` made. A jitter among them replaces the formula of its client.
 * @param {Policy} policy
 * @param {Fix} changes
 * @returns {Policy}
 */
export function changed(policy, changes) {
  if (!policy.client || !changes.jitter) return { ...policy, ...changes };
  const client = {
    ...policy.client,
    ...{ low: Object({ full: 0, equal: 0.5 })[changes.jitter] ?? 1, high: 1, added: 0 },
    ...{ at_least_initial: false, first_at_once: false, whole_seconds: false, own_jitter: false },
  };
  return { ...policy, ...changes, client };
}
