const SLACK = 1e-9;

/** @param {number} seconds */
export function roundUp(seconds) {
  return rounded(seconds, (steps) => Math.ceil(steps - SLACK));
}

/** @param {number} seconds */
export function roundDown(seconds) {
  return rounded(seconds, (steps) => Math.floor(steps + SLACK));
}

/**
 * @param {number} seconds
 * @param {(steps: number) => number} whole
 */
function rounded(seconds, whole) {
  if (!(seconds > 1e-6 && seconds < 1e12)) return seconds;
  const unit = seconds >= 7200 ? 3600 : seconds >= 120 ? 60 : 1;
  const step = (unit * 10 ** Number((seconds / unit).toExponential(6).split("e")[1])) / 2;
  return Number((whole(seconds / step) * step).toPrecision(12));
}
