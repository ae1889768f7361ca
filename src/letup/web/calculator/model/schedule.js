import { ConvolvedWaits } from "./convolution.js";
import { isSampled, SampledWaits } from "./sampling.js";
import { endsAtOnce, ranges, waits, within } from "./waits.js";

/** @import { Policy } from "./resources.js" */
/** @import { Wait } from "./waits.js" */

/** @typedef {Wait & { retry: number, chance: number, total: Wait }} Row */

export const MAX_RETRIES = 1000;
const RARE = 1e-6;
const HALVINGS = 64;

/** A policy with too many retries for a plan. The message names the text that says so. */
export class Unplannable extends Error {}

/** A policy's retries as rows and totals, for a call whose every attempt fails. */
export class Schedule {
  #policy;
  #after;
  #deadline;
  #timeout;
  #count;
  #calls;

  /**
   * @param {Policy} policy
   * @param {number} after the wait that each failure asks for
   */
  constructor(policy, after) {
    this.#policy = policy;
    this.#after = after;
    this.#deadline = policy.deadline ?? Infinity;
    this.#timeout = policy.timeout ?? 0;
    this.waitTooLong = endsAtOnce(policy, after);
    this.approximate = isSampled(policy);
    this.#count = this.waitTooLong ? 0 : count(policy);
    const usual = this.#usualRetries();
    this.#calls = this.approximate
      ? new SampledWaits(policy, after, usual)
      : new ConvolvedWaits(policy, after);
    const first = Math.min(this.#timeout, this.#deadline);
    /** @type {Wait} */
    this.total = { min: first, mean: first, max: first };
    this.rows = [...this.#rows()];
  }

  /**
   * The chance that the final failure has come by `time`.
   * @param {number} time
   */
  cdf(time) {
    return time >= this.total.max ? 1 : this.#calls.cdf(time);
  }

  /** @param {number} share */
  quantile(share) {
    const { min, max } = this.total;
    let [low, high] = [min, max];
    if (high === Infinity) return Infinity;
    if (this.cdf(low) >= share) return low;
    for (let halving = 0; halving < HALVINGS; halving++) {
      const middle = low + (high - low) / 2;
      if (this.cdf(middle) >= share) high = middle;
      else low = middle;
    }
    return high === max ? high : within(rounded(high), min, max);
  }

  #usualRetries() {
    const most = this.#count ?? MAX_RETRIES;
    if (this.#deadline === Infinity) return most;
    const each = waits(this.#policy, this.#after);
    for (let retry = 1, time = 0; retry <= most; retry++) {
      time += each.next().value.mean;
      if (time >= this.#deadline) return retry;
    }
    if (this.#count === null) throw new Unplannable("tooManyInTime");
    return most;
  }

  /** @returns {Generator<Row, void>} */
  *#rows() {
    const [deadline, timeout] = [this.#deadline, this.#timeout];
    const each = waits(this.#policy, this.#after);
    let { min: low, mean, max: high } = this.total;
    let [stopped, running, certain] = [Infinity, true, true];
    for (let retry = 1; retry <= (this.#count ?? Infinity); retry++) {
      const drawn = each.next().value;
      if (deadline < Infinity && running) {
        running = low + drawn.min < deadline;
        if (high + drawn.max > deadline || !running) {
          [stopped, certain] = [Math.min(stopped, Math.max(low, deadline - drawn.max)), false];
        }
      }
      let [wait, chance, attempt] = [drawn, Number(certain), timeout];
      if (deadline < Infinity || high + drawn.max + timeout < Infinity) {
        const [likelihood, waited, attempted] = this.#calls.retry();
        attempt = attempted;
        if (running && !certain) {
          const max = Math.min(drawn.max, deadline - low);
          chance = rounded(likelihood);
          const usual = chance ? rounded(waited) : drawn.mean;
          wait = { min: drawn.min, mean: within(usual, drawn.min, max), max };
        }
      }
      if (this.#count === null && chance < RARE) {
        this.total = { ...this.total, min: Math.min(stopped, this.total.mean) };
        return;
      }
      if (retry > MAX_RETRIES) throw new Unplannable("tooManyInTime");
      if (running) {
        low = Math.min(low + wait.min + timeout, deadline);
        high = Math.min(high + wait.max + timeout, deadline);
        mean += chance * (wait.mean + (high === deadline ? attempt : timeout));
        const min = Math.min(low, stopped);
        this.total = { min, mean: within(mean, min, high), max: high };
      }
      yield { retry, ...wait, chance, total: this.total };
    }
  }
}

/**
 * The most attempts that a call can make, which it does when they fail at once.
 * @param {Policy} policy
 * @param {number} after
 */
export function mostAttempts(policy, after) {
  if (endsAtOnce(policy, after)) return 1;
  const retries = count(policy);
  if (retries === null) return new Schedule({ ...policy, timeout: null }, after).rows.length + 1;
  if (policy.deadline === null) return retries + 1;
  let [attempts, time] = [1, 0];
  for (const { min } of ranges(policy, after, retries)) {
    time += min;
    if (time < policy.deadline) attempts++;
  }
  return attempts;
}

/**
 * The number of rows, or null if the deadline decides it.
 * @param {Policy} policy
 */
function count({ retries, deadline }) {
  if (retries !== null && retries <= MAX_RETRIES) return retries;
  if (deadline !== null) return null;
  throw new Unplannable(retries === null ? "endless" : "tooMany");
}

/** @param {number} estimate */
function rounded(estimate) {
  return Number(estimate.toPrecision(6));
}
