// Keeps the address bar and the fields in sync.

import { byId, html } from "../../dom.js";
import { translate } from "../language.js";
import { readFragment } from "./link.js";
import { MAX_TEXT } from "./numbers.js";

/** @import { Entries } from "./fields.js" */

// Safari throws if the address changes over 100 times in 30 s, as a dragged slider would ask. So a
// burst of edits is written at once, and any more at a steady rate.
const BURST = 30;
const INTERVAL_MS = 500;
let paidUntil = 0;
let timer = 0;

/**
 * Writes the settings into the address, in place of the last ones.
 * @param {string} fragment
 */
export function showInAddress(fragment) {
  byId("link-notice").hidden = true;
  clearTimeout(timer);
  const wait = paidUntil - BURST * INTERVAL_MS - performance.now();
  if (wait > 0) {
    timer = setTimeout(() => showInAddress(fragment), wait);
    return;
  }
  paidUntil = Math.max(paidUntil, performance.now()) + INTERVAL_MS;
  history.replaceState(null, "", fragment);
}

/**
 * Writes the settings as a new step of the history, so that Back returns to those `before`.
 * @param {string} before
 * @param {string} fragment
 */
export function addToHistory(before, fragment) {
  byId("link-notice").hidden = true;
  clearTimeout(timer);
  history.replaceState(null, "", before);
  history.pushState(null, "", fragment);
}

/**
 * Reads the address now, and whenever somebody else changes it.
 * @param {(entries: Entries) => void} onLink
 */
export function followAddress(onLink) {
  function read() {
    clearTimeout(timer);
    const { entries, ignored, newer } = readFragment(location.hash);
    const parts = ignored.join(", ");
    const shortened = parts.length > MAX_TEXT ? `${parts.slice(0, MAX_TEXT)}…` : parts;
    const reason = newer ? "link.newer" : "link.ignored";
    const notice = byId("link-notice");
    notice.hidden = !newer && !parts;
    notice.replaceChildren(
      html("span", { "data-text": reason }, translate(reason)),
      html("code", { hidden: !parts }, shortened),
    );
    onLink(entries);
  }
  addEventListener("hashchange", read);
  read();
}
