// A button that says which settings it will change, and to what.

import { html } from "../../dom.js";
import { FIELDS } from "../inputs/fields.js";
import { reveal } from "../inputs/form.js";
import { entriesFor } from "../inputs/values.js";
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
 * Such as "Attempt timeout: 10 s".
 * @param {Entries} changes
 */
function described(changes) {
  const parts = FIELDS.filter(({ name }) => name in changes).map(({ name, kind, unit }) => {
    let text = changes[name] + (unit === "percent" ? "%" : "");
    if (kind === "switch") text = translate("on");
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
  const changes = entriesFor(fix);
  const label = [html("b", {}, translate("findings.fix")), ` ${described(changes)}`];
  const button = html("button", { type: "button", class: "fix" }, ...label);
  button.addEventListener("click", (event) => {
    const card = button.closest("section");
    appliedAt = event.timeStamp;
    onFix(changes);
    for (const name of Object.keys(changes)) reveal(name);
    // The button is gone. The focus does not go to the next one, which a held key would press.
    card?.focus({ preventScroll: true });
  });
  return button;
}
