import { capOf, honouring } from "./backoff.js";
import { ConvolvedWaits } from "./convolution.js";
import { isSampled, SampledWaits } from "./sampling.js";
import { MAX_RETRIES } from "./schedule.js";
import { endsAtOnce, within } from "./waits.js";

/** @import { Assumptions, Policy } from "./resources.js" */

const ROUNDING = 1e-12;
const RETRIES_TO_CAP = 6;
const CACHE_SIZE = 8;

/** @type {Map<string, { found: number[], rest: Generator<number, void> }>} */
const cache = new Map();

/**
 * The chance of outlasting the outage if attempts fail at once, and if they hang.
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 */
export function survival(policy, assumptions) {
  const retries = Math.min(policy.retries ?? MAX_RETRIES, MAX_RETRIES);
  return [false, true].map((hanging) =>
    Math.max(...cachedChances(policy, assumptions, hanging, retries)),
  );
}

/**
 * The deadline that a call needs, besides one wait, however long its failures take.
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 */
export function timeNeeded({ timeout }, { outage, latency }) {
  return (outage ?? 0) + (timeout ?? 0) + (latency ?? 0);
}

/**
 * The fewest retries that reach the confidence in both cases, or null if `most` are too few.
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 * @param {number} most
 */
export function retriesNeeded(policy, assumptions, most) {
  let needed = 0;
  for (const hanging of policy.timeout ? [false, true] : [false]) {
    const each = cachedChances(policy, assumptions, hanging, most);
    for (let retries = 0; ; retries++) {
      const { value: chance, done } = each.next();
      if (done) return null;
      needed = Math.max(needed, retries);
      if (chance >= assumptions.confidence) break;
    }
  }
  return needed;
}

/**
 * Yields what `chances` does, from a cache. A review, the search for a fix and the review of that
 * fix mostly need the same ones.
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 * @param {boolean} hanging
 * @param {number} most
 * @returns {Generator<number, void>}
 */
function* cachedChances(policy, assumptions, hanging, most) {
  const { outage, retry_after, latency } = assumptions;
  const longest = Math.max(capOf(policy), honouring(policy, 0, retry_after ?? 0, 1));
  // A client's wait can pass its cap.
  const roomy =
    !policy.client && (policy.deadline ?? 0) > timeNeeded(policy, assumptions) + longest;
  const timeout = hanging ? policy.timeout : null;
  const timed = { ...policy, retries: null, timeout, deadline: roomy ? null : policy.deadline };
  const key = JSON.stringify([timed, hanging, outage, retry_after, latency]);
  const series = cache.get(key) ?? {
    found: [],
    rest: chances(timed, assumptions, hanging, MAX_RETRIES),
  };
  cache.set(key, series);
  if (cache.size > CACHE_SIZE) cache.delete([...cache.keys()][0]);
  for (let retries = 0; retries <= most; retries++) {
    if (retries === series.found.length) {
      const { value, done } = series.rest.next();
      if (done) return;
      series.found.push(value);
    }
    yield series.found[retries];
  }
}

/**
 * The chance of outlasting the outage with 0, 1, 2... retries, up to `most`.
 * @param {Policy} policy
 * @param {Pick<Assumptions, "outage" | "retry_after" | "latency">} assumptions
 * @param {boolean} hanging
 * @param {number} most
 */
export function* chances(policy, { outage, retry_after, latency }, hanging, most) {
  const after = hanging ? 0 : (retry_after ?? 0);
  yield Number(!outage);
  const deadline = policy.deadline && policy.deadline - (latency ?? 0);
  if (!outage || !most || (deadline ?? Infinity) <= outage) return;
  if (hanging ? policy.timeout === null : endsAtOnce(policy, after)) return;
  const timed = { ...policy, deadline, timeout: hanging ? policy.timeout : null };
  const longest = Math.max(capOf(policy), after) + (timed.timeout ?? 0);
  const atCap = Math.min(outage / longest, MAX_RETRIES);
  const calls = isSampled(policy)
    ? new SampledWaits(timed, after, RETRIES_TO_CAP + Math.floor(2 * atCap))
    : new ConvolvedWaits(timed, after);
  let [retries, sum] = [0, 0];
  for (const chance of calls.outlasting(outage * (1 - ROUNDING))) {
    sum += chance;
    yield within(Number(sum.toFixed(7)), 0, 1);
    if (++retries === most) return;
  }
}
