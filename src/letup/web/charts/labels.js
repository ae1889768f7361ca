// Short labels for axes and readouts, in the language of the page.

import { duration } from "../formatting.js";

export const MINUTE = 60;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const YEAR = 365.25 * DAY;

/** @param {number} seconds */
export function timeLabel(seconds) {
  return seconds ? duration(seconds) : "0";
}
