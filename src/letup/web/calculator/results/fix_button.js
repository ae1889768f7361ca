// A button that says which settings it will change, and to what.

import { byId, html } from "../../dom.js";
import { FIELDS } from "../inputs/fields.js";
import { current } from "../inputs/steps.js";
import { entriesFor, readField } from "../inputs/values.js";
import { translate } from "../language.js";

/** @import { Entries } from "../inputs/fields.js" */
/** @import { Fix } from "../model/resources.js" */

// The first click of a double click moves another button under the pointer, so the second is
// dropped. Touch screens do not count clicks, and for them the time decides.
const DOUBLE_TAP_MS = 300;
let appliedAt = -Infinity;
addEventListener(
  "click",
  (event) => {
    const soon = event.detail > 0 && event.timeStamp - appliedAt < DOUBLE_TAP_MS;
    if (appliedAt > 0 && (event.detail > 1 || (soon && event.pointerType === "touch"))) {
      event.preventDefault();
      event.stopPropagation();
    } else appliedAt = -Infinity;
  },
  { capture: true },
);

/**
 * Such as "Attempt timeout: 10 s". A field that already has its value is left out.
 * @param {Entries} changes
 */
function described(changes) {
  const differing = FIELDS.filter((field) => {
    if (!(field.name in changes) || field.name === "like") return false;
    const [now, next] = [current(), changes].map((it) => String(readField(field, it[field.name])));
    return now !== next;
  });
  const parts = differing.map(({ name, kind, unit, empty = "none" }) => {
    let text = changes[name] ? changes[name] + (unit === "percent" ? "%" : "") : translate(empty);
    if (kind === "switch") text = translate(text === "true" ? "on" : "off");
    if (name === "jitter") text = translate(`jitters.${text}.0`);
    return `${translate(`fields.${name}.0`)}: ${text}`;
  });
  return parts.join(" · ");
}

/**
 * @param {Fix} fix
 * @param {(changes: Entries) => void} onFix
 */
export function fixButton(fix, onFix) {
  if (!Object.keys(fix).length) return null;
  return applyButton(translate("findings.fix"), entriesFor(fix), onFix);
}

/**
 * @param {string} action
 * @param {Entries} changes
 * @param {(changes: Entries) => void} onFix
 */
export function applyButton(action, changes, onFix) {
  const label = [html("b", {}, action), ` ${described(changes)}`];
  const button = html("button", { type: "button", class: "fix" }, ...label);
  button.addEventListener("click", (event) => {
    const card = button.closest("section");
    appliedAt = event.timeStamp;
    onFix(changes);
    // The button is gone. The focus does not go to the next one, which a held key would press.
    (card?.hidden ? byId("outcome") : card)?.focus({ preventScroll: true });
  });
  return button;
}
