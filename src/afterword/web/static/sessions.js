// The handlers of the opening view, a tried prompt and a session's messages.

import { all } from "./cards.js";
import { loadInto } from "./fragments.js";

/** The prompt that was tried last, and the record that a remedy was then applied to. */
let tried = { prompt: "", remedied: "" };

/** Shows or hides a correction. Hiding it discards the edit. @param {string} id */
function toggleCorrection(id) {
  const form = document.getElementById(id);
  if (!(form instanceof HTMLFormElement)) return;
  form.hidden = !form.hidden;
  form.reset();
  const opener = form.parentElement?.querySelector("[aria-expanded]");
  opener?.setAttribute("aria-expanded", String(!form.hidden));
  const next = form.hidden ? opener : form.querySelector("textarea");
  if (next instanceof HTMLElement) next.focus();
}

/** Narrows the selection to the message's own text. @param {Element} link */
function clipSelection(link) {
  const text = link.closest("article")?.querySelector(".stored");
  const selection = getSelection();
  if (!text || !selection?.rangeCount) return;
  const range = selection.getRangeAt(0).cloneRange();
  selection.removeAllRanges();
  if (!range.intersectsNode(text)) return;
  if (!text.contains(range.startContainer)) range.setStart(text, 0);
  if (!text.contains(range.endContainer)) range.setEnd(text, text.childNodes.length);
  selection.addRange(range);
}

// In the capture phase, so that the selection is narrowed before the passage is taken from it.
document.addEventListener(
  "click",
  ({ target, detail }) => {
    if (!(target instanceof Element)) return;
    const link = target.closest("[data-takes-passage]");
    if (link) clipSelection(link);
    const id = target.closest("[data-reveal]")?.getAttribute("data-reveal");
    if (id && detail < 2) toggleCorrection(id);
  },
  true,
);

document.addEventListener("submit", ({ target }) => {
  if (!(target instanceof HTMLFormElement)) return;
  const values = new FormData(target);
  if (target.dataset.into === "trial") tried = { prompt: String(values.get("prompt")), remedied: "" };
  if ("remedy" in target.dataset) tried.remedied = String(values.get("id"));
});

// An action or an undo reloads the view.
for (const main of all("#main")) {
  new MutationObserver(() => {
    const trial = document.getElementById("trial");
    if (trial && tried.prompt) void loadInto(trial, "trial", { values: tried });
    for (const form of all(".correction")) {
      const editor = form.querySelector("textarea");
      // An unsent correction is carried over, and must stay in sight.
      if (editor?.value !== editor?.defaultValue) form.hidden = false;
    }
  }).observe(main, { childList: true });
}
