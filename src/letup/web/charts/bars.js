import { html, svg } from "../dom.js";
import { bottomAxis, CHARACTER_WIDTH, scale } from "./axes.js";

/** @import { Axis } from "./axes.js" */
/** @import { Drawing } from "./mount.js" */

/**
 * @typedef {object} Bar
 * @property {string} name
 * @property {number} [from] 0 unless given
 * @property {number} to
 * @property {number} [dot] a value to mark inside the bar, which is then drawn pale
 * @property {string} [text] written after the bar
 * @property {number | "muted"} [colour] 0 to 5; 0 unless given
 */

/**
 * Horizontal bars, one a row: amounts to compare, or ranges.
 * @param {{ label: string, bars: Bar[], x?: Axis, rowHeight?: number }} chart
 * @returns {Drawing}
 */
export function barChart({ label, bars, x = {}, rowHeight = 28 }) {
  /** @param {"name" | "text"} part */
  const room = (part) =>
    8 + CHARACTER_WIDTH * Math.max(0, ...bars.map((bar) => bar[part]?.length ?? 0));
  const largest = x.max ?? (Math.max(0, ...bars.map((bar) => bar.to)) || 1);
  const bottom = bars.length * rowHeight;
  const height = bottom + 22;
  const thickness = Math.min(14, rowHeight * 0.6);

  return (width) => {
    const left = Math.min(room("name") + 6, width / 2);
    const across = scale(x.min ?? 0, largest, left, width - room("text"));
    const rows = bars.map(({ name, from = 0, to, dot, text, colour = 0 }, index) => {
      const middle = (index + 0.5) * rowHeight;
      const [start, end] = [across.at(from), across.at(to)];
      const shape = { x: start, width: Math.max(1, end - start), height: thickness, rx: 3 };
      return svg(
        "g",
        { class: `series-${colour}` },
        svg("text", { x: left - 9, y: middle + 4, "text-anchor": "end" }, name),
        svg("rect", { class: dot == null ? "solid" : "pale", y: middle - thickness / 2, ...shape }),
        dot != null && svg("circle", { class: "solid", cx: across.at(dot), cy: middle, r: 4 }),
        text && svg("text", { class: "value", x: end + 6, y: middle + 4 }, text),
      );
    });
    const picture = svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}`, height, role: "img", "aria-label": label },
      bottomAxis(across, x, { top: 0, bottom, width }),
      ...rows,
    );
    return html("div", { class: "chart" }, picture);
  };
}
