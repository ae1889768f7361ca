import { timeoutFor } from "./checks.js";
import { chances, retriesNeeded } from "./outage.js";
import { SHARED } from "./resources.js";
import { roundDown, roundUp } from "./round_times.js";
import { MAX_RETRIES } from "./schedule.js";
import { within as bounded, waits } from "./waits.js";

/** @import { Assumptions, Policy } from "./resources.js" */

const { usual, blip } = SHARED.rules;
const MEAN_SHARE = 0.75;

/**
 * The policy that `letup tune` chooses, or which limit is too tight and what it is up against.
 * @param {Assumptions} given
 * @returns {{ policy: Policy } | { tooTight: "within" | "waits", time: number }}
 */
export function bestPolicy(given) {
  const assumptions = { ...given, retry_after: null };
  const [outage, latency, { first, longest }] = [given.outage ?? 0, given.latency ?? 0, given];
  const within = given.within ?? roundUp(outage + Math.max(outage / 2, usual.cap, 4 * latency));
  const timeout = timeoutFor(latency) || Math.min(usual.timeout, roundDown((within - outage) / 3));
  const needed = outage + Math.max(timeout, 0) + latency;
  if (within <= needed || within === Infinity) return { tooTight: "within", time: needed };
  let cap = Math.min(roundDown(within - needed), longest ?? Math.max(roundDown(outage / 4), first));

  /**
   * @param {number} multiplier
   * @param {number} cap
   * @returns {Policy}
   */
  const policy = (multiplier, cap) => ({
    ...SHARED.defaults,
    ...{ initial: Math.min(first, cap), multiplier, cap, jitter: "equal" },
    ...{ timeout, deadline: within },
  });
  const possible = outage <= MEAN_SHARE * cap * MAX_RETRIES;
  const retries = possible && retriesNeeded(policy(3, cap), assumptions, MAX_RETRIES);
  if (!retries) return { tooTight: "waits", time: cap };
  const multiplier = retriesNeeded(policy(2, cap), assumptions, retries) ? 2 : 3;
  while (retriesNeeded(policy(multiplier, roundDown(0.99 * cap)), assumptions, retries)) {
    cap = roundDown(0.99 * cap);
  }
  return { policy: { ...policy(multiplier, cap), retries } };
}

/**
 * How promptly the policy notices the end of a blip, of a shorter outage, and of this one.
 * @param {Policy} policy
 * @param {number} outage
 */
export function recoveries(policy, outage) {
  const shorter = [blip, roundDown(outage / 4)].filter((length) => length <= outage / 2);
  const lengths = [...new Set([...shorter, outage])].sort((one, other) => one - other);
  return lengths.map((length) => recovery(policy, length));
}

/**
 * @param {Policy} policy
 * @param {number} outage
 */
function recovery(policy, outage) {
  const [endless, each] = [{ ...policy, deadline: null }, waits(policy, 0)];
  let [start, earliest, latest, max] = [0, 0, 0, 0];
  for (const chance of chances(endless, { outage, retry_after: null }, false, 2 * MAX_RETRIES)) {
    if (earliest >= outage) break;
    const wait = each.next().value;
    start += (1 - chance) * wait.mean;
    max = Math.max(max, Math.min(latest, outage) + wait.max - outage);
    [earliest, latest] = [earliest + wait.min, latest + wait.max];
  }
  return { outage, mean: bounded(start - outage, 0, max), max };
}
