// Preserves unsent form input when the page's content is replaced, or leads on to a merge.

import { all, idOf, toggleEditor } from "./cards.js";
import { fieldsOf, isUnchanged } from "./requests.js";

const MERGE_KEY = "merge drafts";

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

/** Stores what was typed into these cards. In a URL, the browser's history would keep it. @param {Element[]} cards */
export function saveMergeDrafts(cards) {
  const drafts = cards.flatMap((card) => {
    const editor = card.querySelector("textarea");
    return editor && !isUnchanged(editor) ? [[idOf(card), editor.defaultValue, editor.value]] : [];
  });
  sessionStorage.setItem(MERGE_KEY, JSON.stringify(drafts));
}

/** Puts the stored drafts in place of their originals, in a merge or back in the cards. */
export function applyMergeDrafts() {
  /** @type {[string, string, string][]} */
  const drafts = JSON.parse(sessionStorage.getItem(MERGE_KEY) ?? "[]");
  if (!all("[data-draft-of]").length) sessionStorage.removeItem(MERGE_KEY);
  for (const [id, original, typed] of drafts) {
    const card = all("[data-card]").find((each) => idOf(each) === id);
    const editor = card?.querySelector("textarea");
    if (card && editor?.defaultValue === original) {
      if (editor.hidden) toggleEditor(card);
      editor.value = typed;
    }
    const shown = all(`[data-draft-of="${id}"] p`)[0];
    shown?.replaceChildren(typed);
    const merged = all("[data-takes-drafts]")[0];
    if (shown && merged instanceof HTMLTextAreaElement) {
      const lines = `\n${merged.value}\n`;
      const at = lines.lastIndexOf(`\n${original}\n`);
      const [before, after] = at < 0 ? [merged.value, ""] : [lines.slice(0, at), lines.slice(at + original.length + 1)];
      merged.value = `${before}\n${typed}${after}`.trim();
    }
  }
}
