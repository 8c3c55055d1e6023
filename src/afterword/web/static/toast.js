// The toast: a one-line message with the result of the last action.

const VISIBLE_SECONDS = 8;

const toast = /** @type {HTMLElement} */ (document.getElementById("toast"));
let timer = 0;

/**
 * Shows a toast. A failure stays until it is dismissed or replaced.
 * @param {string} text
 * @param {{failed?: boolean, canUndo?: boolean}} [options]
 */
export function showToast(text, { failed = false, canUndo = false } = {}) {
  for (const element of [toast.querySelector("span"), document.getElementById("announcer")]) {
    if (element) element.textContent = text;
  }
  toast.querySelector("[data-undo]")?.toggleAttribute("hidden", !canUndo);
  toast.classList.toggle("failed", failed);
  toast.hidden = false;
  clearTimeout(timer);
  if (!failed) timer = setTimeout(dismiss, VISIBLE_SECONDS * 1000);
}

/** @param {unknown} error */
export const textOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export function showError(error) {
  const text = textOf(error);
  // Behind an open dialog, nobody would see it.
  const inDialog = document.querySelector("dialog[open] [data-error]");
  if (inDialog) inDialog.textContent = text;
  else showToast(text, { failed: true });
}

export function dismiss() {
  toast.hidden = true;
}
