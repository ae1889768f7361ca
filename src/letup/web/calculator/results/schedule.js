// Each retry's wait, as a table and as a chart.

import { barChart } from "../../charts/bars.js";
import { lineChart } from "../../charts/lines.js";
import { mount } from "../../charts/mount.js";
import { byId, html } from "../../dom.js";
import { duration, percent } from "../../formatting.js";
import { translate } from "../language.js";

/** @import { Plan } from "../model/report.js" */
/** @import { Row } from "../model/schedule.js" */

const WHOLE_UP_TO = 20;
const FIRST_ROWS = 10;
const LAST_ROWS = 2;
const ROW_HEIGHT = 30;
// An axis needs room above its data for a round end.
const LONGEST_DRAWN = 1e300;
const BOUNDS = /** @type {const} */ (["min", "mean", "max"]);

/**
 * @param {Row[]} rows
 * @param {boolean} withChance
 */
function table(rows, withChance) {
  const titles = [
    translate("schedule.retry"),
    ...BOUNDS.map((bound) => translate(`figures.${bound}`)),
    translate("schedule.total"),
    ...(withChance ? [translate("schedule.chance")] : []),
  ];
  const lines = rows.flatMap((row, index) => {
    const cells = [...BOUNDS.map((bound) => row[bound]), row.total.max].map(duration);
    if (withChance) cells.push(percent(row.chance));
    const line = html(
      "tr",
      { class: !row.chance && "never" },
      html("th", { scope: "row" }, String(row.retry)),
      ...cells.map((text) => html("td", {}, text)),
    );
    const afterGap = index > 0 && rows[index - 1].retry < row.retry - 1;
    return afterGap ? [html("tr", {}, html("td", { colspan: titles.length }, "⋮")), line] : [line];
  });
  const head = html("tr", {}, ...titles.map((title) => html("th", { scope: "col" }, title)));
  return html("table", {}, html("thead", {}, head), html("tbody", {}, ...lines));
}

/** @param {Row[]} rows */
function rangeBars(rows) {
  const bars = rows.map(({ retry, min, mean, max, chance }) => ({
    name: String(retry),
    from: min,
    to: max,
    dot: mean,
    colour: chance ? 0 : /** @type {const} */ ("muted"),
  }));
  return barChart({
    label: translate("schedule.label"),
    bars,
    x: { time: true },
    rowHeight: ROW_HEIGHT,
  });
}

/** @param {Row[]} rows */
function rangeLines(rows) {
  return lineChart({
    label: translate("schedule.label"),
    series: BOUNDS.toReversed().map((bound) => ({
      name: translate(`figures.${bound}`),
      points: rows.map((row) => [row.retry, row[bound]]),
      colour: { min: 2, mean: 0, max: 1 }[bound],
    })),
    x: { min: 1, max: rows.at(-1)?.retry },
    y: { time: true },
    height: (FIRST_ROWS + LAST_ROWS) * ROW_HEIGHT,
  });
}

/** Returns the function that takes the new plan. */
export function buildSchedule() {
  const toggle = byId("all-rows");
  /** @type {Plan} */
  let shown;

  /** @param {boolean} whole */
  function showTable(whole) {
    const { retries, policy } = shown;
    const folded = retries.length > WHOLE_UP_TO && !whole;
    const rows = folded
      ? retries.toSpliced(FIRST_ROWS, retries.length - FIRST_ROWS - LAST_ROWS)
      : retries;
    byId("table").replaceChildren(table(rows, policy.deadline !== null));
    toggle.hidden = retries.length <= WHOLE_UP_TO;
    toggle.textContent = translate(whole ? "schedule.fewer" : "schedule.all", {
      count: retries.length,
    });
    toggle.setAttribute("aria-expanded", String(whole));
  }
  toggle.addEventListener("click", () =>
    showTable(toggle.getAttribute("aria-expanded") !== "true"),
  );

  /** @param {Plan} plan */
  return (plan) => {
    const { retries } = plan;
    shown = plan;
    // A thousand rows are too slow to lay out between two keystrokes, so an edit folds them again.
    showTable(false);
    const many = retries.length > WHOLE_UP_TO;
    const note = retries.length ? (many ? "schedule.manyNote" : "schedule.note") : "schedule.none";
    const { deadline, timeout } = plan.policy;
    const chance =
      retries.length && deadline && (timeout ? "schedule.chanceHanging" : "schedule.chanceNote");
    byId("schedule-note").textContent = `${translate(note)} ${chance ? translate(chance) : ""}`;
    byId("waits").hidden = retries.length === 0;
    const drawable = retries.filter(({ max }) => max < LONGEST_DRAWN);
    mount(byId("ranges"), (many ? rangeLines : rangeBars)(drawable));
  };
}
