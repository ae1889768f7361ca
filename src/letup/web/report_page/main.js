import { byId, html, pageData } from "../dom.js";
import { overTime } from "./timelines.js";
import { allFigures, leadingFigures } from "./totals.js";

/**
 * What report.py puts in the page. Every list has an entry for each of the `results`, in order.
 * @typedef {object} Report
 * @property {string} title
 * @property {string} scenario
 * @property {string} description
 * @property {string} conclusion
 * @property {string} reason which policy is best, and why
 * @property {string} seed
 * @property {{ name: string, about: string, yours: boolean, best: boolean, behind: boolean, policy: string }[]} results
 * @property {Column[]} columns
 * @property {number[]} leading the columns to draw as bars: those that decide the winner
 * @property {string} method how the winner is chosen
 * @property {string[]} notes on the charts over time
 * @property {Chart} load
 * @property {Chart} ends successes, unless there are none
 * @property {Chart} latency
 * @property {{ from: number, to: number } | null} outage
 */

/**
 * @typedef {object} Column
 * @property {string} heading
 * @property {"amount" | "share" | "time"} kind
 * @property {string} note
 * @property {(number | null)[]} values
 * @property {number[]} reached the values, or how long the run went on where there is none
 * @property {string[]} texts
 */

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {(number | null)[][]} lines
 * @property {number} step
 * @property {number} top
 * @property {number} peak
 * @property {number | null} capacity
 * @property {string} capacity_text
 */

/** @type {Report} */
const report = pageData();

byId("report").append(
  html(
    "header",
    {},
    html("p", { class: "note" }, html("code", {}, `letup simulate ${report.scenario}`)),
    html("h1", {}, report.title),
    html("p", { class: "setting" }, report.description),
  ),
  html(
    "div",
    { class: "card verdict" },
    html("p", { class: "reason" }, report.reason),
    html("p", { class: "conclusion" }, report.conclusion),
  ),
  leadingFigures(report),
  allFigures(report),
  overTime(report),
  html(
    "footer",
    { class: "note" },
    `Simulated with seed ${report.seed}. The server is a model; `,
    "the clients run the decision code that letup runs in production.",
  ),
);
