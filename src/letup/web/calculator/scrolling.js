// Keeps what the visitor is looking at in place, and in view.

import { byId } from "../dom.js";

const FLOATING = ["applied", "glance", "more"].map(byId);
const GAP = 8;

/**
 * Makes a change to the page, and scrolls so that the first card in view stays where it was.
 * @param {() => void} change
 */
export function inPlace(change) {
  const cards = [...document.querySelectorAll(".card")].filter(
    (card) => getComputedStyle(card).position !== "sticky",
  );
  const anchor = cards.find((card) => card.getBoundingClientRect().bottom > innerHeight / 4);
  const top = anchor?.getBoundingClientRect().top ?? 0;
  change();
  if (scrollY && anchor?.checkVisibility()) scrollBy(0, anchor.getBoundingClientRect().top - top);
}

/** Scrolls the focused control out from under any bar that floats over it. */
function uncoverFocus() {
  const control = document.querySelector("main :is(input, select, button, summary):focus-visible");
  const field = control?.closest(".field, .switch") ?? control;
  if (!(field instanceof HTMLElement)) return;
  for (const bar of FLOATING.filter((one) => !one.contains(field))) {
    const [it, over] = [field, bar].map((one) => one.getBoundingClientRect());
    const beside = it.right <= over.left || it.left >= over.right;
    if (beside || it.bottom <= over.top || it.top >= innerHeight) continue;
    field.style.scrollMarginBottom = `${innerHeight - over.top + GAP}px`;
    field.scrollIntoView({ block: "nearest" });
  }
}

/** Keeps the focus uncovered, and shows "More settings" while the last of them is out of view. */
export function watchScrolling() {
  const [more, end] = [byId("more"), byId("settings-end")];
  const resized = new ResizeObserver(() => requestAnimationFrame(uncoverFocus));
  for (const element of [...FLOATING, byId("fields")]) resized.observe(element);
  // The browser's own scroll to the focus comes after this event.
  addEventListener("focusin", () => requestAnimationFrame(uncoverFocus));

  new IntersectionObserver((changes) => {
    more.hidden = changes[changes.length - 1].isIntersecting;
  }).observe(end);
  more.addEventListener("click", () => end.scrollIntoView({ block: "nearest" }));
}
