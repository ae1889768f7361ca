// A crowd that fails at one moment and keeps failing: when its retries reach the service.

import { backoff, honouring } from "../model/backoff.js";
import { generator } from "../model/random.js";

/** @import { Policy } from "../model/resources.js" */

export const CLIENTS = 1000;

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
  const draw = generator();
  const nows = new Float64Array(CLIENTS);
  const drawn = new Float64Array(CLIENTS).fill(policy.initial);
  for (let retry = 1, running = true; running && retry <= (policy.retries ?? Infinity); retry++) {
    const wait = backoff(policy, retry);
    running = false;
    for (let client = 0; client < CLIENTS; client++) {
      const at = draw();
      drawn[client] = wait(drawn[client], at);
      nows[client] += honouring(policy, drawn[client], after, at);
      if (nows[client] >= end) continue;
      running = true;
      // A sum such as 0.1 + 0.2 + 0.4 must not land just before its window.
      counts[Math.min(windows - 1, Math.floor(nows[client] / window + 1e-9))]++;
    }
  }
  return counts;
}
