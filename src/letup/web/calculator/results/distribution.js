import { roundStep } from "../../charts/axes.js";
import { lineChart } from "../../charts/lines.js";
import { mount } from "../../charts/mount.js";
import { byId } from "../../dom.js";
import { duration, percent } from "../../formatting.js";
import { translate } from "../language.js";

/** @import { Plan } from "../model/report.js" */

const BINS = 100;
const SAMPLED_BINS = 60;
const TAIL = 0.001;

/** @param {Plan} plan */
export function showDistribution({ schedule, total, approximate }) {
  const chart = byId("distribution-chart");
  byId("distribution").hidden = total.max === Infinity;
  chart.hidden = total.max - total.min <= total.max * 1e-9;
  byId("distribution-note").textContent = translate("distribution.fixed", {
    total: duration(total.max),
  });
  if (chart.hidden) return;

  // Thin tails are left out only where they would squeeze the rest into a corner.
  const [low, high] = [schedule.quantile(TAIL), schedule.quantile(1 - TAIL)];
  const roomy = high > low && total.max - total.min > 2 * (high - low);
  const [from, to] = roomy ? [low, high] : [total.min, total.max];
  const step = roundStep((to - from) / (approximate ? SAMPLED_BINS : BINS), true);
  // A bin holds its upper end, so that calls which stop at the deadline are drawn before it.
  const first = Math.max(0, Math.ceil(from / step) - 1);
  const length = Math.ceil(to / step) - first;
  const edges = Array.from({ length: length + 1 }, (_, index) => (first + index) * step);
  const chances = edges.map((edge) => (edge ? schedule.cdf(edge) : 0));
  /** @type {[number, number][]} */
  const points = edges.map((edge, index) => [
    edge,
    Math.max(0, (chances[index + 1] ?? 0) - chances[index]),
  ]);

  const [p50, p99] = [duration(total.p50), duration(total.p99)];
  byId("distribution-note").textContent = translate("distribution.note", { step: duration(step) });
  const drawing = lineChart({
    label: translate("distribution.label", { p50, p99 }),
    series: [{ name: translate("distribution.series"), points, area: true, steps: true }],
    x: { time: true, min: edges[0], max: edges[length] },
    y: { format: (share) => percent(share) },
    height: 200,
    marks: /** @type {const} */ (["p50", "p95", "p99"]).map((name) => ({
      at: total[name],
      label: `${translate(`figures.${name}`)}: ${duration(total[name])}`,
    })),
  });
  mount(chart, drawing);
}
