// Preserves unsent form input when the page's content is replaced.

import { toggleEditor } from "./cards.js";
import { fieldsOf, isUnchanged } from "./requests.js";

/** A key that identifies a form across renderings. @param {Element} form */
const signature = (form) => String(fieldsOf(form).map((x) => (x.name === "id" ? x.value : x.name)));

/** Replaces content, carrying over unsent input. @param {Element} target @param {Iterable<Node>} content */
export function replaceContent(target, content) {
  const unsent = [...target.querySelectorAll("form:not([aria-busy], [data-on-change], [data-live], dialog *)")];
  const focused = document.activeElement;
  target.replaceChildren(...content);
  for (const form of unsent.filter((x) => !fieldsOf(x).every(isUnchanged))) {
    const newForm = [...target.querySelectorAll("form")].find((x) => signature(x) === signature(form));
    if (!newForm) continue;
    const editor = newForm.querySelector("textarea");
    // If the text has changed meanwhile, keep the old revision, so that the server rejects the edit.
    const isOutdated = editor?.defaultValue !== form.querySelector("textarea")?.defaultValue;
    const newFields = fieldsOf(newForm);
    for (const [number, field] of fieldsOf(form).entries()) {
      const newField = newFields[number];
      if (!newField || (isUnchanged(field) && !(isOutdated && ["revision", "beside"].includes(field.name)))) continue;
      if (newField.hidden) toggleEditor(newForm);
      newField.value = field.value;
      if (newField instanceof HTMLInputElement && field instanceof HTMLInputElement) newField.checked = field.checked;
      if (field === focused) newField.focus();
    }
  }
}

/** Sets the value that a setting resets to if a later change fails. @param {Element} form @param {string} value */
export function setSavedValue(form, value) {
  const field = fieldsOf(form).find((x) => x.name === "value");
  if (field instanceof HTMLSelectElement) {
    for (const option of field.options) option.defaultSelected = option.value === value;
  } else if (field instanceof HTMLInputElement && field.type === "checkbox") field.defaultChecked = value === "true";
  else if (field) field.defaultValue = value;
}
