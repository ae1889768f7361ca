// Numbers and durations, read as people write them. The rules are those of policy/units.py, with
// Russian unit names added.

import { locale } from "../../formatting.js";

export const MAX_TEXT = 100;

/** Text that cannot be used. `reason` names a message, and `values` fill it in. */
export class Unreadable extends Error {
  /**
   * @param {string} reason
   * @param {Record<string, string | number>} values
   */
  constructor(reason, values = {}) {
    super(reason);
    this.reason = reason;
    this.values = values;
  }
}

/** @type {[times: number, over: number, names: string][]} */
const UNITS = [
  [1, 1e6, "us \u00b5s \u03bcs microsecond microseconds мкс"],
  [1, 1000, "ms msec millis millisecond milliseconds мс мсек"],
  [1, 1, "s sec secs second seconds с сек секунда секунду секунды секунд"],
  [60, 1, "m min mins minute minutes м мин минута минуту минуты минут"],
  [3600, 1, "h hr hrs hour hours ч час часа часов"],
  [86400, 1, "d day days д дн день дня дней сут"],
];
const NUMBER = "[+-]?[0-9.,](?:[0-9.,]|[ _'](?=[0-9]))*(?:e[+-]?[0-9]+)?";
const WHOLE_NUMBER = new RegExp(`^${NUMBER}$`);
const TERMS = new RegExp(`(${NUMBER}) ?(\\p{L}+) ?`, "guy");
const GROUPED = /^[+-]?[1-9]\d{0,2}([ _',.])\d{3}(?:\1\d{3})*(?:(?!\1)([.,]\d+))?$/;

/** @param {string} text */
export function tidy(text) {
  if (text.length > MAX_TEXT) throw new Unreadable("tooLong", { most: MAX_TEXT });
  return text.trim().toLowerCase().replace(/\s+/g, " ");
}

/**
 * Reads `1.5`, `1,5`, `30 000` and `1,000,000`, and refuses to guess at `1,500`.
 * @param {string} text
 */
function numberOrNaN(text) {
  if (!WHOLE_NUMBER.test(text)) return Number.NaN;
  const [, mark, fraction] = GROUPED.exec(text) ?? [];
  const grouped = mark && (fraction || text.split(mark).length > 2 || !".,".includes(mark));
  if (mark === "," && !grouped) {
    const decimal = String(Number(text.replace(",", ".")));
    throw new Unreadable("ambiguous", { whole: text.replace(",", ""), decimal });
  }
  return Number((grouped ? text.replaceAll(mark, "") : text).replace(",", "."));
}

/** @param {string} text */
function secondsOrNaN(text) {
  const terms = [...text.matchAll(TERMS)];
  if (!text || terms.map(([term]) => term).join("") !== text) return Number.NaN;
  let total = 0;
  for (const [, digits, name] of terms) {
    const unit = UNITS.find(([, , names]) => names.split(" ").includes(name));
    if (!unit) throw new Unreadable("unit", { unit: name });
    const amount = numberOrNaN(digits);
    if (digits.startsWith("-")) return amount || Number.NaN;
    total += (amount * unit[0]) / unit[1];
  }
  return total;
}

/**
 * @param {number} amount
 * @param {string} form
 */
function checked(amount, form) {
  if (Number.isNaN(amount)) throw new Unreadable(form);
  if (amount < 0) throw new Unreadable("negative");
  if (amount === Infinity) throw new Unreadable("tooLarge");
  return Math.abs(amount);
}

/**
 * @param {string} text
 * @param {string} form names the message for text that is no number
 */
export function readNumber(text, form) {
  return checked(numberOrNaN(tidy(text)), form);
}

/**
 * Seconds, from text such as `250ms` or `1m30s`.
 * @param {string} text
 * @param {number} perSecond what a bare number counts: 1000 for milliseconds
 */
export function readDuration(text, perSecond) {
  const bare = numberOrNaN(tidy(text));
  const seconds = Number.isNaN(bare) ? secondsOrNaN(tidy(text)) : bare / perSecond;
  return checked(Number(plain(seconds)), "duration");
}

/**
 * Rounds away the error that a change of unit leaves in the last digits.
 * @param {number} value
 */
export function plain(value) {
  return String(Number(value.toPrecision(15)));
}

/**
 * The shortest exact form that the page and the command both read, such as `250ms` or `5min`.
 * @param {number} seconds
 */
export function writeDuration(seconds) {
  if (seconds >= 1e9) return `${seconds}s`;
  if (!Number.isInteger(seconds)) return `${plain(seconds * 1000)}ms`;
  if (seconds && seconds % 3600 === 0) return `${seconds / 3600}h`;
  return seconds && seconds % 60 === 0 ? `${seconds / 60}min` : `${seconds}s`;
}

/**
 * An exact form for a field, in the language of the page, such as `250 ms` or `2 min 30 s`.
 * @param {number} seconds
 */
export function typeDuration(seconds) {
  const { units, decimal } = locale();
  if (seconds >= 60 && seconds < 1e9 && Number.isInteger(seconds)) {
    const parts = { h: seconds / 3600, min: (seconds % 3600) / 60, s: seconds % 60 };
    const used = Object.entries(parts).filter(([, amount]) => amount >= 1);
    return used.map(([unit, amount]) => `${Math.floor(amount)} ${units[unit]}`).join(" ");
  }
  const [amount, unit] = seconds && seconds < 1 ? [seconds * 1000, "ms"] : [seconds, "s"];
  // A comma before three digits would be ambiguous.
  return `${plain(amount).replace(/\.(?!\d{3}$)/, decimal)} ${units[unit]}`;
}
