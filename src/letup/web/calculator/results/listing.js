// The generated code, in a tab for each language.

import { byId, html } from "../../dom.js";
import { copyOnClick } from "../clipboard.js";
import { highlighted } from "./highlight.js";

const NAMES = { javascript: "JavaScript", python: "Python", letup: "letup", toml: "TOML" };

/** Builds the tabs, and returns the function that takes the code's new source. */
export function buildListing() {
  const listing = byId("listing");
  const languages = Object.keys(NAMES);
  let chosen = 0;
  /** @type {(language: string) => { code: string, notes: string[] }} */
  let codeIn = () => ({ code: "", notes: [] });

  const tabs = Object.entries(NAMES).map(([language, name]) => {
    const attributes = { type: "button", role: "tab", "aria-controls": listing.id };
    return html("button", { id: `${language}-tab`, ...attributes }, name);
  });

  /** @param {number} index */
  function choose(index) {
    chosen = index;
    for (const tab of tabs) {
      tab.setAttribute("aria-selected", String(tab === tabs[chosen]));
      tab.tabIndex = tab === tabs[chosen] ? 0 : -1;
    }
    listing.setAttribute("aria-labelledby", tabs[chosen].id);
    const { code, notes } = codeIn(languages[chosen]);
    byId("code-notes").hidden = notes.length === 0;
    byId("code-notes").textContent = notes.join(" ");
    listing.replaceChildren(...highlighted(code, languages[chosen]));
  }

  for (const [index, tab] of tabs.entries()) {
    /** @type {Record<string, number>} */
    const moves = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1 };
    tab.addEventListener("click", () => choose(index));
    tab.addEventListener("keydown", (event) => {
      if (!Object.hasOwn(moves, event.key)) return;
      event.preventDefault();
      choose((moves[event.key] + tabs.length) % tabs.length);
      tabs[chosen].focus();
    });
  }
  byId("tabs").replaceChildren(...tabs);
  copyOnClick(byId("copy-code"), () => listing.textContent);

  /** @param {typeof codeIn} source */
  return (source) => {
    codeIn = source;
    choose(chosen);
  };
}
