// Finds text that is valid, but was probably meant in another unit.

import { SHARED } from "../model/resources.js";
import { FIELDS } from "./fields.js";
import { plain, Unreadable } from "./numbers.js";
import { fieldText, pythonName, readField } from "./values.js";

/** @import { Entries, Field } from "./fields.js" */

// A decimal needs no last zero, so the point in 1.500 may separate thousands.
const POINT_FOR_THOUSANDS = /^([1-9]\d{0,2})\.(\d\d0)(?!\d)/;

/**
 * The text that was more likely meant, and a text that confirms the value as it is read.
 * @param {Field} field
 * @param {string} typed
 * @returns {{ likely: string, confirmed: string } | null}
 */
export function slipIn(field, typed) {
  const [text, value] = [typed.trim(), readField(field, typed)];
  if (typeof value !== "number") return null;
  const sign = field.unit === "percent" ? "%" : "";
  const bare = !/[\p{L}%]/u.test(text);
  let likely = "";
  if (POINT_FOR_THOUSANDS.test(text)) likely = text.replace(POINT_FOR_THOUSANDS, "$1$2");
  if (bare && sign && value > 0 && value <= 1) likely = plain(100 * value) + sign;
  if (bare && value >= SHARED.rules.maybe_milliseconds[pythonName(field)]) {
    likely = fieldText(field, value / 1000);
  }
  if (!likely || readField(field, likely) instanceof Unreadable) return null;
  return { likely, confirmed: fieldText(field, value) + sign };
}

/** @param {Entries} entries */
export function fieldsWithSlips(entries) {
  return FIELDS.filter((field) => slipIn(field, entries[field.name]));
}

/**
 * The entries with each duration written out in the language of the page. One that may be a slip
 * stays as typed, since writing it out would answer the question.
 * @param {Entries} entries
 */
export function localized(entries) {
  const written = { ...entries };
  for (const field of FIELDS.filter(({ kind }) => kind === "duration")) {
    const value = readField(field, entries[field.name]);
    if (typeof value !== "number" || slipIn(field, entries[field.name])) continue;
    written[field.name] = fieldText(field, value);
  }
  return written;
}
