import { capOf } from "./backoff.js";
import { ConvolvedWaits } from "./convolution.js";
import { SampledWaits } from "./sampling.js";
import { MAX_RETRIES } from "./schedule.js";
import { endsAtOnce, within } from "./waits.js";

/** @import { Assumptions, Policy } from "./resources.js" */

const ROUNDING = 1e-12;
const RETRIES_TO_CAP = 6;

/**
 * The chance of outlasting the outage if attempts fail at once, and if they hang.
 * @param {Policy} policy
 * @param {Assumptions} assumptions
 */
export function survival(policy, assumptions) {
  const retries = Math.min(policy.retries ?? MAX_RETRIES, MAX_RETRIES);
  return [false, true].map((hanging) =>
    Math.max(...chances(policy, assumptions, hanging, retries)),
  );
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
    const each = chances(policy, assumptions, hanging, most);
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
 * The chance of outlasting the outage with 0, 1, 2... retries, up to `most`.
 * @param {Policy} policy
 * @param {Pick<Assumptions, "outage" | "retry_after">} assumptions
 * @param {boolean} hanging
 * @param {number} most
 */
export function* chances(policy, { outage, retry_after }, hanging, most) {
  const after = hanging ? 0 : (retry_after ?? 0);
  yield Number(!outage);
  if (!outage || !most || (policy.deadline ?? Infinity) <= outage) return;
  if (hanging ? policy.timeout === null : endsAtOnce(policy, after)) return;
  const timed = hanging ? policy : { ...policy, timeout: null };
  const longest = Math.max(capOf(policy), after) + (timed.timeout ?? 0);
  const atCap = Math.min(outage / longest, MAX_RETRIES);
  const calls =
    policy.jitter === "decorrelated"
      ? new SampledWaits(timed, after, RETRIES_TO_CAP + Math.floor(2 * atCap))
      : new ConvolvedWaits(timed, after);
  let [retries, sum] = [0, 0];
  for (const chance of calls.outlasting(outage * (1 - ROUNDING))) {
    sum += chance;
    yield within(Number(sum.toFixed(7)), 0, 1);
    if (++retries === most) return;
  }
}
