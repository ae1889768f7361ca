// Sorts sampled calls. With the built-in sort, that would be most of the time of a keystroke.

/** @import { Calls } from "./sampling.js" */

/**
 * The indexes in `order`, put into bins by their values: nearly sorted, and ties kept in order.
 * @param {Uint16Array} order
 * @param {Float64Array} values
 */
function binned(order, values) {
  const count = order.length;
  let least = Infinity;
  let most = 0;
  for (let index = 0; index < count; index++) {
    if (values[index] < least) least = values[index];
    if (values[index] > most) most = values[index];
  }
  // Uncapped waits have so long a tail that even bins would put nearly all of them in the first.
  const skewed = least > 0 && most > 16 * least;
  const scale = (count - 1) / (skewed ? Math.log(most / least) : most - least);
  const [bins, starts] = [new Uint16Array(count), new Uint16Array(count + 1)];
  for (let index = 0; index < count; index++) {
    bins[index] = (skewed ? Math.log(values[index] / least) : values[index] - least) * scale;
    starts[bins[index] + 1]++;
  }
  for (let bin = 1; bin < count; bin++) starts[bin] += starts[bin - 1];
  const result = new Uint16Array(count);
  for (let at = 0; at < count; at++) result[starts[bins[order[at]]]++] = order[at];
  return result;
}

/**
 * The indexes of the first `count` calls, by the time waited and then by the last draw.
 * @param {Pick<Calls, "waited" | "drawn">} calls
 * @param {number} count
 * @param {boolean} manyTies
 */
export function soonestFirst({ waited, drawn }, count, manyTies) {
  const given = new Uint16Array(count);
  for (let index = 0; index < count; index++) given[index] = index;
  const order = binned(manyTies ? binned(given, drawn) : given, waited);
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
