// What is in the fields now, and every earlier state of them, for Undo and Redo.

/** @import { Entries } from "./fields.js" */

/** @type {Entries[]} */
const steps = [];
let place = -1;
/** @type {string | null} the field whose further edits belong to the current step */
let editing = null;

export function current() {
  return steps[place];
}

/**
 * Makes `entries` the current step. A run of edits to one `field` is one step.
 * @param {Entries} entries
 * @param {string | null} field
 */
export function record(entries, field = null) {
  if (field && field === editing) place--;
  steps.length = place + 1;
  const differs = !steps.length || Object.keys(entries).some((it) => entries[it] !== current()[it]);
  if (differs) steps[++place] = entries;
  editing = differs ? field : null;
}

export function endStep() {
  editing = null;
}

/** @param {-1 | 1} direction */
export function canMove(direction) {
  return place + direction in steps;
}

/** @param {-1 | 1} direction */
export function move(direction) {
  endStep();
  place += direction;
}

/**
 * Changes how every step is written, as for another language.
 * @param {(entries: Entries) => Entries} rewritten
 */
export function rewriteSteps(rewritten) {
  steps.splice(0, steps.length, ...steps.map(rewritten));
}
