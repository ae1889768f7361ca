import { honouring } from "./backoff.js";
import { changed } from "./clients.js";
import { chances, retriesNeeded, timeNeeded } from "./outage.js";
import { SHARED } from "./resources.js";
import { roundDown, roundUp } from "./round_times.js";
import { MAX_RETRIES } from "./schedule.js";
import { mayQueue } from "./sharing.js";
import { within as bounded, endsAtOnce, waits } from "./waits.js";

/** @import { Assumptions, Fix, Policy } from "./resources.js" */

/**
 * @typedef {object} NoFit
 * @property {"time" | "waits" | "asked" | "latency"} why
 * @property {string} field the one to relax
 * @property {number} time what it is up against
 * @property {number} within
 */

const { rules } = SHARED;
const { usual, blip } = rules;
const LOWER_CAPS = 36;
const MEAN_SHARE = 0.75;
const REMEMBERED = 32;

/** @type {Map<string, ReturnType<typeof search>>} */
const searches = new Map();

/**
 * The settings in which the policy that is found may differ from the one given.
 * @param {Policy} policy
 * @returns {Fix}
 */
export function tunedSettings({ initial, multiplier, cap, retries, jitter, timeout, deadline }) {
  return { initial, multiplier, cap, retries, jitter, timeout, deadline };
}

/**
 * A timeout with room for the service's slow responses, or else a guess that fits the call.
 * @param {Assumptions} assumptions
 * @param {number | null} deadline
 */
export function timeoutFor({ latency, within, outage, retry_after }, deadline) {
  if (latency) return rules.timeout_per_latency * latency;
  const allowed = Math.min(deadline ?? Infinity, within ?? Infinity);
  const used = outage ? outage + (retry_after ?? 0) : Infinity;
  const share = used < allowed ? (allowed - used) / 3 : allowed / 4;
  return Math.max(Math.min(usual.timeout, roundDown(share)), rules.short_timeout);
}

/**
 * The policy that `letup tune` chooses with what is `given`, or why none fits.
 * @param {Assumptions} assumptions
 * @param {Policy} given
 */
export function bestPolicy(assumptions, given, most = MAX_RETRIES) {
  const timeout = given.timeout ?? timeoutFor(assumptions, given.deadline);
  const base = changed(given, { ...tunedSettings(SHARED.defaults), jitter: "equal", timeout });
  base.deadline = given.deadline;
  // Several fixes share a search, and most edits leave its goal as it is.
  const goal = JSON.stringify([assumptions, base, most]);
  const found = searches.get(goal) ?? search(assumptions, base, most);
  if (searches.size === REMEMBERED) searches.clear();
  searches.set(goal, found);
  return found;
}

/**
 * @param {Assumptions} assumptions
 * @param {Policy} base
 * @param {number} most
 * @returns {{ policy: Policy } | NoFit}
 */
function search(assumptions, base, most) {
  const { first, longest, latency } = assumptions;
  const [outage, after] = [assumptions.outage ?? 0, assumptions.retry_after ?? 0];
  const [asked, needed] = [honouring(base, 0, after, 1), timeNeeded(base, assumptions)];
  const stated = Math.min(base.deadline ?? Infinity, assumptions.within ?? Infinity);
  const spare = Math.max(outage / 2, usual.cap, (4 / 3) * (needed - outage + asked));
  const within = stated < Infinity ? stated : roundUp(outage + spare);
  const limit = stated === base.deadline ? "deadline" : "within";
  /** @type {(why: NoFit["why"], field: string, time: number) => NoFit} */
  const noFit = (why, field, time) => ({ why, field, time, within });
  if (within === Infinity) return noFit("time", "outage", needed);
  if (latency && (base.timeout ?? 0) < latency) return noFit("latency", "timeout", latency);
  if (endsAtOnce(base, after)) return noFit("asked", "max-retry-after", after);
  if (asked > (longest ?? Infinity)) return noFit("asked", "longest", asked);
  if (within <= needed + asked) return noFit("time", limit, needed + asked);
  let cap = Math.min(roundDown(within - needed), longest ?? Math.max(roundDown(outage / 4), first));
  const deadline = stated === Infinity && mayQueue(base, assumptions) ? null : within;

  /** @type {(multiplier: number, cap: number) => Policy} */
  const policy = (multiplier, cap) => ({
    ...base,
    ...{ initial: Math.min(first, cap), multiplier, cap, deadline },
  });
  const possible = outage <= Math.max(MEAN_SHARE * cap, asked) * most;
  const retries = possible && retriesNeeded(policy(3, cap), assumptions, most);
  if (!retries) return noFit("waits", cap === longest ? "longest" : limit, cap);
  const multiplier = retriesNeeded(policy(2, cap), assumptions, retries) ? 2 : 3;
  const least = asked ? Math.min(cap, Math.max(first, asked)) : 0;
  for (let tried = 0; tried < LOWER_CAPS; tried++) {
    const lower = roundDown(0.99 * cap);
    if (lower < least || !retriesNeeded(policy(multiplier, lower), assumptions, retries)) break;
    cap = lower;
  }
  return { policy: { ...policy(multiplier, cap), retries } };
}

/**
 * How promptly the policy notices the end of a blip, of a shorter outage, and of this one.
 * @param {Policy} policy
 * @param {number} outage
 * @param {number} after
 */
export function recoveries(policy, outage, after) {
  const shorter = [blip, roundDown(outage / 4)].filter((length) => length <= outage / 2);
  const lengths = [...new Set([...shorter, outage])].sort((one, other) => one - other);
  return lengths.map((length) => recovery(policy, length, after));
}

/**
 * @param {Policy} policy
 * @param {number} outage
 * @param {number} after
 */
function recovery(policy, outage, after) {
  const [endless, each] = [{ ...policy, deadline: null }, waits(policy, after)];
  const assumptions = { outage, retry_after: after, latency: null };
  let [start, earliest, latest, max] = [0, 0, 0, 0];
  for (const chance of chances(endless, assumptions, false, 2 * MAX_RETRIES)) {
    if (earliest >= outage) break;
    const wait = each.next().value;
    start += (1 - chance) * wait.mean;
    max = Math.max(max, Math.min(latest, outage) + wait.max - outage);
    [earliest, latest] = [earliest + wait.min, latest + wait.max];
  }
  return { outage, mean: bounded(start - outage, 0, max), max };
}
