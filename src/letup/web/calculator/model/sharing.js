// The page has no rate, quotas or `max_waiting`, and only the default budget.

import { capOf } from "./backoff.js";
import { timeNeeded } from "./outage.js";
import { SHARED } from "./resources.js";
import { MAX_RETRIES } from "./schedule.js";
import { eachRange, ranges } from "./waits.js";

/** @import { Assumptions, Policy } from "./resources.js" */

const ROUNDING = 1e-9;

/**
 * The calls that each shared part of the guard leaves alone, unless that is any number.
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 */
export function mostCallers(policy, assumptions) {
  /** @type {Record<string, number>} */
  const found = {};
  if (!assumptions.outage || policy.retries === 0) return found;
  const retries = policy.retries ?? Infinity;
  if (policy.breaker) found.breaker = underBreaker(policy, assumptions);
  if (policy.budget) {
    const each = Math.min(mostFailures(policy, assumptions, SHARED.budget.window), retries);
    found.budget = Math.floor(SHARED.budget.reserve / each);
  }
  if (policy.deadline !== null) {
    if (pauseIsTooLong(policy, assumptions)) found.pause = 1;
    if (policy.concurrency) found.concurrency = policy.concurrency;
    if (policy.adaptive) found.adaptive = 0;
  }
  const patience = Math.max(SHARED.adaptive_outage_wait, retries * capOf(policy) || Infinity);
  if (policy.adaptive && assumptions.outage > patience) found["gives-up"] = 0;
  return found;
}

/**
 * Whether calls may wait for a limit, for a time that grows with their number.
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 */
export function mayQueue({ concurrency, adaptive }, { callers }) {
  return adaptive || (concurrency ?? Infinity) < (callers ?? Infinity);
}

/**
 * Whether the deadline is too near for the calls that a Retry-After holds back.
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 */
export function lacksRoom(policy, assumptions) {
  return mostCallers(policy, assumptions).pause < (assumptions.callers ?? Infinity);
}

/**
 * The most attempts of one call that can fail in the outage, or in any `span` of it.
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 */
export function mostFailures(policy, { outage }, span = Infinity) {
  const [end, each] = [Math.min(span, outage ?? 0), eachRange(policy, 0)];
  let failures = 0;
  for (let start = 0; start < end && failures <= retriesOf(policy); failures++) {
    start += each.next().value.min;
  }
  return failures > MAX_RETRIES ? Infinity : failures;
}

/** @param {Policy} policy */
function retriesOf({ retries }) {
  return Math.min(retries ?? MAX_RETRIES, MAX_RETRIES);
}

/**
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 */
function underBreaker(policy, assumptions) {
  const { failures, cooldown } = { ...SHARED.breaker, ...Object(policy.breaker) };
  const each = mostFailures(policy, assumptions);
  const retried = Math.min(each, policy.retries ?? Infinity);
  if (retried < failures) return 1 + Math.floor((failures - 1 - retried) / each);
  const waits = ranges(policy, 0, Math.min(failures, MAX_RETRIES));
  return Number(waits[waits.length - 1].min >= cooldown);
}

/**
 * Whether one call's Retry-After can move another's attempt, and the deadline has no room for it.
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 */
function pauseIsTooLong(policy, assumptions) {
  const after = assumptions.retry_after;
  if (!after || policy.client) return false;
  const each = eachRange(policy, after);
  let [start, longest] = [0, 0];
  for (let retry = 0; retry < retriesOf(policy) && start < (assumptions.outage ?? 0); retry++) {
    const { min, max } = each.next().value;
    [start, longest] = [start + min, max];
  }
  const needed = timeNeeded(policy, assumptions) + longest;
  return longest > after && (policy.deadline ?? Infinity) * (1 + ROUNDING) < needed;
}
