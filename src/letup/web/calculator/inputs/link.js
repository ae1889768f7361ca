// The settings as a URL fragment, such as #v=1&initial=1s&multiplier=2&cap=30s&retries=6&jitter=full
// People keep these links, so every later page must open this version as it opens today.

import { CLIENTS } from "../model/clients.js";
import { FIELDS, startingEntries } from "./fields.js";
import { MAX_TEXT, Unreadable, writeDuration } from "./numbers.js";
import { entriesLike, fieldText, readField } from "./values.js";

/** @import { Entries, Field } from "./fields.js" */

const VERSION = 1;
const OF_CLIENTS = ["timeout", "deadline", "max-retry-after"];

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
 * Whether the field's value differs from that on a fresh page.
 * @param {Field} field
 * @param {Entries} entries
 */
export function isSet(field, entries) {
  return written(field, entries[field.name]) !== written(field, field.start);
}

/**
 * The names and texts that describe the entries: the main ones, and the others that are set.
 * A client's own settings are always named, so that a change to its defaults changes no link.
 * @param {Entries} entries
 */
export function settingsOf(entries) {
  const like = entries.like !== "none";
  return FIELDS.flatMap((field) => {
    const text = written(field, entries[field.name]);
    const always =
      (field.group === "main" && field.start) || (like && OF_CLIENTS.includes(field.name));
    return always || isSet(field, entries) ? [[field.name, text]] : [];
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
  if (field.name === "like") {
    const wanted = text.toLowerCase().replaceAll("_", "-");
    return field.options?.find((one) => one === wanted || CLIENTS[one]?.aliases.includes(wanted));
  }
  if (field.options) return field.options.find((one) => one.toLowerCase() === text.toLowerCase());
  const value = readField(field.linkedInMs ? { ...field, unit: "ms" } : field, text);
  return value instanceof Unreadable ? text.slice(0, MAX_TEXT + 1) : fieldText(field, value);
}

/** @param {string} fragment */
export function readFragment(fragment) {
  const query = new URLSearchParams(fragment.slice(1).replace(ENCODED_NAME, "&$1="));
  const like = entryFrom(FIELDS[0], query.get("like") ?? "") ?? "none";
  const entries = { ...startingEntries(), ...(like !== "none" && entriesLike(like)) };
  const ignored = [];
  for (const [name, text] of query) {
    const field = FIELDS.find((one) => one.name === name);
    const entry = field && entryFrom(field, text);
    const fits = name === "like" ? entry === like : entry !== "own" || like !== "none";
    if (entry !== undefined && fits) entries[name] = entry;
    else if (name !== "v" || !/^\d+$/.test(text)) ignored.push(text ? `${name}=${text}` : name);
  }
  return { entries, ignored, newer: Number(query.get("v")) > VERSION };
}
