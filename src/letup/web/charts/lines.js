import { html, svg } from "../dom.js";
import {
  bottomAxis,
  CHARACTER_WIDTH,
  labelling,
  leftAxis,
  roundStep,
  scale,
  ticks,
} from "./axes.js";
import { addReadout } from "./readout.js";

/** @import { Axis, Scale } from "./axes.js" */
/** @import { Drawing } from "./mount.js" */

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {[x: number, y: number][]} points in order of x
 * @property {number | "muted"} [colour] 0 to 5; by position unless given
 * @property {boolean} [area] fill the space under the line
 * @property {boolean} [steps] hold each value until the next point, as for counts per interval
 * @property {boolean} [dashed]
 */

/**
 * @typedef {object} LineChart
 * @property {string} label what a screen reader says in place of the picture
 * @property {Series[]} series
 * @property {Axis} [x]
 * @property {Axis} [y]
 * @property {number} [height]
 * @property {{ at: number, label: string }[]} [marks] vertical lines at values of x
 * @property {{ from: number, to: number, label: string }[]} [bands] shaded spans of x
 * @property {boolean} [legend] shown for two series or more, unless this says otherwise
 */

const MARK_ROW = 14;

/**
 * Lines or areas over one x axis, with a readout under the pointer.
 * @param {LineChart} chart
 * @returns {Drawing}
 */
export function lineChart({
  label,
  x = {},
  y = {},
  height = 220,
  marks = [],
  bands = [],
  ...rest
}) {
  const series = rest.series.map((one, index) => ({ colour: index % 6, ...one }));
  /** @param {0 | 1} index */
  const largest = (index) =>
    series.flatMap((one) => one.points).reduce((most, point) => Math.max(most, point[index]), 0);
  const [low, high] = [y.min ?? 0, y.max ?? (largest(1) || 1)];
  const rows = Math.max(2, height / 45);
  const step = roundStep((high - low) / rows, y.time);
  const highest = y.max ?? (Math.ceil(high / step) * step || high);
  /** @type {[number, string][]} */
  const labels = ticks(low, highest, rows, y.time).map((at) => [at, labelling(y)(at)]);

  return (width) => {
    const left = 10 + CHARACTER_WIDTH * Math.max(4, ...labels.map(([, text]) => text.length));
    const [right, bottom] = [width - 6, height - 22];
    const across = scale(x.min ?? 0, x.max ?? (largest(0) || 1), left, right);
    const flags = placeMarks(marks, across, width);
    const top = 8 + MARK_ROW * Math.max(bands.length && 1, ...flags.map(({ row }) => row + 1));
    const up = scale(low, highest, bottom, top);
    const picture = svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}`, height, role: "img", "aria-label": label },
      ...bands.map((band) => drawBand(band, across, top, bottom)),
      bottomAxis(across, x, { top, bottom, width }),
      leftAxis(up, labels, { left, right }),
      ...series.map((one) => drawSeries(one, across, up)),
      ...flags.map((flag) => drawMark(flag, top, bottom)),
    );
    const plot = html("div", { class: "plot" }, picture);
    addReadout(plot, { series, across, top, bottom, x, y });
    return html(
      "div",
      { class: "chart" },
      plot,
      (rest.legend ?? series.length > 1) && legend(series),
    );
  };
}

/** @param {Pick<Series, "name" | "colour" | "dashed">[]} series */
export function legend(series) {
  const keys = series.map(({ name, colour, dashed }) =>
    html("li", { class: `key series-${colour}${dashed ? " dashed" : ""}` }, name),
  );
  return html("ul", { class: "legend" }, ...keys);
}

/**
 * @param {Series} series
 * @param {Scale} x
 * @param {Scale} y
 */
function drawSeries({ points, colour, area, steps, dashed }, x, y) {
  const pixels = points.map(([at, value]) => [x.at(at), y.at(Math.min(value, y.max))]);
  if (!pixels.length) return null;
  const moves = pixels.slice(1).map(([px, py]) => (steps ? `H${px}V${py}` : `L${px},${py}`));
  const line = `M${pixels[0]}${moves.join("")}`;
  return svg(
    "g",
    { class: `series-${colour}` },
    area && svg("path", { class: "area", d: `${line}V${y.at(y.min)}H${pixels[0][0]}Z` }),
    svg("path", { class: dashed ? "line dashed" : "line", d: line }),
  );
}

/**
 * Gives each mark's label the lowest row in which it overlaps no other.
 * @param {{ at: number, label: string }[]} marks
 * @param {Scale} x
 * @param {number} width
 */
function placeMarks(marks, x, width) {
  /** @type {number[]} */
  const rowEnds = [];
  return marks
    .filter(({ at }) => at >= x.min && at <= x.max)
    .sort((one, other) => one.at - other.at)
    .map(({ at, label }) => {
      const half = (label.length * CHARACTER_WIDTH) / 2 + 2;
      const centre = Math.max(half, Math.min(width - half, x.at(at)));
      const free = rowEnds.findIndex((end) => end <= centre - half);
      const row = free < 0 ? rowEnds.length : free;
      rowEnds[row] = centre + half;
      return { pixel: x.at(at), centre, row, label };
    });
}

/**
 * @param {ReturnType<typeof placeMarks>[number]} mark
 * @param {number} top
 * @param {number} bottom
 */
function drawMark({ pixel, centre, row, label }, top, bottom) {
  return svg(
    "g",
    { class: "mark" },
    svg("line", { x1: pixel, x2: pixel, y1: top - 3, y2: bottom }),
    svg("text", { x: centre, y: top - 8 - row * MARK_ROW, "text-anchor": "middle" }, label),
  );
}

/**
 * @param {{ from: number, to: number, label: string }} band
 * @param {Scale} x
 * @param {number} top
 * @param {number} bottom
 */
function drawBand({ from, to, label }, x, top, bottom) {
  const [start, end] = [from, to].map((value) => x.at(Math.max(x.min, Math.min(x.max, value))));
  return svg(
    "g",
    { class: "band" },
    svg("rect", { x: start, width: end - start, y: top, height: bottom - top }),
    svg("text", { x: start, y: top - 6 }, label),
  );
}
