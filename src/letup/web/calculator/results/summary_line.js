// The results in one line, for phones and screen readers, where the full results are out of view.

import { byId } from "../../dom.js";

const SPOKEN_AFTER_MS = 700;

/** Returns the function that takes the new line. */
export function buildSummaryLine() {
  const [glance, outcome] = [byId("glance"), byId("outcome")];
  for (const button of [glance, byId("skip")]) {
    button.addEventListener("click", () => {
      outcome.focus({ preventScroll: true });
      outcome.scrollIntoView();
    });
  }
  // The margins make the root everything above the bottom quarter of the screen.
  const watch = new IntersectionObserver(
    (changes) => {
      glance.hidden = changes[changes.length - 1].isIntersecting;
    },
    { rootMargin: "100000px 0px -25% 0px" },
  );
  watch.observe(outcome);

  let timer = 0;
  /** @param {string} line */
  return (line) => {
    const first = !glance.textContent;
    glance.textContent = line;
    clearTimeout(timer);
    if (first) return;
    timer = setTimeout(() => {
      byId("spoken").textContent = line;
    }, SPOKEN_AFTER_MS);
  };
}
