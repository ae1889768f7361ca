import { DECORRELATED_GROWTH } from "./backoff.js";
import { generator } from "./random.js";
import { Sorter } from "./sorting.js";
import { draw as drawOf, longestDraw, within } from "./waits.js";

/** @import { Policy } from "./resources.js" */

/**
 * A column for each fact about the calls, soonest first.
 * @typedef {object} Calls
 * @property {Float64Array} waited the sum of the waits so far
 * @property {Float64Array} drawn the last draw
 * @property {Float64Array} before the sum before the last wait
 */

const DRAWS = 24_000;
const MIN_CALLS = 500;
const MAX_CALLS = 10_000;
const GOLDEN = 0.6180339887498949;

/**
 * How many of the sorted values are under `limit`.
 * @param {Float64Array} values
 * @param {number} limit
 */
function under(values, limit) {
  let low = 0;
  let high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * @param {Float64Array} values
 * @param {number} limit
 */
function upTo(values, limit) {
  let count = under(values, limit);
  while (values[count] === limit) count++;
  return count;
}

/**
 * @param {number} count
 * @returns {Calls}
 */
function columns(count) {
  const [waited, drawn, before] = [0, 1, 2].map(() => new Float64Array(count));
  return { waited, drawn, before };
}

/** @param {Policy} policy */
export function isSampled({ jitter, client }) {
  return jitter === "decorrelated" || Boolean(client?.whole_seconds);
}

/**
 * As `ConvolvedWaits`, for waits that are sampled. About `retries` will be made.
 * Use an object for `retry` or for `outlasting`, not both: each changes its sample.
 */
export class SampledWaits {
  #draw = generator();
  #retries = 0;
  /** @type {number[]} */
  #stopped = [];
  #sortedStopped = new Float64Array();
  #calls;
  #previous;
  /** @type {Float64Array} */
  #running;
  /** @type {Float64Array} the total time waited by each call that made the last wait */
  #waited;
  #unsorted;
  #sorter;

  /**
   * @param {Policy} policy
   * @param {number} after
   * @param {number} retries
   */
  constructor(policy, after, retries) {
    this.policy = policy;
    this.after = after;
    this.deadline = policy.deadline ?? Infinity;
    this.timeout = policy.timeout ?? 0;
    this.size = within(Math.floor(DRAWS / Math.max(retries, 1)), MIN_CALLS, MAX_CALLS);
    this.#calls = columns(this.size);
    this.#calls.drawn.fill(policy.initial);
    this.#previous = columns(this.size);
    this.#running = this.#waited = this.#calls.waited;
    this.#unsorted = columns(this.size);
    this.#sorter = new Sorter(this.size);
  }

  retry() {
    const { timeout, deadline } = this;
    if (!this.#running.length) return [0, 0, 0];
    const earlier = deadline - this.#retries * timeout;
    const attempts = ++this.#retries * timeout;
    const room = deadline - attempts;
    const waited = this.#wait(under(this.#waited, deadline), this.#retries);
    const before = this.#calls.before.subarray(0, waited.length);
    const made = under(waited, room);
    for (const time of before.subarray(made)) {
      if (time < earlier) this.#stopped.push(time + attempts);
    }
    this.#running = waited.subarray(0, made);
    if (!made) return [0, 0, 0];
    let wait = 0;
    let cut = 0;
    for (let call = 0; call < made; call++) {
      wait += (waited[call] - before[call]) / made;
      if (waited[call] > room - timeout) cut += (waited[call] + timeout - room) / made;
    }
    return [made / this.size, wait, timeout - cut];
  }

  /** @param {number} time */
  cdf(time) {
    if (this.#sortedStopped.length < this.#stopped.length) {
      this.#sortedStopped = new Float64Array(this.#stopped).sort();
    }
    const waited = time - (this.#retries + 1) * this.timeout;
    return (upTo(this.#sortedStopped, time) + upTo(this.#running, waited)) / this.size;
  }

  /** @param {number} outage */
  *outlasting(outage) {
    for (let retry = 1, down = this.size; down; retry++) {
      const attempts = retry * this.timeout;
      const waited = this.#wait(down, retry);
      down = under(waited, outage - attempts);
      yield (under(waited, this.deadline - attempts) - down) / this.size;
    }
  }

  /**
   * Adds a wait to the first `count` calls, and returns their total times, sorted.
   * Later waits overwrite the result.
   * @param {number} count
   * @param {number} retry
   */
  #wait(count, retry) {
    const [last, calls] = [this.#calls, this.#previous];
    const seconds = this.policy.client?.whole_seconds ? drawOf(this.policy, 0, retry).high + 1 : 0;
    const [low, cap] = [this.policy.initial, longestDraw(this.policy)];
    const spread = this.after * this.policy.retry_after_jitter;
    const { waited, drawn } = this.#unsorted;
    let draw = this.#draw();
    for (let call = 0; call < count; call++) {
      draw += GOLDEN;
      if (draw >= 1) draw -= 1;
      drawn[call] = seconds
        ? Math.floor(seconds * draw)
        : Math.min(low + (DECORRELATED_GROWTH * last.drawn[call] - low) * draw, cap);
      waited[call] = last.waited[call] + Math.max(drawn[call], this.after + spread * draw);
    }
    const order = this.#sorter.soonestFirst(this.#unsorted, count, this.after > low || seconds > 0);
    for (let call = 0; call < count; call++) {
      calls.waited[call] = waited[order[call]];
      calls.drawn[call] = drawn[order[call]];
      calls.before[call] = last.waited[order[call]];
    }
    [this.#calls, this.#previous] = [calls, last];
    this.#waited = calls.waited.subarray(0, count);
    return this.#waited;
  }
}
