import { svg } from "../dom.js";
import { number } from "../formatting.js";
import { DAY, HOUR, MINUTE, timeLabel, YEAR } from "./labels.js";

/**
 * @typedef {object} Axis
 * @property {number} [min] 0 unless given
 * @property {number} [max] the largest value unless given
 * @property {boolean} [time] values are seconds, so ticks fall on round minutes and hours
 * @property {(value: number) => string} [format]
 */

/**
 * @typedef {object} Scale
 * @property {number} min
 * @property {number} max
 * @property {(value: number) => number} at the pixel for a value
 * @property {(pixel: number) => number} value the value at a pixel
 */

export const CHARACTER_WIDTH = 6.6;
const CLOCK_STEPS = [
  ...[15, 30],
  ...[1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
];

/** @param {Axis} axis */
export function labelling({ time, format }) {
  return format ?? (time ? timeLabel : number);
}

/**
 * The smallest round step that is at least `rough`.
 * @param {number} rough
 * @param {boolean} [time]
 * @returns {number}
 */
export function roundStep(rough, time = false) {
  if (time && rough > 10) {
    const unit = rough > 200 * DAY ? YEAR : DAY;
    return CLOCK_STEPS.find((step) => step >= rough) ?? unit * roundStep(Math.max(1, rough / unit));
  }
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
}

/**
 * Round values from `min` to `max`, about `count` at most.
 * @param {number} min
 * @param {number} max
 * @param {number} count
 * @param {boolean} [time]
 */
export function ticks(min, max, count, time) {
  const step = roundStep((max - min) / Math.max(1, count), time);
  const first = Math.ceil(min / step);
  const length = Math.floor(max / step + 1e-9) - first + 1;
  if (!(length > 0 && length < 1000)) return [min];
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(14)));
}

/**
 * @param {number} min
 * @param {number} max
 * @param {number} start the pixel for `min`
 * @param {number} end the pixel for `max`
 * @returns {Scale}
 */
export function scale(min, max, start, end) {
  const span = max - min || 1;
  return {
    min,
    max,
    at: (value) => Math.round((start + ((value - min) / span) * (end - start)) * 10) / 10,
    value: (pixel) => min + ((pixel - start) / (end - start)) * span,
  };
}

/**
 * Labels along the bottom, each under a grid line.
 * @param {Scale} x
 * @param {Axis} axis
 * @param {{ top: number, bottom: number, width: number }} box
 */
export function bottomAxis(x, axis, { top, bottom, width }) {
  const format = labelling(axis);
  const room = x.at(x.max) - x.at(x.min);
  // A tick between two round ones has the longest label, as in "1 min 30 s".
  const longest = Math.max(...[1, 0.75].map((share) => format(share * x.max).length));
  const labelWidth = Math.max(60, longest * CHARACTER_WIDTH + 12);
  const marks = ticks(x.min, x.max, room / labelWidth, axis.time).flatMap((value) => {
    const [at, text] = [x.at(value), format(value)];
    const half = (text.length * CHARACTER_WIDTH) / 2;
    const centre = Math.max(half, Math.min(width - half, at));
    return [
      svg("line", { class: "grid", x1: at, x2: at, y1: top, y2: bottom + 4 }),
      svg("text", { x: centre, y: bottom + 17, "text-anchor": "middle" }, text),
    ];
  });
  return svg("g", {}, ...marks);
}

/**
 * Labels on the left, each beside a grid line.
 * @param {Scale} y
 * @param {[value: number, label: string][]} labels
 * @param {{ left: number, right: number }} box
 */
export function leftAxis(y, labels, { left, right }) {
  const marks = labels.flatMap(([value, text]) => {
    const at = y.at(value);
    return [
      svg("line", {
        class: value === y.min ? "base" : "grid",
        x1: left,
        x2: right,
        y1: at,
        y2: at,
      }),
      svg("text", { x: left - 7, y: at + 4, "text-anchor": "end" }, text),
    ];
  });
  return svg("g", {}, ...marks);
}
