// The page's one piece of state is what is typed in the fields. Every change to it redraws everything.

import { byId } from "../dom.js";
import { copyOnClick } from "./clipboard.js";
import { showGuide } from "./guide.js";
import { addToHistory, followAddress, showInAddress } from "./inputs/address.js";
import { startingEntries } from "./inputs/fields.js";
import { buildForm, unfoldChanged } from "./inputs/form.js";
import { writeFragment } from "./inputs/link.js";
import { localized, readEntries } from "./inputs/values.js";
import { preferredLanguage, rememberLanguage, setLanguage } from "./language.js";
import { hideApplied, showApplied } from "./results/applied.js";
import { buildOutcome } from "./results/outcome.js";

/** @import { Entries } from "./inputs/fields.js" */
/** @import { Plan } from "./model/report.js" */

let entries = startingEntries();
/** @type {Plan | null} */
let plan = null;
/** @type {ReturnType<typeof buildForm>} */
let showForm;
const showOutcome = buildOutcome(apply);
const languageButtons = byId("languages").querySelectorAll("button");

function draw() {
  const { values, problems } = readEntries(entries);
  const outcome = showOutcome(values, problems);
  plan = outcome.plan;
  showForm(entries, outcome.problems);
  hideApplied();
}

/**
 * A change to a field, as it is typed.
 * @param {Entries} changes
 */
function edit(changes) {
  entries = { ...entries, ...changes };
  showInAddress(writeFragment(entries));
  draw();
}

/**
 * A change that a button makes, which Back and Undo take back.
 * @param {Entries} changes
 */
function apply(changes) {
  const [before, planBefore] = [writeFragment(entries), plan];
  entries = { ...entries, ...changes };
  draw();
  if (writeFragment(entries) === before) return;
  addToHistory(before, writeFragment(entries));
  showApplied(planBefore, plan);
}

/** @param {string} code */
function useLanguage(code) {
  setLanguage(code);
  for (const button of languageButtons) {
    button.setAttribute("aria-pressed", String(button.lang === code));
  }
  showForm = buildForm(edit, apply);
  showGuide();
}

for (const button of languageButtons) {
  button.addEventListener("click", () => {
    rememberLanguage(button.lang);
    useLanguage(button.lang);
    entries = localized(entries);
    draw();
  });
}
byId("reset").addEventListener("click", () => apply(localized(startingEntries())));
copyOnClick(byId("copy-link"), () => new URL(writeFragment(entries), location.href).href);

useLanguage(preferredLanguage());
followAddress((linked) => {
  entries = localized(linked);
  draw();
  unfoldChanged();
});
