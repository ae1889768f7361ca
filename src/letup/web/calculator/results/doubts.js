// Marks the results that cannot be taken as they stand: a field has an error, or may be a slip.

import { byId, html } from "../../dom.js";
import { reveal } from "../inputs/form.js";
import { fieldsWithSlips } from "../inputs/slips.js";
import { translate } from "../language.js";

/** @import { Entries, Field } from "../inputs/fields.js" */

/**
 * While a field has an error, the last results stay in view, but cannot be used or copied.
 * @param {"current" | "earlier" | "none"} shown which results there are to show
 */
export function showAge(shown) {
  byId("results").hidden = shown === "none";
  byId("results").inert = shown === "earlier";
  byId("problem-title").textContent = translate(`problems.${shown === "none" ? "title" : "stale"}`);
}

/** @param {Field} field */
export function askToCheck({ name }) {
  return translate("slip.check", { field: translate(`fields.${name}.0`) });
}

/** @param {Entries} entries */
export function showSlips(entries) {
  const buttons = fieldsWithSlips(entries).map((field) => {
    const button = html("button", { type: "button", class: "chip warn" }, askToCheck(field));
    button.addEventListener("click", () => reveal(field.name).focus());
    return button;
  });
  byId("slips").replaceChildren(...buttons);
}
