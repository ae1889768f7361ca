// The figures of the whole run: bars for the two main ones, and a table of all.

import { barChart } from "../charts/bars.js";
import { mount } from "../charts/mount.js";
import { html } from "../dom.js";
import { percent } from "../formatting.js";
import { colourOf } from "./colours.js";

/** @import { Axis } from "../charts/axes.js" */
/** @import { Column, Report } from "./main.js" */

/** @type {Record<Column["kind"], Axis>} */
const AXES = {
  amount: {},
  time: { time: true },
  share: { max: 1, format: (share) => percent(share, 0) },
};

/** @param {Report} report */
export function leadingFigures(report) {
  const leading = report.leading.map((index) => bars(report, report.columns[index]));
  return html("div", { class: "columns" }, ...leading);
}

/**
 * @param {Report} report
 * @param {Column} column
 */
function bars({ results }, { heading, kind, note, values, reached, texts }) {
  // To finish early by giving up must not look like a good time.
  const losing = results.map(({ behind }) => behind && heading === "time");
  const drawing = barChart({
    label: `${heading}: ${results.map(({ name }, row) => `${name} ${texts[row]}`).join(", ")}`,
    x: AXES[kind],
    bars: results.map(({ name, best }, row) => ({
      name: best ? `${name} (best)` : name,
      to: reached[row],
      text: texts[row],
      colour: values[row] === null || losing[row] ? "muted" : colourOf(row),
    })),
  });
  return html(
    "section",
    { class: "card" },
    html("h2", {}, heading, " ", html("span", { class: "note" }, note)),
    mount(html("div"), drawing),
    losing.includes(true) && html("p", { class: "note" }, "A grey bar has fewer successes."),
  );
}

/** @param {Report} report */
export function allFigures({ results, columns, leading, method }) {
  const headings = ["policy", ...columns.map(({ heading }) => heading), "settings"];
  const rows = results.map(({ name, policy, best }, row) =>
    html(
      "tr",
      {},
      html(
        "th",
        { scope: "row" },
        html(
          "span",
          { class: `key series-${colourOf(row)}` },
          name,
          best && html("span", { class: "best" }, "best"),
        ),
      ),
      ...columns.map(({ heading, texts }) => html("td", { "data-heading": heading }, texts[row])),
      html("td", { class: "note" }, policy),
    ),
  );
  return html(
    "section",
    { class: "card scrolls", tabindex: 0, "aria-label": "All figures" },
    html(
      "table",
      {},
      html("thead", {}, html("tr", {}, ...headings.map((text) => html("th", {}, text)))),
      html("tbody", {}, ...rows),
    ),
    ...columns
      .filter((_, index) => !leading.includes(index))
      .map(({ heading, note }) => note && html("p", { class: "note" }, `${heading}: ${note}`)),
    html("p", { class: "note" }, `best: ${method}`),
  );
}
