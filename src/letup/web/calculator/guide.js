import { byId, html } from "../dom.js";
import { entry, richText } from "./language.js";

export function showGuide() {
  /** @type {{ steps: string[], mistakes: string[][], questions: string[][] }} */
  const { steps, mistakes, questions } = entry("guide");
  byId("footer").replaceChildren(...richText(entry("footer")));
  byId("steps").replaceChildren(...steps.map((step) => html("li", {}, ...richText(step))));
  byId("mistakes").replaceChildren(
    ...mistakes.map(([name, why]) => html("li", {}, html("b", {}, name), " ", ...richText(why))),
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
