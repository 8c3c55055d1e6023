// Loads server-rendered HTML fragments into the page.

import { all, current, idOf, makeCurrent, select, selected } from "./cards.js";
import { replaceContent } from "./drafts.js";
import { parse, request, valuesOf } from "./requests.js";
import { showError } from "./toast.js";

/** @type {WeakMap<Element, symbol>} */
const latest = new WeakMap();

/**
 * Loads a URL's HTML into an element. A response is dropped if a later request has superseded it.
 * @param {Element} target
 * @param {string} url
 * @param {{values?: object, part?: string}} [options] `part` picks one element of a whole page.
 */
export async function loadInto(target, url, { values, part = "body" } = {}) {
  const ticket = Symbol();
  latest.set(target, ticket);
  target.setAttribute("aria-busy", "true");
  try {
    const page = parse(await (await request(url, values)).text());
    if (latest.get(target) !== ticket) return;
    if (part === "#main") all(".current-project")[0]?.replaceWith(page.querySelector(".current-project") ?? "");
    const ids = selected().map(idOf);
    replaceContent(target, page.querySelector(part)?.childNodes ?? []);
    select(ids);
    initContent(target);
    const notice = target.querySelector(":scope > [data-unfinished]");
    if (notice) continueSearch(notice, url).catch(showError);
  } catch (error) {
    showError(error);
  } finally {
    if (latest.get(target) === ticket) target.removeAttribute("aria-busy");
  }
}

/** Runs a long search to its end. Cards that are being read are not replaced. @param {Element} notice @param {string} url */
async function continueSearch(notice, url) {
  const more = new URL(url, location.href);
  more.searchParams.set("more", "1");
  while (notice.isConnected && notice.parentElement) {
    if (!all("[data-card]").length) return loadInto(notice.parentElement, more.href);
    const next = parse(await (await request(more.href)).text()).querySelector("[data-unfinished]");
    notice.textContent = next?.textContent ?? "";
    if (next) continue;
    all("[data-finished]")[0]?.removeAttribute("hidden");
    notice.remove();
  }
}

/** Loads the lazy fragments of new content, and sets the cursor. @param {ParentNode} content */
export function initContent(content) {
  for (const part of content.querySelectorAll("[data-load]:not(details)")) {
    void loadInto(part, part.getAttribute("data-load") ?? "");
  }
  if (!current()) makeCurrent(all("[data-card]")[0]);
}

/** Reloads the view, preserving the focus. */
export async function refresh() {
  const focused = document.activeElement?.id;
  for (const main of all("#main")) await loadInto(main, location.href, { part: "#main" });
  if (focused) document.getElementById(focused)?.focus();
}

/** Search as you type. @param {HTMLFormElement} form */
export function search(form) {
  const filled = Object.entries(valuesOf(form)).filter(([, value]) => value);
  const url = `${form.getAttribute("action")}?${new URLSearchParams(filled)}`;
  history.replaceState(null, "", url);
  for (const results of all("#results")) void loadInto(results, url, { part: "#results" });
}
