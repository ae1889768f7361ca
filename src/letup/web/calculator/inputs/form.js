import { byId, html, pageData } from "../../dom.js";
import { translate } from "../language.js";
import { CLIENTS } from "../model/clients.js";
import { control } from "./controls.js";
import { FIELDS } from "./fields.js";
import { isSet, settingsOf } from "./link.js";
import { slipIn } from "./slips.js";
import { current } from "./steps.js";
import { entriesFor, entriesLike } from "./values.js";

/** @import { Entries, Field } from "./fields.js" */
/** @import { Unreadable } from "./numbers.js" */

/** @type {Record<string, Record<string, unknown>>} */
const PRESETS = pageData().presets;
const OPEN = ["client", "main"];
const FOLDS = [...new Set(FIELDS.map(({ group }) => group))].filter((it) => !OPEN.includes(it));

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
 * The changes that a field's new text makes. Choosing a client brings its defaults.
 * @param {string} name
 * @param {string} text
 * @returns {Entries}
 */
function changesOf(name, text) {
  if (name !== "like") return { [name]: text };
  if (text !== "none") return entriesLike(text);
  const { like, jitter } = current();
  return { like: text, jitter: jitter === "own" ? CLIENTS[like].settings.jitter : jitter };
}

/**
 * Builds the inputs in the current language, and returns the function that keeps them up to date.
 * @param {(name: string, changes: Entries) => void} onEdit
 * @param {(changes: Entries) => void} onPreset
 */
export function buildForm(onEdit, onPreset) {
  const controls = FIELDS.map((field) => ({
    field,
    ...control(field, (text) => onEdit(field.name, changesOf(field.name, text))),
  }));
  /** @param {string} group */
  const elementsIn = (group) =>
    controls.filter(({ field }) => field.group === group).map(({ element }) => element);

  const presets = Object.entries(PRESETS).map(([name, settings]) => {
    const [label, title] = [0, 1].map((part) => translate(`presets.${name}.${part}`));
    const button = html("button", { type: "button", title }, label);
    const changes = entriesFor({ ...settings, like: "none" });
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
  byId("fields").replaceChildren(
    ...OPEN.flatMap(elementsIn),
    ...folds.map(({ element }) => element),
  );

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
      const text = entries[field.name];
      if (!message && shown.get(field) === text) continue;
      show(text, message);
      shown.set(field, message ? null : text);
      if (problem || slipIn(field, text)) reveal(field.name);
    }
    byId("own-jitter").hidden = entries.like === "none";
    const settings = settingsOf(entries);
    for (const { button, changes } of presets) {
      const chosen = String(settingsOf({ ...entries, ...changes })) === String(settings);
      button.setAttribute("aria-pressed", String(chosen));
    }
    const set = FIELDS.filter((field) => isSet(field, entries));
    for (const { group, badge } of folds) {
      const count = set.filter((field) => field.group === group).length;
      badge.textContent = count ? translate("groups.changed", { count }) : "";
    }
  };
}
