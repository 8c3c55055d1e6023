// Bulk actions on the selected cards.

import { act } from "./actions.js";
import { idOf, selected } from "./cards.js";
import { saveMergeDrafts } from "./drafts.js";
import { request, valuesOf } from "./requests.js";
import { showError } from "./toast.js";

/** Runs a shortcut on the selected cards, skipping those that lack its control. @param {string} key */
export function actOnSelected(key) {
  const controls = selected().flatMap((card) => [...card.querySelectorAll(`[data-key="${key}"]:not([data-alone])`)]);
  const cards = controls.flatMap((control) => control.closest("form") ?? []);
  if (!cards.length) return showError(document.body.dataset.noneFits);
  if (key === "e") return openEditor(cards);
  if (key === "m") return cards.length > 1 ? merge(cards) : /** @type {HTMLElement} */ (controls[0]).click();
  act(controls.flatMap((x) => (x instanceof HTMLButtonElement && x.form ? [{ form: x.form, button: x }] : [])));
}

/** @param {HTMLFormElement[]} cards */
function openEditor(cards) {
  const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("amending"));
  const shown = cards.map((card) => `${idOf(card)}:${valuesOf(card).revision}`);
  dialog.querySelector("form")?.reset();
  dialog.querySelector("[name=shown]")?.setAttribute("value", shown.join(" "));
  dialog.querySelector("[data-count]")?.replaceChildren(String(cards.length));
  dialog.querySelector("[data-error]")?.replaceChildren();
  dialog.showModal();
}

/** Fetches the view before navigating, so that an error preserves the selection. @param {Element[]} cards */
function merge(cards) {
  const url = `combine?${new URLSearchParams({ ids: cards.map(idOf).join(" "), back: location.search.slice(1) })}`;
  saveMergeDrafts(cards);
  request(url).then(() => location.assign(url), showError);
}
