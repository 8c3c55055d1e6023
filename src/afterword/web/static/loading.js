// Puts what the server rendered into the page.

import { all, current, idOf, makeCurrent, select, selected } from "./cards.js";
import { parse, request, valuesOf } from "./requests.js";
import { complain } from "./toast.js";
import { replaceContent } from "./typing.js";

/** @type {WeakMap<Element, symbol>} */
const latest = new WeakMap();

/**
 * An answer that a later request has overtaken is dropped.
 * @param {Element} place
 * @param {string} address
 * @param {{values?: object, part?: string}} [how] `part` picks one element of a whole page.
 */
export async function fill(place, address, { values, part = "body" } = {}) {
  const ticket = Symbol();
  latest.set(place, ticket);
  place.setAttribute("aria-busy", "true");
  try {
    const page = parse(await (await request(address, values)).text());
    if (latest.get(place) !== ticket) return;
    if (part === "#main") all(".current-project")[0]?.replaceWith(page.querySelector(".current-project") ?? "");
    const ids = selected().map(idOf);
    replaceContent(place, page.querySelector(part)?.childNodes ?? []);
    select(ids);
    settle(place);
  } catch (error) {
    complain(error);
  } finally {
    if (latest.get(place) === ticket) place.removeAttribute("aria-busy");
  }
}

/** Loads the slow parts of new content. @param {ParentNode} content */
export function settle(content) {
  for (const part of content.querySelectorAll("div[data-load]")) {
    void fill(part, part.getAttribute("data-load") ?? "");
  }
  if (!current()) makeCurrent(all("[data-card]")[0]);
}

/** Shows the view anew, with the focus where it was. */
export async function refresh() {
  const focused = document.activeElement?.id;
  for (const main of all("#main")) await fill(main, location.href, { part: "#main" });
  if (focused) document.getElementById(focused)?.focus();
}

/** Search as you type. @param {HTMLFormElement} form */
export function search(form) {
  const filled = Object.entries(valuesOf(form)).filter(([, value]) => value);
  const address = `${form.getAttribute("action")}?${new URLSearchParams(filled)}`;
  history.replaceState(null, "", address);
  for (const results of all("#results")) void fill(results, address, { part: "#results" });
}
