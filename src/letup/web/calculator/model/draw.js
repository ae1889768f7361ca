/** A wait from `low` to `high`, as a mixture of uniform pieces. */
export class Draw {
  /**
   * For a `wait` that rises with a random number from 0 to 1, linearly between the `bends`.
   * @param {(at: number) => number} wait
   * @param {number[]} bends
   */
  constructor(wait, ...bends) {
    const points = [0, ...bends.filter((at) => at > 0 && at < 1).sort((a, b) => a - b), 1];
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
