// Labelled form controls that save their value when the user commits it.

import { createElement } from "./dom.js";
import { rejectInput } from "./store.js";

/**
 * Return a `<label>` with the text `label` around an input that has `value` and `attributes`.
 *
 * `onChange` receives the trimmed text when the user commits a change, by Enter or by leaving it.
 */
export function createInputField(label, value, onChange, attributes = {}) {
  const input = createElement("input", {
    value: value ?? "",
    "data-name": label,
    onchange: (event) => onChange(event.target.value.trim()),
    ...attributes,
  });
  return createElement("label", {}, label, input);
}

/** Return an input field for a number of people. `onChange` receives it, or undefined if empty. */
export function createPersonCountField(label, value, onChange, attributes = {}) {
  const handleChange = (text) => {
    if (!text) return onChange(undefined);
    if (Number(text) > 0 && Number.isFinite(Number(text))) return onChange(Number(text));
    rejectInput(`${label}: give a number above 0, not ${text}, or leave it empty for no limit.`);
  };
  return createInputField(label, value, handleChange, { inputmode: "decimal", ...attributes });
}

/**
 * Return a `<label>` with the text `label` around a drop-down list set to `selectedValue`.
 *
 * `options` holds `[value, text]` pairs. `onChange` receives the value that the user selects.
 */
export function createSelectField(label, options, selectedValue, onChange) {
  const optionElements = options.map(([value, text]) =>
    createElement("option", { value, selected: value === selectedValue }, text),
  );
  const select = createElement(
    "select",
    { "aria-label": label, "data-name": label, onchange: (event) => onChange(event.target.value) },
    optionElements,
  );
  return createElement("label", {}, label, select);
}

/** Return whether any input holds text that was typed, but is not in the state yet. */
export function hasUncommittedText() {
  return [...document.querySelectorAll("input[data-name]")].some(
    (input) => input.dataset.isDirty || (input.form && input.value),
  );
}

/** Commit the text that is being typed, as Enter would. */
export function commitTypedText() {
  document.querySelector("[data-is-dirty]")?.dispatchEvent(new Event("change", { bubbles: true }));
}
