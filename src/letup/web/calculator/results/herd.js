// A crowd that fails at one moment and keeps failing: when its retries reach the service.

import { backoff, honouring } from "../model/backoff.js";
import { clientWait } from "../model/clients.js";
import { generator } from "../model/random.js";
import { MAX_RETRIES } from "../model/schedule.js";

/** @import { Policy } from "../model/resources.js" */

export const CLIENTS = 1000;

/** @param {Policy} policy */
function hasOwnFormula({ client, jitter }) {
  return Boolean(client) && jitter !== "decorrelated";
}

/**
 * As `backoff`. Another client's wait already takes the server's into account.
 * @param {Policy} policy
 * @param {number} after
 * @param {number} retry
 * @returns {ReturnType<typeof backoff>}
 */
function waitBefore(policy, after, retry) {
  if (!policy.client || !hasOwnFormula(policy)) return backoff(policy, retry);
  const [wait] = clientWait(policy.client, policy, after, retry);
  if (!policy.client.whole_seconds) return (_, at) => wait(at);
  return (_, at) => Math.floor((wait(1) + 1) * at);
}

/**
 * How many retries arrive in each window, from the moment of the failure.
 * @param {Policy} policy
 * @param {number} after the wait that the server asks for
 * @param {number} window
 * @param {number} windows
 */
export function arrivals(policy, after, window, windows) {
  const counts = new Array(windows).fill(0);
  const end = Math.min(window * windows, policy.deadline ?? Infinity);
  const asked = hasOwnFormula(policy) ? 0 : after;
  const draw = generator();
  const nows = new Float64Array(CLIENTS);
  const drawn = new Float64Array(CLIENTS).fill(policy.initial);
  const retries = Math.min(policy.retries ?? Infinity, MAX_RETRIES);
  for (let retry = 1, running = true; running && retry <= retries; retry++) {
    const wait = waitBefore(policy, after, retry);
    running = false;
    for (let client = 0; client < CLIENTS; client++) {
      const at = draw();
      drawn[client] = wait(drawn[client], at);
      nows[client] += honouring(policy, drawn[client], asked, at);
      if (nows[client] >= end) continue;
      running = true;
      // A sum such as 0.1 + 0.2 + 0.4 must not land just before its window.
      counts[Math.min(windows - 1, Math.floor(nows[client] / window + 1e-9))]++;
    }
  }
  return counts;
}
