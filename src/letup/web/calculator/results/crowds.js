import { roundStep } from "../../charts/axes.js";
import { lineChart } from "../../charts/lines.js";
import { mount } from "../../charts/mount.js";
import { byId, html } from "../../dom.js";
import { duration } from "../../formatting.js";
import { JITTERS } from "../inputs/fields.js";
import { translate } from "../language.js";
import { changed } from "../model/clients.js";
import { waits } from "../model/waits.js";
import { arrivals, CLIENTS } from "./herd.js";

/** @import { Plan } from "../model/report.js" */

// Retries are densest at first, so the charts show about the first 16 initial delays, up close.
const WINDOWS_PER_DELAY = 10;
const WINDOWS = 160;

const panels = [...JITTERS, "own"].map((jitter) => {
  const [caption, chart] = [html("figcaption", { class: "heading" }), html("div")];
  return {
    jitter,
    caption,
    chart,
    figure: html("figure", { "data-jitter": jitter }, caption, chart),
  };
});

/** @param {Plan} plan */
export function showCrowds({ policy, assumptions, attempts }) {
  const after = assumptions.retry_after ?? 0;
  const window = roundStep(Math.max(policy.initial, after) / WINDOWS_PER_DELAY, true);
  const drawable = window > 0 && window * WINDOWS < Infinity;
  byId("herd").hidden = attempts === 1 || (!drawable && policy.initial > 0);
  byId("crowds").hidden = !drawable;
  byId("herd-title").textContent = translate("herd.title", { clients: CLIENTS });
  byId("herd-note").textContent = translate("herd.instant");
  if (!drawable || attempts === 1) return;

  const own = Boolean(policy.client?.own_jitter);
  const policies = [
    ...JITTERS.map((jitter) => changed(policy, { jitter })),
    ...(own ? [policy] : []),
  ];
  const shown = panels.slice(0, policies.length);
  if (byId("crowds").children.length !== shown.length) {
    byId("crowds").replaceChildren(...shown.map(({ figure }) => figure));
  }
  const crowds = policies.map((one) => arrivals(one, after, window, WINDOWS));
  const used = Math.max(...crowds.map((counts) => counts.findLastIndex(Boolean))) + 1;
  const windows = Math.min(WINDOWS, used + WINDOWS_PER_DELAY / 2);
  const highest = Math.max(...crowds.flat());
  byId("herd-note").textContent = translate("herd.note", {
    window: duration(window),
    span: duration(window * windows),
  });
  for (const [colour, { jitter, caption, chart }] of shown.entries()) {
    const counts = crowds[colour].slice(0, windows);
    const [name, count] = [translate(`jitters.${jitter}.0`), Math.max(...counts)];
    const firstWait = waits(policies[colour], after).next().value.mean;
    caption.replaceChildren(
      html("h3", {}, name),
      html(
        "span",
        { class: "badge" },
        jitter === (own ? "own" : policy.jitter) && translate("herd.yours"),
      ),
      html("span", { class: "peak" }, translate("herd.peak", { count })),
      html("p", { class: "note" }, translate("herd.first", { wait: duration(firstWait) })),
    );
    /** @type {[number, number][]} */
    const points = [...counts, counts[windows - 1]].map((count, index) => [index * window, count]);
    const drawing = lineChart({
      label: translate("herd.label", { jitter: name, count, window: duration(window) }),
      series: [
        {
          name: translate("herd.series"),
          points,
          colour: [3, 0, 1, 2, 4][colour],
          area: true,
          steps: true,
        },
      ],
      x: { time: true },
      y: { max: highest || 1 },
      height: 130,
    });
    mount(chart, drawing);
  }
}
