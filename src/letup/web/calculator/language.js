import { html, pageData } from "../dom.js";
import { filled, number } from "../formatting.js";

const STORED_AS = "letup.language";

/** @type {Record<string, any>} */
const TEXTS = pageData().texts;

const PLURALS = Object.fromEntries(
  Object.keys(TEXTS).map((code) => [code, new Intl.PluralRules(code)]),
);

function language() {
  return document.documentElement.lang;
}

/** The last choice made with the switch, or else the browser's first language that we have. */
export function preferredLanguage() {
  const wanted = [stored(), ...navigator.languages].map((tag) => tag.toLowerCase().split("-")[0]);
  return wanted.find((code) => Object.hasOwn(TEXTS, code)) ?? "en";
}

function stored() {
  try {
    return localStorage.getItem(STORED_AS) ?? "";
  } catch {
    return "";
  }
}

/** @param {string} code */
export function rememberLanguage(code) {
  try {
    localStorage.setItem(STORED_AS, code);
  } catch {
    // With storage blocked, the choice lasts as long as the tab.
  }
}

/**
 * The entry at a dotted path in the texts of the current language.
 * @param {string} path
 */
export function entry(path) {
  return path.split(".").reduce((table, key) => table?.[key], TEXTS[language()]);
}

/**
 * A text with its `{placeholders}` filled. One with plural forms goes by `values.count`.
 * @param {string} path
 * @param {Record<string, string | number>} values
 * @returns {string}
 */
export function translate(path, values = {}) {
  const found = entry(path);
  if (found === undefined) throw new Error(`no text for ${path}`);
  /** @type {string} */
  const template =
    typeof found === "string"
      ? found
      : (found[PLURALS[language()].select(Number(values.count))] ?? found.other);
  return filled(template, (name) => {
    const value = values[name];
    return typeof value === "number" ? number(value) : value;
  });
}

/**
 * One of our own texts, with its `code` and [links](address) as elements.
 * @param {string} text
 */
export function richText(text) {
  return text.split(/(`[^`]+`|\[[^\]]+\]\([^)]+\))/).map((piece) => {
    if (piece.startsWith("`")) return html("code", {}, piece.slice(1, -1));
    const [, label, href] = /^\[(.+)\]\((.+)\)$/.exec(piece) ?? [];
    return href ? html("a", { href, target: "_blank", rel: "noreferrer" }, label) : piece;
  });
}

/**
 * Changes the language, and with it every text that the markup names.
 * @param {string} code
 */
export function setLanguage(code) {
  document.documentElement.lang = code;
  document.title = `${translate("title")} · letup`;
  for (const element of document.querySelectorAll("[data-text]")) {
    element.textContent = translate(element.getAttribute("data-text") ?? "");
  }
  for (const element of document.querySelectorAll("[data-label]")) {
    element.setAttribute("aria-label", translate(element.getAttribute("data-label") ?? ""));
  }
}
