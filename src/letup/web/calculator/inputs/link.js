// The settings as a URL fragment, such as #v=1&initial=1s&multiplier=2&cap=30s&retries=6&jitter=full
// People keep these links, so every later page must open this version as it opens today.

import { FIELDS, startingEntries } from "./fields.js";
import { MAX_TEXT, Unreadable, writeDuration } from "./numbers.js";
import { fieldText, readField } from "./values.js";

/** @import { Entries, Field } from "./fields.js" */

const VERSION = 1;

// Mail and chat programs may percent-encode a link's separators, even twice, or escape them as HTML.
const NAMES = ["v", ...FIELDS.map(({ name }) => name)].join("|");
const ENCODED_NAME = new RegExp(
  `(?:^|&|%(?:25)*26)(?:amp(?:;|%(?:25)*3B))*(${NAMES})(?:=|%(?:25)*3D)`,
  "gi",
);

/**
 * A field's text in a form that needs no label. Text that cannot be read stays as typed.
 * @param {Field} field
 * @param {string} text
 */
function written(field, text) {
  const value = readField(field, text);
  if (value instanceof Unreadable) return text.slice(0, MAX_TEXT + 1);
  if (value === null) return "none";
  return field.kind === "duration" ? writeDuration(Number(value)) : String(value);
}

/**
 * The names and texts that describe the entries: the main ones, and the others that are set.
 * @param {Entries} entries
 */
export function settingsOf(entries) {
  return FIELDS.flatMap((field) => {
    const text = written(field, entries[field.name]);
    const always = field.group === "main" && field.start;
    return always || text !== written(field, field.start) ? [[field.name, text]] : [];
  });
}

/** @param {Entries} entries */
export function writeFragment(entries) {
  const query = new URLSearchParams([["v", String(VERSION)], ...settingsOf(entries)]);
  return `#${query}`.replaceAll("%2C", ",");
}

/**
 * What to put in a field for text from a link; undefined if the field cannot show that text.
 * @param {Field} field
 * @param {string} text
 */
function entryFrom(field, text) {
  if (field.options) return field.options.find((one) => one.toLowerCase() === text.toLowerCase());
  const value = readField(field.linkedInMs ? { ...field, unit: "ms" } : field, text);
  return value instanceof Unreadable ? text.slice(0, MAX_TEXT + 1) : fieldText(field, value);
}

/** @param {string} fragment */
export function readFragment(fragment) {
  const query = new URLSearchParams(fragment.slice(1).replace(ENCODED_NAME, "&$1="));
  const entries = startingEntries();
  const ignored = [];
  for (const [name, text] of query) {
    const field = FIELDS.find((one) => one.name === name);
    const entry = field && entryFrom(field, text);
    if (entry !== undefined) entries[name] = entry;
    else if (name !== "v" || !/^\d+$/.test(text)) ignored.push(text ? `${name}=${text}` : name);
  }
  return { entries, ignored, newer: Number(query.get("v")) > VERSION };
}
