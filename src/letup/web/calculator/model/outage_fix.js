import { capOf, honouring } from "./backoff.js";
import { retriesNeeded } from "./outage.js";
import { SHARED } from "./resources.js";
import { roundDown, roundUp } from "./round_times.js";
import { MAX_RETRIES } from "./schedule.js";
import { endsAtOnce, ranges } from "./waits.js";

/** @import { Assumptions, Fix, Policy } from "./resources.js" */

const { rules } = SHARED;

/**
 * The smallest change that makes the policy outlast the outage; empty if none is found.
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 * @returns {Fix}
 */
export function changesToOutlast(policy, assumptions) {
  const after = assumptions.retry_after ?? 0;
  const obeying = endsAtOnce(policy, after) ? { max_retry_after: after } : {};
  for (const [changes, most] of candidates(policy, assumptions)) {
    /** @type {Fix} */
    const fix = { ...obeying, ...changes };
    const changed = { ...policy, ...fix };
    const needed = retriesNeeded(changed, assumptions, most);
    if (needed === null) continue;
    if (policy.retries !== null && policy.retries < needed) fix.retries = needed;
    if (policy.deadline !== null && changed.deadline === null) {
      const longest = Math.max(...ranges(changed, after, needed).map(({ max }) => max));
      fix.deadline = Math.max(policy.deadline, deadlineFor(changed, assumptions, longest));
    }
    return fix;
  }
  return {};
}

/**
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 * @param {number} longestWait
 */
export function deadlineFor({ timeout }, { outage, latency }, longestWait) {
  return roundUp((outage ?? 0) + (timeout ?? 0) + longestWait + (latency ?? 0));
}

/**
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 * @returns {Generator<[Fix, number]>}
 */
function* candidates(policy, assumptions) {
  const [outage, cap] = [assumptions.outage ?? 0, capOf(policy)];
  const most = Math.min(Math.max(policy.retries ?? 0, rules.most_retries), MAX_RETRIES);
  yield [{}, most];
  const initial = policy.initial || rules.usual.initial;
  const longest = Math.max(initial, rules.usual.cap, roundUp(outage));
  /** @type {Fix} */
  const growing = { initial };
  if (policy.jitter !== "decorrelated") growing.multiplier = Math.max(policy.multiplier, 2);
  const grownCap = Math.min(Math.max(cap, initial, roundUp(outage / 5)), longest);
  if (policy.deadline !== null) {
    const { latency, retry_after } = assumptions;
    const room = roundDown(policy.deadline - outage - (policy.timeout ?? 0) - (latency ?? 0));
    if (room >= Math.max(honouring(policy, initial, retry_after ?? 0, 1), outage / 8)) {
      yield [{ cap: Math.min(cap, room, longest) }, most];
      yield [{ ...growing, cap: Math.min(grownCap, room) }, most];
    }
    yield [{ cap: Math.min(cap, longest), deadline: null }, most];
  }
  yield [{ ...growing, cap: grownCap, deadline: null }, 5 * rules.most_retries];
}
