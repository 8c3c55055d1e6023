// What a person has typed outlives the answer to another action.

import { toggleEditor } from "./cards.js";
import { fieldsOf, isAsItWas } from "./requests.js";

/** The same for a form and its next rendering. @param {Element} form */
const signature = (form) => String(fieldsOf(form).map((x) => (x.name === "id" ? x.value : x.name)));

/** Shows new content, with what was typed and not yet sent. @param {Element} place @param {Iterable<Node>} content */
export function replaceContent(place, content) {
  const unsent = [...place.querySelectorAll("form:not([aria-busy], [data-on-change], [data-live], dialog *)")];
  const focused = document.activeElement;
  place.replaceChildren(...content);
  for (const form of unsent.filter((x) => !fieldsOf(x).every(isAsItWas))) {
    const twin = [...place.querySelectorAll("form")].find((x) => signature(x) === signature(form));
    if (!twin) continue;
    const editor = twin.querySelector("textarea");
    // With its old revision, an edit of a text that has changed meanwhile is refused.
    const isOutdated = editor?.defaultValue !== form.querySelector("textarea")?.defaultValue;
    const fresh = fieldsOf(twin);
    for (const [number, field] of fieldsOf(form).entries()) {
      const other = fresh[number];
      if (!other || (isAsItWas(field) && !(isOutdated && ["revision", "beside"].includes(field.name)))) continue;
      if (other.hidden) toggleEditor(twin);
      other.value = field.value;
      if (other instanceof HTMLInputElement && field instanceof HTMLInputElement) other.checked = field.checked;
      if (field === focused) other.focus();
    }
  }
}

/** What a setting goes back to if a later change is refused. @param {Element} form @param {string} value */
export function noteSaved(form, value) {
  const field = fieldsOf(form).find((x) => x.name === "value");
  if (field instanceof HTMLSelectElement) {
    for (const option of field.options) option.defaultSelected = option.value === value;
  } else if (field instanceof HTMLInputElement && field.type === "checkbox") field.defaultChecked = value === "true";
  else if (field) field.defaultValue = value;
}
