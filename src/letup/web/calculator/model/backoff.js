/** @import { Policy } from "./resources.js" */

export const DECORRELATED_GROWTH = 3;

/** @param {Policy} policy */
export function capOf(policy) {
  return policy.cap ?? Infinity;
}

/**
 * @param {Policy} policy
 * @param {number} retry
 */
function nominal(policy, retry) {
  const { initial, multiplier } = policy;
  if (initial === 0 || multiplier === 1) return initial;
  const power = multiplier ** (retry - 1);
  const grown =
    power < Infinity
      ? initial * power
      : Math.exp(Math.log(initial) + (retry - 1) * Math.log(multiplier));
  return Math.min(grown, capOf(policy));
}

/**
 * The ends of the uniform draw.
 * @param {Policy} policy
 * @param {number} retry
 * @param {number} previous
 */
export function bounds(policy, retry, previous = 0) {
  const { initial, jitter } = policy;
  if (jitter === "decorrelated")
    return [initial, DECORRELATED_GROWTH * Math.max(previous, initial)];
  const high = nominal(policy, retry);
  if (jitter === "full") return [0, high];
  return [jitter === "equal" ? high / 2 : high, high];
}

/**
 * The wait before `retry`, as a function of the one before it and of a draw from 0 to 1.
 * @param {Policy} policy
 * @param {number} retry
 * @returns {(previous: number, draw: number) => number}
 */
export function backoff(policy, retry) {
  const [low, high] = bounds(policy, retry).map((end) => Math.min(end, Number.MAX_VALUE));
  if (policy.jitter !== "decorrelated") return (_, draw) => low + (high - low) * draw;
  const cap = capOf(policy);
  return (previous, draw) => Math.min(low + (DECORRELATED_GROWTH * previous - low) * draw, cap);
}

/**
 * The longer of the backoff and the server's wait, which `draw` lengthens by its jitter.
 * @param {Policy} policy
 * @param {number} drawn
 * @param {number} after
 * @param {number} draw
 */
export function honouring(policy, drawn, after, draw) {
  return Math.max(drawn, after * (1 + policy.retry_after_jitter * draw));
}
