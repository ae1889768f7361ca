// The page's one piece of state is what is typed in the fields. Every change to it redraws everything.

import { byId } from "../dom.js";
import { copyOnClick } from "./clipboard.js";
import { showGuide } from "./guide.js";
import { addToHistory, followAddress, showInAddress } from "./inputs/address.js";
import { startingEntries } from "./inputs/fields.js";
import { buildForm, reveal, unfoldChanged } from "./inputs/form.js";
import { writeFragment } from "./inputs/link.js";
import { localized } from "./inputs/slips.js";
import { current, move, record, rewriteSteps } from "./inputs/steps.js";
import { readEntries } from "./inputs/values.js";
import { preferredLanguage, rememberLanguage, setLanguage } from "./language.js";
import { hideApplied, redrawApplied, showApplied } from "./results/applied.js";
import { showClient } from "./results/client.js";
import { showAge, showSlips } from "./results/doubts.js";
import { buildOutcome } from "./results/outcome.js";
import { inPlace, watchScrolling } from "./scrolling.js";
import { showUndo, watchUndo } from "./undo.js";

/** @import { Entries } from "./inputs/fields.js" */
/** @import { Plan } from "./model/report.js" */

/** @type {Plan | null} null while a field has an error */
let plan = null;
/** @type {Entries | null} the entries whose results are on the page */
let planned = null;
/** @type {ReturnType<typeof buildForm>} */
let showForm;
const showOutcome = buildOutcome(applyFix);
const languageButtons = byId("languages").querySelectorAll("button");

/** @param {Entries} entries */
function drawResults(entries) {
  const { values, problems } = readEntries(entries);
  showAge("current");
  const outcome = showOutcome(values, problems);
  plan = outcome.plan;
  if (plan) {
    planned = entries;
    showClient(plan, values, applyFix);
    showSlips(entries);
  } else showAge(planned ? "earlier" : "none");
  return outcome.problems;
}

function draw() {
  showForm(current(), drawResults(current()));
  showUndo();
}

/**
 * A change to a field, as it is typed.
 * @param {string} name
 * @param {Entries} changes
 */
function edit(name, changes) {
  record({ ...current(), ...changes }, name);
  showInAddress(writeFragment(current()));
  draw();
  hideApplied();
}

/**
 * A change that a button makes. The browser's Back takes it back too.
 * @param {Entries} changes
 */
function apply(changes) {
  const [before, planBefore] = [writeFragment(current()), plan];
  record({ ...current(), ...changes });
  draw();
  if (writeFragment(current()) === before) return;
  addToHistory(before, writeFragment(current()));
  showApplied(planBefore, plan);
}

/** @param {Entries} changes */
function applyFix(changes) {
  inPlace(() => {
    apply(changes);
    for (const name of Object.keys(changes)) reveal(name);
  });
}

/** @param {-1 | 1} direction */
function undoOrRedo(direction) {
  const planBefore = plan;
  move(direction);
  showInAddress(writeFragment(current()));
  inPlace(draw);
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
    rewriteSteps(localized);
    if (planned && !plan) drawResults(planned);
    draw();
    redrawApplied();
  });
}
byId("reset").addEventListener("click", () => apply(localized(startingEntries())));
copyOnClick(byId("copy-link"), () => new URL(writeFragment(current()), location.href).href);
watchUndo(undoOrRedo);
watchScrolling();

useLanguage(preferredLanguage());
followAddress((linked) => {
  record(localized(linked));
  planned = null;
  draw();
  hideApplied();
  unfoldChanged();
});
