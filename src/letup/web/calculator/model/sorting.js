// Sorts sampled calls. With the built-in sort, that would be most of the time of a keystroke.

/** @import { Calls } from "./sampling.js" */

/** Sorts up to `size` calls at a time, always in the same arrays. */
export class Sorter {
  #given;
  #byDraw;
  #byWait;
  #bins;
  #starts;

  /** @param {number} size */
  constructor(size) {
    this.#given = new Uint16Array(size).map((_, index) => index);
    this.#byDraw = new Uint16Array(size);
    this.#byWait = new Uint16Array(size);
    this.#bins = new Uint16Array(size);
    this.#starts = new Uint16Array(size + 1);
  }

  /**
   * The indexes of the first `count` calls, by the time waited and then by the last draw.
   * The next sort overwrites them.
   * @param {Pick<Calls, "waited" | "drawn">} calls
   * @param {number} count
   * @param {boolean} manyTies
   */
  soonestFirst({ waited, drawn }, count, manyTies) {
    const order = this.#byWait;
    if (manyTies) this.#bin(drawn, count, this.#given, this.#byDraw);
    this.#bin(waited, count, manyTies ? this.#byDraw : this.#given, order);
    for (let sorted = 1; sorted < count; sorted++) {
      const call = order[sorted];
      let place = sorted;
      for (; place; place--) {
        const other = order[place - 1];
        const tied = waited[other] === waited[call];
        if (tied ? drawn[other] <= drawn[call] : waited[other] < waited[call]) break;
        order[place] = other;
      }
      order[place] = call;
    }
    return order;
  }

  /**
   * Copies the indexes in `order` to `result` by bins of their values: nearly sorted, and ties
   * kept in order.
   * @param {Float64Array} values
   * @param {number} count
   * @param {Uint16Array} order
   * @param {Uint16Array} result
   */
  #bin(values, count, order, result) {
    let least = Infinity;
    let most = 0;
    for (let index = 0; index < count; index++) {
      if (values[index] < least) least = values[index];
      if (values[index] > most) most = values[index];
    }
    // Uncapped waits have so long a tail that equal bins would put nearly all of them in the first.
    const skewed = least > 0 && most > 16 * least;
    const scale = (count - 1) / (skewed ? Math.log(most / least) : most - least);
    const bins = this.#bins;
    const starts = this.#starts.fill(0, 0, count + 1);
    for (let index = 0; index < count; index++) {
      bins[index] = (skewed ? Math.log(values[index] / least) : values[index] - least) * scale;
      starts[bins[index] + 1]++;
    }
    for (let bin = 1; bin < count; bin++) starts[bin] += starts[bin - 1];
    for (let at = 0; at < count; at++) result[starts[bins[order[at]]]++] = order[at];
  }
}
