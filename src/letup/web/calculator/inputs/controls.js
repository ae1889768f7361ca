// One control for each kind of field.

import { html } from "../../dom.js";
import { duration } from "../../formatting.js";
import { entry, translate } from "../language.js";
import { SHARED } from "../model/resources.js";
import { Unreadable } from "./numbers.js";
import { slipIn } from "./slips.js";
import { endStep } from "./steps.js";
import { fieldText, readField } from "./values.js";

/** @import { Field } from "./fields.js" */

/**
 * @typedef {object} Control
 * @property {HTMLElement} element
 * @property {(text: string, problem?: string) => void} show
 */

/** @typedef {(field: Field, onEdit: (text: string) => void) => Control} Maker */

/** @type {number[]} */
const USUAL_STATUSES = SHARED.transient_statuses;

/** @param {Field} field */
function labelsOf({ name }) {
  const [label, text] = entry(`fields.${name}`);
  const hint = text.replace("{statuses}", USUAL_STATUSES.join(", "));
  return { label, hint: html("p", { id: `${name}-hint`, class: "hint" }, hint) };
}

/**
 * The field's steps, with none as the last where that is allowed.
 * @param {Field} field
 */
function stepsOf(field) {
  const steps = field.steps ?? [];
  const texts = [
    ...steps.map((step) => fieldText(field, step)),
    ...(field.optional && !field.noneIsTyped ? [""] : []),
  ];
  /** @param {string} text */
  const amount = (text) => {
    const value = readField(field, text);
    return value === null ? Infinity : Number(value);
  };
  return {
    texts,
    /** @param {string} text */
    place: (text) => texts.findIndex((step) => amount(step) >= amount(text)),
    /** @param {string} text */
    above: (text) => (text ? steps.find((step) => step > amount(text)) : steps[0]),
    /** @param {string} text */
    below: (text) => steps.findLast((step) => step < amount(text)),
  };
}

/**
 * The question that a likely slip gets, with a button for each answer.
 * @param {Field} field
 * @param {(text: string) => void} onAnswer
 */
function question(field, onAnswer) {
  const asked = html("p", { id: `${field.name}-question` });
  const buttons = [0, 1].map(() => html("button", { type: "button" }));
  for (const button of buttons) button.addEventListener("click", () => onAnswer(button.value));
  const box = html("div", { class: "question", hidden: true }, asked, ...buttons);
  return {
    element: html("div", { class: "asking", "aria-live": "polite" }, box),
    /** @param {string} text */
    show(text) {
      const slip = slipIn(field, text);
      box.hidden = !slip;
      asked.textContent = slip && translate("slip.question", slip);
      if (!slip) return;
      for (const [index, answer] of /** @type {const} */ (["likely", "confirmed"]).entries()) {
        buttons[index].value = slip[answer];
        buttons[index].textContent = translate(`slip.${answer}`, slip);
      }
    },
  };
}

