// A row of small charts for each policy. A column shares its scale, so rows compare by eye.

import { lineChart } from "../charts/lines.js";
import { mount } from "../charts/mount.js";
import { html } from "../dom.js";
import { number } from "../formatting.js";
import { colourOf } from "./colours.js";

/** @import { Series } from "../charts/lines.js" */
/** @import { Chart, Report } from "./main.js" */
/** @typedef {{ chart: Chart, time?: boolean }} Measure */

const HEIGHT = 128;

/** @param {Report} report */
export function overTime(report) {
  const { load, ends, latency, results, notes } = report;
  /** @type {Measure[]} */
  const measures = [{ chart: load }, { chart: ends }, { chart: latency, time: true }];
  const rows = results.map(({ name, about, yours, best }, row) =>
    html(
      "div",
      { class: "contender" },
      html(
        "div",
        { class: "name" },
        html(
          "h2",
          { class: `key series-${colourOf(row)}` },
          name,
          yours && html("span", { class: "yours" }, "yours"),
          best && html("span", { class: "best" }, "best"),
        ),
        html("p", { class: "note" }, about),
      ),
      ...measures.map((measure) => figure(report, measure, row)),
    ),
  );
  const caption = [
    ...notes,
    drawnCapacity(load) && `The dashed line is the server's full capacity: ${load.capacity_text}.`,
  ];
  return html(
    "section",
    { class: "card over-time" },
    ...rows,
    html("p", { class: "note" }, caption.filter(Boolean).join(" ")),
  );
}

/**
 * The capacity, or 0 if it is too far above the chart's scale to draw.
 * @param {Chart} chart
 */
function drawnCapacity({ capacity, top }) {
  return capacity && capacity <= 2 * top ? capacity : 0;
}

/**
 * @param {Report} report
 * @param {Measure} measure
 * @param {number} row
 */
function figure({ results, outage }, { chart, time }, row) {
  const title = chart.title[0].toUpperCase() + chart.title.slice(1);
  const line = chart.lines[row];
  const seconds = line.length * chart.step;
  const highest = Math.max(...line.map((value) => value ?? 0));
  /** @type {Series[]} */
  const series = stretches(line, chart.step).map((points) => ({
    name: title,
    points,
    colour: colourOf(row),
    area: true,
    steps: true,
  }));
  const inReach = drawnCapacity(chart);
  if (inReach) {
    const points = line.map((_, place) => point(place * chart.step, inReach));
    points.push(point(seconds, inReach));
    series.push({ name: "Capacity", points, colour: "muted", dashed: true, steps: true });
  }
  const top = 1.05 * Math.max(chart.top, inReach);
  const drawing = lineChart({
    label: `${title} over time: ${results[row].name}`,
    series,
    x: { time: true, max: seconds },
    y: { time, max: top || 1 },
    height: HEIGHT,
    legend: false,
    bands: outage ? [{ ...outage, label: row ? "" : "outage" }] : [],
  });
  const cutOff = highest > top && `peaks at ${number(highest)}`;
  return html(
    "figure",
    {},
    html("figcaption", {}, html("b", {}, title), cutOff && html("span", { class: "note" }, cutOff)),
    mount(html("div"), drawing),
  );
}

/**
 * The unbroken stretches of a line, each closed by a point at the end of its last step.
 * @param {(number | null)[]} line
 * @param {number} step
 */
function stretches(line, step) {
  /** @type {Series["points"][]} */
  const found = [];
  line.forEach((value, place) => {
    if (value === null) return;
    if (line[place - 1] == null) found.push([]);
    found.at(-1)?.push(point(place * step, value));
    if (line[place + 1] == null) found.at(-1)?.push(point((place + 1) * step, value));
  });
  return found;
}

/**
 * @param {number} x
 * @param {number} y
 * @returns {[number, number]}
 */
function point(x, y) {
  return [x, y];
}
