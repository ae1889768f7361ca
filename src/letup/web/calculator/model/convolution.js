import { Distribution } from "./distribution.js";
import { Draw } from "./draw.js";
import { draw } from "./waits.js";

/** @import { Policy } from "./resources.js" */

const SLICES = 64;

/** Calls whose every attempt fails, through waits that are independent. */
export class ConvolvedWaits {
  /** @type {Distribution[]} */
  #stopped = [];
  #retry = 0;

  /**
   * @param {Policy} policy
   * @param {number} after
   */
  constructor(policy, after) {
    this.policy = policy;
    this.after = after;
    this.deadline = policy.deadline ?? Infinity;
    this.attempt = new Draw(() => policy.timeout ?? 0);
    this.running = new Distribution(0).plus(this.attempt, this.deadline);
  }

  /** Makes the next retry: its chance and, given that, the mean wait and attempt. */
  retry() {
    const { running, deadline } = this;
    const wait = draw(this.policy, this.after, ++this.#retry);
    if (!running) return [0, 0, 0];
    if (running.before(wait, deadline) < running.mass) {
      this.#stopped.push(running.withoutTimeFor(wait, deadline));
    }
    const started = running.plus(wait, deadline);
    this.running = started?.plus(this.attempt, deadline) ?? null;
    if (!started) return [0, 0, 0];
    const [timeout, room] = [this.attempt.low, deadline - started.low];
    const attempt = (timeout * started.meanCdf(room, timeout)) / started.mass;
    return [started.mass, meanWait(running, wait, deadline), attempt];
  }

  /** @param {number} time */
  cdf(time) {
    const stopped = this.#stopped.reduce((sum, part) => sum + part.cdf(time - part.low), 0);
    return stopped + (this.running?.cdf(time - this.running.low) ?? 0);
  }

  /**
   * For each retry, the chance that it is the first to start at or after `outage`.
   * @param {number} outage
   */
  *outlasting(outage) {
    let { running } = this;
    for (let retry = 1; running; retry++) {
      const wait = draw(this.policy, this.after, retry);
      yield running.before(wait, this.deadline) - running.before(wait, outage);
      running = running.plus(wait, outage)?.plus(this.attempt, Infinity) ?? null;
    }
  }
}

/**
 * @param {Distribution} running
 * @param {Draw} wait
 * @param {number} deadline
 */
function meanWait(running, wait, deadline) {
  const room = deadline - running.low - wait.low;
  let [weight, moment] = [0, 0];
  for (const { chance, offset: start, width: whole } of wait.pieces) {
    const width = Math.max(Math.min(whole, room - start), 0);
    const share = (chance * (whole ? width / whole : 1)) / SLICES;
    for (let index = 0; index < SLICES; index++) {
      const offset = start + width * ((index + 0.5) / SLICES);
      const fit = share * running.cdf(room - offset);
      weight += fit;
      moment += fit * offset;
    }
  }
  return wait.low + (weight ? moment / weight : 0);
}
