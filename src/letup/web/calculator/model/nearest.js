import { capOf } from "./backoff.js";
import { waits } from "./waits.js";

/** @import { Policy } from "./resources.js" */

const RETRIES_COMPARED = 10;
const RANGE = 1e9;
const HALVINGS = 30;

/**
 * The letup policy whose `initial` and `cap` give the mean total wait of the policy's client.
 * @param {Policy} given
 * @returns {Policy}
 */
export function nearestPolicy(given) {
  const { client, ...policy } = given;
  if (!client) return given;
  const count = Math.min(policy.retries || RETRIES_COMPARED, RETRIES_COMPARED);
  /** @param {Policy} one */
  const totalOf = (one) => firstWaits(one, count).reduce((sum, { mean }) => sum + mean, 0);
  const total = totalOf(given);
  const [theirs, ours] = [given, policy].map((one) => JSON.stringify(firstWaits(one, count)));
  if (theirs === ours || total === Infinity) return policy;
  if (!total) return { ...policy, initial: 0 };
  const { cap } = policy;
  if (cap !== null) {
    const means = [given, policy].map((one) => firstWaits({ ...one, initial: cap }, 2)[1].mean);
    policy.cap = twoDigits(cap * (means[0] / means[1]));
  }
  let [low, high] = [total / RANGE, Math.min(total * 2, capOf(policy))];
  for (let halving = 0; halving < HALVINGS; halving++) {
    const initial = Math.min(Math.sqrt(low) * Math.sqrt(high), high);
    if (totalOf({ ...policy, initial }) < total) low = initial;
    else high = initial;
  }
  return { ...policy, initial: Math.min(twoDigits(high), capOf(policy)) };
}

/**
 * @param {Policy} policy
 * @param {number} length
 */
function firstWaits(policy, length) {
  const each = waits(policy, 0);
  return Array.from({ length }, () => each.next().value);
}

/** Rounds as Python does, to even at an exact tie. */
const TWO_DIGITS = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 2,
  roundingMode: "halfEven",
  useGrouping: false,
});

/** @param {number} seconds */
function twoDigits(seconds) {
  return Number(TWO_DIGITS.format(/** @type {`${number}`} */ (seconds.toPrecision(60))));
}
