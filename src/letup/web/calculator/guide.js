import { byId, html } from "../dom.js";
import { entry, richText } from "./language.js";

export function showGuide() {
  /** @type {{ steps: string[], mistakes: string[][], words: string[][], questions: string[][] }} */
  const { steps, mistakes, words, questions } = entry("guide");
  byId("footer").replaceChildren(...richText(entry("footer")));
  byId("steps").replaceChildren(...steps.map((step) => html("li", {}, ...richText(step))));
  byId("mistakes").replaceChildren(
    ...mistakes.map(([name, why]) => html("li", {}, html("b", {}, name), " ", ...richText(why))),
  );
  byId("words").replaceChildren(
    ...words.map(([word, meaning]) =>
      html("div", {}, html("dt", {}, word), html("dd", {}, ...richText(meaning))),
    ),
  );
  const open = [...byId("questions").children].map((one) => one.hasAttribute("open"));
  byId("questions").replaceChildren(
    ...questions.map(([question, ...answer], index) =>
      html(
        "details",
        { open: open[index] },
        html("summary", {}, question),
        ...answer.map((paragraph) => html("p", {}, ...richText(paragraph))),
      ),
    ),
  );
}
