// The Undo and Redo buttons, and their keys.

import { byId } from "../dom.js";
import { canMove, endStep } from "./inputs/steps.js";

const BUTTONS = /** @type {const} */ ([
  [-1, document.querySelectorAll(".undo")],
  [1, document.querySelectorAll(".redo")],
]);

/** @type {Record<string, -1 | 1>} with Ctrl or ⌘; a Russian layout has Я and Н on those keys */
const KEYS = { z: -1, y: 1, я: -1, н: 1 };

/** A button with nothing to do is not `disabled`, which would drop the focus. */
export function showUndo() {
  for (const [direction, buttons] of BUTTONS) {
    for (const button of buttons) button.setAttribute("aria-disabled", String(!canMove(direction)));
  }
}

/** @param {(direction: -1 | 1) => void} onMove */
export function watchUndo(onMove) {
  /** @param {-1 | 1} direction */
  const ask = (direction) => canMove(direction) && onMove(direction);
  for (const [direction, buttons] of BUTTONS) {
    for (const button of buttons) button.addEventListener("click", () => ask(direction));
  }
  addEventListener("keydown", (event) => {
    const direction = KEYS[event.key?.toLowerCase()];
    if (!direction || !(event.ctrlKey || event.metaKey) || event.altKey) return;
    if (direction > 0 && !event.ctrlKey) return; // ⌘Y is the browser's history
    event.preventDefault();
    ask(event.shiftKey ? 1 : direction);
  });
  byId("fields").addEventListener("focusout", endStep);
}
