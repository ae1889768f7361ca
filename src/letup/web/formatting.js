// Numbers, percentages and times in the language of the page, as letup/formatting.py writes them.

import { pageData } from "./dom.js";

const DAY = 86_400;
/** @type {[name: string, size: number, most: number][]} */
const UNITS = [
  ["ms", 0.001, 999.5],
  ["s", 1, 59.95],
  ["min", 60, 3599.5 / 60],
  ["h", 3600, 48 - 1 / 120],
  ["days", DAY, 729.5],
  ["years", 365.25 * DAY, Infinity],
];
const LOCALES = pageData().locales;

/** @returns {{ decimal: string, thousands: string, too_large: string, units: Record<string, string> }} */
export function locale() {
  return LOCALES[document.documentElement.lang];
}

/**
 * @param {string} template
 * @param {(name: string) => string} value
 */
export function filled(template, value) {
  return template.replace(/\{(\w+)\}/g, (_, name) => value(name));
}

/**
 * @param {number} seconds
 * @returns {string}
 */
export function duration(seconds) {
  const { units, too_large } = locale();
  if (seconds === Infinity) return too_large;
  const index = seconds ? UNITS.findIndex(([, size, most]) => seconds / size < most) : 1;
  const [name, size] = UNITS[index];
  if (["ms", "s", "years"].includes(name)) {
    return `${number(seconds / size, 1e6)}\u00a0${units[name]}`;
  }
  const [smaller, step] = UNITS[index - 1];
  const [steps, perUnit] = [Math.floor(seconds / step + 0.5), Math.round(size / step)];
  const whole = `${Math.floor(steps / perUnit)}\u00a0${units[name]}`;
  return steps % perUnit ? `${whole} ${steps % perUnit}\u00a0${units[smaller]}` : whole;
}

/** @param {number} share */
export function percent(share, places = 1) {
  const least = 10 ** -(places + 2);
  if (share > 0 && share < least) return `<${number(least * 100)}%`;
  let shown = places;
  /** @param {number} whole */
  const nearlyAll = (whole) => Math.floor(share * whole + 0.5) >= whole - 1;
  while (share < 1 && shown < 7 && nearlyAll(10 ** (shown + 2))) shown++;
  return `${fixed(share * 100, shown)}%`;
}

/**
 * A percentage with enough digits to show on which side of `goal` it is.
 * @param {number} share
 * @param {number} goal
 */
export function percentAgainst(share, goal) {
  const places = [1, 2, 3, 4].find((places) => {
    const whole = 10 ** (places + 2);
    return Math.floor(share * whole + 0.5) / whole < goal === share < goal;
  });
  return percent(share, places ?? 5);
}

/**
 * @param {number} amount
 * @param {number} plainBelow
 */
export function number(amount, plainBelow = 1e9) {
  if (amount && (amount < 0.001 || amount >= plainBelow)) {
    const [digits, power] = amount.toExponential(14).split("e");
    return `${fixed(Number(digits), 2)}e${Number(power)}`;
  }
  return fixed(amount, [100, 10, 1, 0.1, 0.01].filter((limit) => amount < limit).length);
}

/**
 * @param {number} amount
 * @param {number} places
 */
function fixed(amount, places) {
  const digits = String(Math.floor(amount * 10 ** places + 0.5)).padStart(places + 1, "0");
  const point = digits.length - places;
  const whole = digits.slice(0, point).replace(/\B(?=(\d{3})+$)/g, locale().thousands);
  const decimals = digits.slice(point).replace(/0+$/, "");
  return decimals ? whole + locale().decimal + decimals : whole;
}
