import { byId, html, pageData } from "../../dom.js";
import { translate } from "../language.js";
import { control } from "./controls.js";
import { FIELDS } from "./fields.js";
import { settingsOf } from "./link.js";
import { entriesFor } from "./values.js";

/** @import { Entries, Field } from "./fields.js" */
/** @import { Unreadable } from "./numbers.js" */

/** @type {Record<string, Record<string, unknown>>} */
const PRESETS = pageData().presets;
const FOLDS = [...new Set(FIELDS.map(({ group }) => group))].filter((group) => group !== "main");

/**
 * Unfolds the group that holds a field.
 * @param {string} name
 */
export function reveal(name) {
  const element = byId(name);
  element.closest("details")?.setAttribute("open", "");
  return element;
}

/** Unfolds each group in which something is set, unless that would push the results down. */
export function unfoldChanged() {
  if (byId("outcome").offsetTop > byId("settings").offsetTop) return;
  for (const group of byId("fields").querySelectorAll("details:has(.badge:not(:empty))")) {
    group.setAttribute("open", "");
  }
}

/**
 * Builds the inputs in the current language, and returns the function that keeps them up to date.
 * @param {(changes: Entries) => void} onEdit
 * @param {(changes: Entries) => void} onPreset
 */
export function buildForm(onEdit, onPreset) {
  const controls = FIELDS.map((field) => ({
    field,
    ...control(field, (text) => onEdit({ [field.name]: text })),
  }));
  /** @param {string} group */
  const elementsIn = (group) =>
    controls.filter(({ field }) => field.group === group).map(({ element }) => element);

  const presets = Object.entries(PRESETS).map(([name, settings]) => {
    const [label, title] = [0, 1].map((part) => translate(`presets.${name}.${part}`));
    const button = html("button", { type: "button", title }, label);
    const changes = entriesFor(settings);
    button.addEventListener("click", () => onPreset(changes));
    return { button, changes };
  });
  const folds = FOLDS.map((group) => {
    const badge = html("span", { class: "badge" });
    const open = document.getElementById(`${group}-group`)?.hasAttribute("open");
    const summary = html("summary", {}, translate(`groups.${group}`), badge);
    const element = html("details", { id: `${group}-group`, open }, summary, ...elementsIn(group));
    return { group, badge, element };
  });
  byId("presets").replaceChildren(...presets.map(({ button }) => button));
  byId("fields").replaceChildren(...elementsIn("main"), ...folds.map(({ element }) => element));

  /** @type {Map<Field, string | null>} each control's text, where it has no problem */
  const shown = new Map();

  /**
   * @param {Entries} entries
   * @param {Map<string, Unreadable>} problems
   */
  return (entries, problems) => {
    for (const { field, show } of controls) {
      const problem = problems.get(field.name);
      const message = problem && translate(`problems.${problem.reason}`, problem.values);
      if (message || shown.get(field) !== entries[field.name]) show(entries[field.name], message);
      shown.set(field, message ? null : entries[field.name]);
      if (problem) reveal(field.name);
    }
    const settings = settingsOf(entries);
    for (const { button, changes } of presets) {
      const chosen = String(settingsOf({ ...entries, ...changes })) === String(settings);
      button.setAttribute("aria-pressed", String(chosen));
    }
    const set = FIELDS.filter((field) => settings.some(([name]) => name === field.name));
    for (const { group, badge } of folds) {
      const count = set.filter((field) => field.group === group).length;
      badge.textContent = count ? translate("groups.changed", { count }) : "";
    }
  };
}
