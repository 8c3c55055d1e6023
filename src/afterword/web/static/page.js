// The entry point: delegated event handlers. Templates opt in with `data-` attributes.

import { act, showFlash, undo } from "./actions.js";
import { all, current, makeCurrent, move, selectAll, selected, showSelection, toggleEditor } from "./cards.js";
import { applyMergeDrafts, saveMergeDrafts } from "./drafts.js";
import { initContent, loadInto, refresh, search } from "./fragments.js";
import { fieldsOf, isUnchanged, valuesOf } from "./requests.js";
import { actOnSelected } from "./selection.js";
import { dismiss } from "./toast.js";

const PASSAGE_KEY = "passage";
const VERDICT_CONTROLS = "[formaction], [data-each], [data-undo], [data-edit]";
const YEAR_SECONDS = 365 * 24 * 3600;

/** @param {string} name @param {string} value */
function savePreference(name, value) {
  // A cookie, unlike storage, is shared by all ports, and each run uses a different port.
  document.cookie = `afterword-${name}=${value}; path=/; max-age=${YEAR_SECONDS}; samesite=lax`;
}

/** @type {Record<string, (element: HTMLElement, value: string) => unknown>} */
const CLICK_HANDLERS = {
  "data-undo": undo,
  "data-dismiss": dismiss,
  "data-each": (_, key) => actOnSelected(key),
  "data-edit": (button) => toggleEditor(button.closest("[data-card]") ?? button),
  "data-merges": (link) => saveMergeDrafts([link.closest("[data-card]") ?? link]),
  "data-clear": (_, id) => document.getElementById(id)?.replaceChildren(),
  "data-fetch": (button, url) => loadInto(button.parentElement ?? button, url),
  "data-open": (_, id) => /** @type {HTMLDialogElement} */ (document.getElementById(id)).showModal(),
  "data-language": (_, language) => {
    savePreference("language", language);
    location.reload();
  },
  "data-flip-theme": () => {
    const root = document.documentElement.dataset;
    const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    savePreference("theme", (root.theme = isDark ? "light" : "dark"));
  },
  "data-takes-passage": (link) => {
    const selection = getSelection();
    const isInside = link.closest("article")?.contains(selection?.anchorNode ?? null);
    sessionStorage.setItem(PASSAGE_KEY, isInside ? String(selection).trim() : "");
  },
};

document.addEventListener("click", (event) => {
  const { target } = event;
  // By the second click of a double click, another card's button has moved under the pointer.
  if (event.detail > 1 && target instanceof Element && target.closest(VERDICT_CONTROLS)) return event.preventDefault();
  for (const [attribute, run] of Object.entries(CLICK_HANDLERS)) {
    const element = target instanceof Element && target.closest(`[${attribute}]`);
    if (element instanceof HTMLElement) run(element, element.getAttribute(attribute) ?? "");
  }
});

document.addEventListener("submit", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  const button = /** @type {HTMLButtonElement | null} */ (event.submitter);
  const method = button?.getAttribute("formmethod") ?? form.getAttribute("method");
  if (method !== "post" && !("live" in form.dataset)) return;
  event.preventDefault();
  const container = document.getElementById(form.dataset.into ?? "");
  if (container) void loadInto(container, form.getAttribute("action") ?? "", { values: valuesOf(form) });
  else if (method === "post") act([{ form, button }]);
  else search(form);
});

for (const type of ["input", "compositionend"]) {
  document.addEventListener(type, (event) => {
    const form = /** @type {HTMLInputElement} */ (event.target).form;
    // Half-typed pinyin is not yet a search.
    const isComposing = event instanceof InputEvent && event.isComposing;
    if (form && "live" in form.dataset && !isComposing) search(form);
  });
}

document.addEventListener("change", (event) => {
  const field = /** @type {HTMLInputElement} */ (event.target);
  if ("selectAll" in field.dataset) selectAll(field.checked);
  if (field.form && "onChange" in field.form.dataset) act([{ form: field.form, button: null }]);
  showSelection();
});

document.addEventListener(
  "toggle",
  ({ target }) => {
    if (target instanceof HTMLDetailsElement && target.open && target.dataset.load && target.lastElementChild) {
      void loadInto(target.lastElementChild, target.dataset.load);
    }
  },
  true,
);

for (const type of ["focusin", "pointerover"]) {
  document.addEventListener(type, (event) => {
    const target = /** @type {Element} */ (event.target);
    const card = target.closest("[data-card]");
    if (card && type === "focusin") makeCurrent(card);
    const entity = target.closest("[data-entity]")?.getAttribute("data-entity");
    for (const line of all("path[data-from]")) {
      line.classList.toggle("is-lit", [line.dataset.from, line.dataset.to].includes(entity ?? ""));
    }
  });
}

/** @param {KeyboardEvent} event @param {HTMLElement} field */
function onKeyInField(event, field) {
  const card = field.closest("[data-card]");
  const submits = event.ctrlKey || event.metaKey || ("enterSubmits" in field.dataset && !event.shiftKey);
  if (event.key === "Escape") {
    if (card) toggleEditor(card);
    else field.blur();
  } else if (event.key === "Enter" && submits && field instanceof HTMLTextAreaElement) {
    event.preventDefault();
    field.form?.querySelector("button")?.click();
  }
}

/** The control with this key: in the item that has the cursor, or else outside all items. @param {string} key */
function controlFor(key) {
  const item = current() ?? document.activeElement?.closest("[data-item]");
  const controls = all("[data-key]").filter((control) => control.dataset.key === key);
  return controls.find((x) => item?.contains(x)) ?? controls.find((x) => !x.closest("[data-item]"));
}

document.addEventListener("keydown", (event) => {
  const { key } = event;
  const target = /** @type {HTMLElement} */ (event.target);
  if (event.isComposing || all("dialog[open]").length) return;
  if (target.matches("textarea, select, input:not([type=checkbox])")) return onKeyInField(event, target);
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  // In a form, Enter on a checkbox presses the first button, which would approve.
  if (key === "Enter" && target.matches("[data-select]")) return event.preventDefault();
  if (key === "j" || key === "k") return move(key === "j" ? 1 : -1);
  // A key that is held down must not decide a whole queue.
  if (event.repeat) return;
  if (key === "u") return undo();
  if (key === "Escape") return dismiss();
  if (selected().length && all("[data-each]").some((x) => x.dataset.each === key)) {
    event.preventDefault();
    return actOnSelected(key);
  }
  const control = controlFor(key);
  if (!control) return;
  event.preventDefault();
  control.closest("[data-item]")?.scrollIntoView({ block: "nearest" });
  if (control.matches("textarea, [type=search]")) control.focus();
  else control.click();
});

for (const editor of all("textarea[data-passage]")) {
  const passage = sessionStorage.getItem(PASSAGE_KEY);
  sessionStorage.removeItem(PASSAGE_KEY);
  if (passage && editor instanceof HTMLTextAreaElement) editor.value = passage;
}
for (const wide of all(".scrolls")) wide.scrollLeft = (wide.scrollWidth - wide.clientWidth) / 2;
// After Back, a browser may restore ticks without an event, or the whole page as it was left.
addEventListener("pageshow", ({ persisted }) => (persisted ? void refresh() : showSelection()));
initContent(document);
// What was typed before this script had loaded fired no event.
for (const form of document.forms) {
  const wasTyped = fieldsOf(form).some((field) => field.type === "search" && !isUnchanged(field));
  if ("live" in form.dataset && wasTyped) search(form);
}
applyMergeDrafts();
showFlash();
