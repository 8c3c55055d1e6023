// HTTP requests and form serialization. All HTML comes from the server's templates, already escaped.

/** @typedef {{id: string, change: string}} Change */
/** @typedef {{go: string | null, note: string, undo: Change[], waiting: number}} ActionResult */

/** The memory has changed since it was shown. */
export class Outdated extends Error {}

/**
 * Fetches a URL. Rejects with an Error whose message is for the person.
 * @param {string} url
 * @param {object} [values] If given, they are POSTed as JSON.
 */
export async function request(url, values) {
  const init = values && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(values),
  };
  const response = await fetch(url, init).catch(() => {
    throw new Error(document.body.dataset.unreachable);
  });
  if (response.ok) return response;
  const text = await response.text();
  if (response.headers.get("Content-Type")?.includes("json")) {
    const { error, outdated } = JSON.parse(text);
    throw new (outdated ? Outdated : Error)(error);
  }
  throw new Error(parse(text).querySelector("[role=alert]")?.textContent ?? response.statusText);
}

/** @param {string} html */
export function parse(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Field */

/** @param {Element} form @returns {Field[]} */
export function fieldsOf(form) {
  return [.../** @type {NodeListOf<Field>} */ (form.querySelectorAll("input[name], textarea[name], select[name]"))];
}

/** @param {Field} field */
export function isUnchanged(field) {
  if (field instanceof HTMLSelectElement) return field.selectedOptions[0]?.defaultSelected;
  if (field instanceof HTMLInputElement && field.type === "checkbox") return field.checked === field.defaultChecked;
  return field.value === field.defaultValue;
}

/**
 * Serializes a form. An unchanged field marked `data-if-changed` is omitted, so that it overwrites
 * nothing. So is a closed editor, whose text nobody sees.
 * @param {HTMLFormElement} form
 * @param {HTMLButtonElement | null} [button]
 */
export function valuesOf(form, button) {
  /** @type {Record<string, string>} */
  const values = {};
  for (const field of fieldsOf(form)) {
    const isBox = field instanceof HTMLInputElement && field.type === "checkbox";
    if (!field.hidden && !(isUnchanged(field) && "ifChanged" in field.dataset)) {
      values[field.name] = isBox ? String(field.checked) : field.value;
    }
  }
  if (button?.name) values[button.name] = button.value;
  return values;
}
