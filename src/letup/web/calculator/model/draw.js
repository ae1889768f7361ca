/** A wait from `low` to `high`, as a mixture of uniform pieces. */
export class Draw {
  /**
   * For a `wait` that rises with a random number from 0 to 1, linearly on both sides of `bend`.
   * @param {(at: number) => number} wait
   * @param {number} bend
   */
  constructor(wait, bend = 0) {
    const points = bend > 0 && bend < 1 ? [0, bend, 1] : [0, 1];
    this.low = wait(0);
    this.high = wait(1);
    this.width = this.high - this.low;
    this.pieces = points.slice(1).map((end, index) => {
      const start = points[index];
      return {
        chance: end - start,
        offset: wait(start) - this.low,
        width: wait(end) - wait(start),
      };
    });
    this.mean =
      this.low +
      this.pieces.reduce(
        (sum, { chance, offset, width }) => sum + chance * (offset + width / 2),
        0,
      );
  }
}