/** @type {Maker} */
function typedControl(field, onEdit) {
  const { name, kind, unit } = field;
  const { label, hint } = labelsOf(field);
  const steps = stepsOf(field);
  const input = html("input", {
    id: name,
    type: "text",
    inputmode: { count: "numeric", number: "decimal" }[String(kind)] ?? "text",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    placeholder: field.optional && translate(field.empty ?? "none"),
    "aria-describedby": `${name}-problem ${name}-question ${name}-hint`,
  });
  // The slider is for pointers: the arrow keys go through the same steps in the text box.
  const slider = html("input", {
    type: "range",
    max: steps.texts.length - 1,
    value: 0,
    tabindex: -1,
    "aria-hidden": "true",
  });
  const echo = html("span", { class: "echo", "aria-hidden": "true" });
  const suffix = html("span", { "aria-hidden": "true" }, unit && translate(`units.${unit}`));
  const message = html("p", { id: `${name}-problem`, class: "problem" });
  const asking = question(field, (answer) => {
    input.focus();
    endStep();
    onEdit(answer);
  });

  input.addEventListener("input", () => onEdit(input.value));
  slider.addEventListener("input", () => onEdit(steps.texts[slider.valueAsNumber]));
  slider.addEventListener("change", endStep);
  input.addEventListener("keydown", (event) => {
    if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
    const step = (event.key === "ArrowUp" ? steps.above : steps.below)(input.value);
    if (step === undefined) return;
    event.preventDefault();
    onEdit(fieldText(field, step));
  });

  const spokenUnit = unit && html("span", { class: "spoken" }, ` (${translate(`units.${unit}`)})`);
  return {
    element: html(
      "div",
      { class: `field ${kind}${field.group === "main" ? " slides" : ""}` },
      html("label", { for: name }, label, spokenUnit),
      html("div", { class: "box" }, input, suffix),
      field.group === "main" && slider,
      html("div", { class: "under" }, hint, echo),
      message,
      asking.element,
    ),
    show(text, problem) {
      if (input.value !== text) input.value = text;
      input.setAttribute("aria-invalid", String(Boolean(problem)));
      message.textContent = problem ?? "";
      asking.show(text);
      const value = readField(field, text);
      const bare = !/[\p{L}%]/u.test(text);
      const meant = kind === "duration" && typeof value === "number" ? duration(value) : "";
      const obvious = [text, `${text} ${suffix.textContent}`].includes(meant.replace(/\s/g, " "));
      echo.textContent = meant && !obvious ? `= ${meant}` : "";
      suffix.hidden = !bare || (unit === "times" && /[×*]/.test(text));
      if (value instanceof Unreadable) return;
      const place = steps.place(text);
      slider.valueAsNumber = place < 0 ? Number(slider.max) : place;
      slider.style.setProperty("--filled", `${(100 * slider.valueAsNumber) / Number(slider.max)}%`);
    },
  };
}

/** @type {Maker} */
function switchControl(field, onEdit) {
  const { label, hint } = labelsOf(field);
  const input = html("input", { id: field.name, type: "checkbox", "aria-describedby": hint.id });
  input.addEventListener("change", () => onEdit(String(input.checked)));
  return {
    element: html("div", { class: "switch" }, html("label", {}, input, label), hint),
    show(text) {
      input.checked = text === "true";
    },
  };
}

/** @type {Maker} */
function listControl(field, onEdit) {
  const { label, hint } = labelsOf(field);
  const options = (field.options ?? []).map((value) =>
    html("option", { value }, value === "none" ? translate("client.none") : value),
  );
  const list = html("select", { id: field.name, "aria-describedby": hint.id }, ...options);
  list.addEventListener("change", () => onEdit(list.value));
  return {
    element: html(
      "div",
      { class: `field ${field.name}` },
      html("label", { for: field.name }, label),
      list,
      html("div", { class: "under" }, hint),
    ),
    show(text) {
      list.value = text;
    },
  };
}

/** @type {Maker} */
function jitterControl(field, onEdit) {
  const { label, hint } = labelsOf(field);
  const meaning = html("p", { id: "jitter-meaning", class: "hint" });
  const described = `${hint.id} ${meaning.id}`;
  const radios = (field.options ?? []).map((value) =>
    html("input", { type: "radio", name: field.name, value, "aria-describedby": described }),
  );
  const choices = radios.map((radio) => {
    radio.addEventListener("change", () => onEdit(radio.value));
    return html(
      "label",
      { id: `${radio.value}-jitter` },
      radio,
      translate(`jitters.${radio.value}.0`),
    );
  });
  return {
    element: html(
      "fieldset",
      { id: field.name },
      html("legend", {}, label),
      hint,
      html("div", { class: "choices" }, ...choices),
      meaning,
    ),
    show(text) {
      for (const radio of radios) radio.checked = radio.value === text;
      meaning.textContent = translate(`jitters.${text}.1`);
    },
  };
}

/** @type {Maker} */
export function control(field, onEdit) {
  if (field.name === "jitter") return jitterControl(field, onEdit);
  if (field.kind === "choice") return listControl(field, onEdit);
  return (field.kind === "switch" ? switchControl : typedControl)(field, onEdit);
}
