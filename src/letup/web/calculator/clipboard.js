import { byId, html } from "../dom.js";
import { translate } from "./language.js";

const SHOWN_FOR_MS = 1800;

/** @param {string} text */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page served over plain HTTP has no clipboard API, only the older command.
    const focused = document.activeElement;
    const holder = html("textarea", { class: "spoken", readonly: true }, text);
    focused?.after(holder);
    holder.select();
    const copied = document.execCommand("copy");
    holder.remove();
    if (focused instanceof HTMLElement) focused.focus();
    return copied;
  }
}

/**
 * Makes a button copy a text, and say for a moment how that went.
 * @param {HTMLElement} button
 * @param {() => string} text
 */
export function copyOnClick(button, text) {
  let timer = 0;
  button.addEventListener("click", async () => {
    const outcome = translate((await copy(text())) ? "copied" : "notCopied");
    button.textContent = byId("spoken").textContent = outcome;
    clearTimeout(timer);
    timer = setTimeout(() => {
      button.textContent = translate(button.dataset.text ?? "");
    }, SHOWN_FOR_MS);
  });
}
