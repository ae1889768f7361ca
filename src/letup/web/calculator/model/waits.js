import { backoff, bounds, capOf, DECORRELATED_GROWTH, honouring } from "./backoff.js";
import { clientWait } from "./clients.js";
import { Draw } from "./draw.js";

/** @import { Policy } from "./resources.js" */

/** @typedef {{ min: number, mean: number, max: number }} Wait */

const COARSEST = 4;
const FINEST = 32;
const MOST_POINTS = 400;
const SLICES = 32;

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function within(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/**
 * Whether the server asks for so long a wait that the first failure is final.
 * @param {Policy} policy
 * @param {number} after
 */
export function endsAtOnce(policy, after) {
  return after > (policy.max_retry_after ?? Infinity);
}

/**
 * The shortest and longest wait before each of the first retries.
 * @param {Policy} policy
 * @param {number} after what the server asks for each time
 * @param {number} count
 */
export function ranges(policy, after, count) {
  const each = eachRange(policy, after);
  return Array.from({ length: count }, () => each.next().value);
}

/**
 * As `ranges`, without end.
 * @param {Policy} policy
 * @param {number} after
 * @returns {Generator<{ min: number, max: number }, never>}
 */
export function* eachRange(policy, after) {
  let [low, high] = [0, 0];
  for (let retry = 1; policy.client && policy.jitter !== "decorrelated"; retry++) {
    const drawn = draw(policy, after, retry);
    const [min, max] = [drawn.low, drawn.high].map((it) => (it < Number.MAX_VALUE ? it : Infinity));
    yield { min, max };
  }
  for (let retry = 1; ; retry++) {
    [low, high] = bounds(policy, retry, high);
    high = Math.min(high, capOf(policy));
    yield { min: honouring(policy, low, after, 0), max: honouring(policy, high, after, 1) };
  }
}

/**
 * The wait before each retry, without end.
 * @param {Policy} policy
 * @param {number} after
 * @returns {Generator<Wait, never>}
 */
export function* waits(policy, after) {
  const means = policy.jitter === "decorrelated" ? decorrelatedMeans(policy, after) : null;
  const each = eachRange(policy, after);
  for (let retry = 1; ; retry++) {
    const { min, max } = each.next().value;
    const drawn = () => (max === Infinity ? max : draw(policy, after, retry).mean);
    yield { min, mean: within(means ? means.next().value : drawn(), min, max), max };
  }
}

/**
 * The distribution of one wait, for a jitter whose draws are independent.
 * @param {Policy} policy
 * @param {number} after
 * @param {number} retry
 */
export function draw(policy, after, retry) {
  if (policy.client) return new Draw(...clientWait(policy.client, policy, after, retry));
  const asked = [0, 1].map((at) => honouring(policy, 0, after, at));
  const [low, high, least, most] = [...bounds(policy, retry), ...asked].map((end) =>
    Math.min(end, Number.MAX_VALUE),
  );
  return new Draw(
    (at) => Math.max(low + (high - low) * at, least + (most - least) * at),
    (least - low) / (high - low - (most - least)),
  );
}

/** @param {Policy} policy */
export function longestDraw(policy) {
  return Math.min(capOf(policy), Number.MAX_VALUE / (DECORRELATED_GROWTH + 1));
}

/**
 * @param {Policy} policy
 * @param {number} after
 * @returns {Generator<number, never>}
 */
function* decorrelatedMeans(policy, after) {
  const { points, reach } = grid(policy);
  const last = points.length - 1;
  while (!last) yield meanFollowing(policy, after, policy.initial);
  const spread = after > 0 && policy.retry_after_jitter > 0;
  const means = points.map((point) =>
    spread ? meanFollowing(policy, after, point) : Math.max(point, after),
  );
  const widths = points.slice(1).map((high, cell) => high - points[cell]);
  const spans = points.map((point) => DECORRELATED_GROWTH * point - policy.initial);
  let chances = new Float64Array(last + 1).fill(1, 0, 1);
  for (let retry = 1; ; retry++) {
    const following = new Float64Array(last + 1);
    const top = Math.min(retry * reach, last) - 1;
    let share = 0;
    for (let source = Math.max(top + 1 - reach, 0); source < top + 2; source++) {
      share += chances[source] * (widths[top] / spans[source]);
      const beyond = Math.max(DECORRELATED_GROWTH * points[source] - points[last], 0);
      following[last] += chances[source] * (beyond / spans[source]);
    }
    for (let cell = top; cell >= 0; cell--) {
      following[cell] += share / 2;
      following[cell + 1] += share / 2;
      if (cell) share *= widths[cell - 1] / widths[cell];
      if (cell >= reach) share += chances[cell - reach] * (widths[cell - 1] / spans[cell - reach]);
    }
    const weights = spread ? chances : following;
    yield Number(means.reduce((sum, mean, at) => sum + weights[at] * mean, 0).toPrecision(12));
    chances = following;
  }
}

/**
 * @param {Policy} policy
 * @param {number} after
 * @param {number} previous
 */
function meanFollowing(policy, after, previous) {
  const wait = backoff(policy, 1);
  let mean = 0;
  for (let index = 0; index < SLICES; index++) {
    const at = (index + 0.5) / SLICES;
    mean += honouring(policy, wait(previous, at), after, at) / SLICES;
  }
  return mean;
}

/** @param {Policy} policy */
function grid(policy) {
  const [starts, cap] = [/** @type {number[]} */ ([]), longestDraw(policy)];
  let next = policy.initial;
  for (; next > 0 && next < cap && starts.length !== policy.retries; next *= DECORRELATED_GROWTH) {
    starts.push(next);
  }
  if (!starts.length) return { points: [next], reach: 1 };
  const top = Math.min(next, cap);
  const reach = within(Math.floor(MOST_POINTS / starts.length), COARSEST, FINEST);
  const steps = Array.from(
    { length: reach },
    (_, step) => 1 + ((DECORRELATED_GROWTH - 1) * step) / reach,
  );
  const points = new Set(starts.flatMap((start) => steps.map((step) => start * step)));
  return { points: [...[...points].filter((point) => point < top), top], reach };
}
