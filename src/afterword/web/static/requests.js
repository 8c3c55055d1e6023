// Talks to the server. All HTML comes from its templates, which have escaped it.

/** @typedef {{id: string, change: string}} Change */
/** @typedef {{go: string | null, note: string, undo: Change[], waiting: number}} Done */

/**
 * Rejects with an Error whose message is for the person.
 * @param {string} address
 * @param {object} [values] With them, it is a POST.
 */
export async function request(address, values) {
  const init = values && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(values),
  };
  const response = await fetch(address, init).catch(() => {
    throw new Error(document.body.dataset.unreachable);
  });
  if (response.ok) return response;
  const text = await response.text();
  if (response.headers.get("Content-Type")?.includes("json")) throw new Error(JSON.parse(text).error);
  throw new Error(parse(text).querySelector("[role=alert]")?.textContent ?? response.statusText);
}

/** @param {string} html */
export function parse(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

/**
 * A field marked `data-if-changed` is left out unless it was, so that it overwrites nothing.
 * @param {HTMLFormElement} form
 * @param {HTMLButtonElement | null} [button]
 */
export function valuesOf(form, button) {
  /** @type {Record<string, string>} */
  const values = {};
  /** @type {NodeListOf<HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement>} */
  const fields = form.querySelectorAll("input[name], textarea[name], select[name]");
  for (const field of fields) {
    const isBox = field instanceof HTMLInputElement && field.type === "checkbox";
    const isAsItWas = isBox
      ? field.checked === field.defaultChecked
      : field instanceof HTMLSelectElement
        ? field.selectedOptions[0]?.defaultSelected
        : field.value === field.defaultValue;
    if (!(isAsItWas && "ifChanged" in field.dataset)) {
      values[field.name] = isBox ? String(field.checked) : field.value;
    }
  }
  if (button?.name) values[button.name] = button.value;
  return values;
}
