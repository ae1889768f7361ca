/** @import { Draw } from "./draw.js" */

const NEGLIGIBLE = 1e-9;
const CELLS = 256;
const NARROW = 1e-5;
const CERTAIN = Float64Array.of(1, 1);

/** The distribution of a moment: the chances of being at or before evenly spaced times. */
export class Distribution {
  /** @type {Float64Array | undefined} */
  #areas;

  /**
   * @param {number} low
   * @param {number} width
   * @param {Float64Array} chances
   */
  constructor(low, width = 0, chances = CERTAIN) {
    this.low = low;
    this.width = width;
    this.chances = chances;
    this.cells = chances.length - 1;
    this.step = width / this.cells;
    this.mass = chances[this.cells];
  }

  /** @param {number} offset */
  cdf(offset) {
    if (offset < 0) return 0;
    if (offset >= this.width) return this.mass;
    const position = (offset / this.width) * this.cells;
    const cell = Math.min(Math.floor(position), this.cells - 1);
    const start = this.chances[cell];
    return start + (this.chances[cell + 1] - start) * (position - cell);
  }

  /**
   * The average level over the `span` before `end`.
   * @param {number} end
   * @param {number} span
   */
  meanCdf(end, span) {
    if (span <= NARROW * this.width) return this.cdf(end - span / 2);
    if (end - span >= this.width) return this.mass;
    return (this.#area(end) - this.#area(end - span)) / span;
  }

  /**
   * @param {Draw} wait
   * @param {number} limit
   */
  before(wait, limit) {
    const low = this.low + wait.low;
    if (low >= limit) return 0;
    return limit - low >= this.width + wait.width ? this.mass : this.#cdfAfter(wait, limit - low);
  }

  /**
   * @param {Draw} wait
   * @param {number} limit
   * @returns {Distribution | null}
   */
  plus(wait, limit) {
    const mass = this.before(wait, limit);
    if (mass < NEGLIGIBLE) return null;
    const low = this.low + wait.low;
    const width = Math.min(this.width + wait.width, limit - low);
    if (!wait.width && width === this.width) return new Distribution(low, width, this.chances);
    const chances = new Float64Array(CELLS + 1);
    const step = width / CELLS;
    for (let node = 0; node < CELLS; node++) chances[node] = this.#cdfAfter(wait, step * node);
    chances[CELLS] = mass;
    sharpen(chances);
    return trimmed(low, width, chances);
  }

  /**
   * @param {Draw} wait
   * @param {number} limit
   */
  withoutTimeFor(wait, limit) {
    const { low, width, chances, cells, step } = this;
    const room = limit - low - wait.low;
    const kept = new Float64Array(cells + 1);
    kept[0] = chances[0] * (1 - new Distribution(low).before(wait, limit));
    const pieces = wait.pieces.map(({ chance, offset, width }) => {
      return { chance, offset, piece: new Distribution(0, width, Float64Array.of(+!width, 1)) };
    });
    for (let cell = 0; cell < cells; cell++) {
      let fit = 0;
      for (const { chance, offset, piece } of pieces) {
        fit += chance * piece.meanCdf(room - offset - step * cell, step);
      }
      kept[cell + 1] = kept[cell] + (chances[cell + 1] - chances[cell]) * (1 - fit);
    }
    return new Distribution(low, width, kept);
  }

  /**
   * @param {Draw} wait
   * @param {number} offset
   */
  #cdfAfter(wait, offset) {
    let found = 0;
    for (let index = 0; index < wait.pieces.length; index++) {
      const piece = wait.pieces[index];
      found += piece.chance * this.meanCdf(offset - piece.offset, piece.width);
    }
    return found;
  }

  /** @param {number} offset */
  #area(offset) {
    if (offset <= 0) return 0;
    const { width, chances, cells, step } = this;
    this.#areas ??= areasUnder(chances);
    const position = offset / step;
    if (position >= cells) return this.#areas[cells] * step + this.mass * (offset - width);
    const cell = position | 0;
    const part = position - cell;
    const height = chances[cell] + (chances[cell + 1] - chances[cell]) * part * 0.5;
    return (this.#areas[cell] + height * part) * step;
  }
}

/** @param {Float64Array} chances */
function sharpen(chances) {
  let previous = chances[0];
  for (let node = 1; node < CELLS; node++) {
    const level = chances[node];
    chances[node] = level - (previous - level - level + chances[node + 1]) / 12;
    previous = level;
  }
}

/** @param {Float64Array} chances */
function areasUnder(chances) {
  const areas = new Float64Array(chances.length);
  for (let node = 1; node < chances.length; node++) {
    areas[node] = areas[node - 1] + (chances[node - 1] + chances[node]) / 2;
  }
  return areas;
}

/**
 * @param {number} low
 * @param {number} width
 * @param {Float64Array} chances
 */
function trimmed(low, width, chances) {
  const cells = chances.length - 1;
  const mass = chances[cells];
  let [first, last] = [0, cells];
  while (first < cells - 1 && chances[first + 1] < NEGLIGIBLE * mass) first++;
  while (last > first + 1 && chances[last - 1] > (1 - NEGLIGIBLE) * mass) last--;
  const kept = chances.subarray(first, last + 1);
  chances[first] = Math.max(chances[first], 0);
  chances[last] = mass;
  return new Distribution(low + width * (first / cells), width * ((last - first) / cells), kept);
}
