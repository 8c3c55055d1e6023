// The review queue's cursor and selection.

/** @param {string} selector @returns {HTMLElement[]} */
export const all = (selector) => [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(selector))];

const OPEN = "[data-card]:not([aria-busy])";

export const current = () => all(`${OPEN}.is-current`)[0];
export const selected = () => all(`${OPEN}:has([data-select]:checked)`);
/** @param {Element} card */
export const idOf = (card) => card.querySelector("[name=id]")?.getAttribute("value");

/** Whether a verdict on one card may have changed a memory that another shows. @param {Element} card */
export function touchesOthers(card) {
  /** @param {Element} each */
  const ids = (each) =>
    [...each.querySelectorAll("[name=id], [name=beside]")].flatMap((x) => x.getAttribute("value")?.split(/:\w*\s*/) ?? []);
  const own = ids(card).filter(Boolean);
  return all("[data-card]").some((other) => other !== card && ids(other).some((id) => own.includes(id)));
}

/** @param {Element | undefined} card */
export function makeCurrent(card) {
  for (const each of all("[data-card]")) each.classList.toggle("is-current", each === card);
}

/**
 * Marks a card busy and moves on without waiting for the response, so that the next key applies to
 * the next card.
 * @param {HTMLElement} card
 */
export function markBusy(card) {
  const cards = all(OPEN);
  const at = cards.indexOf(card);
  const next = card === current() && (cards[at + 1] ?? cards[at - 1]);
  card.setAttribute("aria-busy", "true");
  if (next) next.focus();
}

/** Removes a card, and takes it off its tab's count. @param {Element} card */
export function remove(card) {
  card.remove();
  for (const count of all("[aria-current] [data-total]")) count.textContent = String(Number(count.textContent) - 1 || "");
}

/** Refocuses a failed card's editor, so that further typing cannot decide the next card. @param {Element} card */
export function clearBusy(card) {
  card.removeAttribute("aria-busy");
  const editor = card.querySelector("textarea:not([hidden])");
  if (editor instanceof HTMLElement && !document.activeElement?.matches("textarea, input")) editor.focus();
  if (!current()) makeCurrent(card);
}

export function showSelection() {
  const count = selected().length;
  for (const bar of all("[data-bulk]")) bar.hidden = !count;
  for (const counter of all("[data-selected]")) counter.textContent = String(count);
  for (const box of all("[data-select-all]")) {
    if (box instanceof HTMLInputElement) box.checked = count > 0 && count === all(OPEN).length;
  }
}

/** @param {boolean} isOn */
export function selectAll(isOn) {
  for (const box of all("[data-select]")) {
    if (box instanceof HTMLInputElement) box.checked = isOn;
  }
}

/** @param {ReturnType<typeof idOf>[]} ids */
export function select(ids) {
  for (const card of all(OPEN)) {
    const box = card.querySelector("[data-select]");
    if (box instanceof HTMLInputElement) box.checked = ids.includes(idOf(card));
  }
  showSelection();
}

/** Closing the editor discards the edit, so that what is approved is what is shown. @param {Element} card */
export function toggleEditor(card) {
  const editor = card.querySelector("textarea");
  if (!editor || !(card instanceof HTMLElement)) return;
  editor.hidden = !editor.hidden;
  editor.value = editor.defaultValue;
  card.querySelector("[data-reading]")?.toggleAttribute("hidden", !editor.hidden);
  editor.setSelectionRange(editor.value.length, editor.value.length);
  (editor.hidden ? card : editor).focus();
}

/** @param {1 | -1} step */
export function move(step) {
  const items = all("[data-item]:not([aria-busy])").filter((item) => item.checkVisibility());
  const here = document.activeElement?.closest("[data-item]") ?? current();
  const at = items.findIndex((item) => item === here);
  const next = items[at < 0 ? 0 : at + step];
  next?.focus();
  next?.scrollIntoView({ block: "nearest" });
}
