// Sends actions one after another, and keeps what it takes to undo them.

import { all, remove, selected, setAside, showSelection, takeBack, touchesOthers } from "./cards.js";
import { refresh } from "./loading.js";
import { Outdated, request, valuesOf } from "./requests.js";
import { complain, tell } from "./toast.js";
import { noteSaved } from "./typing.js";

/** @typedef {import("./requests.js").Change} Change */
/** @typedef {import("./requests.js").Done} Done */
/** @typedef {{form: HTMLFormElement, button: HTMLButtonElement | null}} Press */

// Each project has its own, and they last as long as the tab.
const UNDO_KEY = `undo ${new URL(".", location.href).pathname}`;
const NEWS_KEY = "news";

let queue = Promise.resolve();
let areCardsOutdated = false;

/** @returns {Change[][]} */
const undoable = () => JSON.parse(sessionStorage.getItem(UNDO_KEY) ?? "[]");
/** @param {Change[][]} steps */
const keep = (steps) => sessionStorage.setItem(UNDO_KEY, JSON.stringify(steps));

/** @param {string} address @param {object} values @returns {Promise<Done>} */
async function send(address, values) {
  const done = await (await request(address, values)).json();
  for (const badge of all("[data-waiting]")) badge.textContent = done.waiting || "";
  return done;
}

/** Several presses are one step for undo. One that fails does not stop the others. @param {Press[]} presses */
export function act(presses) {
  const jobs = presses
    .filter(({ form }) => "onChange" in form.dataset || !form.hasAttribute("aria-busy"))
    .map(({ form, button }) => ({
      form,
      values: valuesOf(form, button),
      address: button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "",
      said: button?.dataset.done ?? form.dataset.done ?? "",
    }));
  for (const { form } of jobs) setAside(form);
  showSelection();
  queue = queue.then(async () => {
    /** @type {Change[]} */
    const changes = [];
    /** @type {unknown[]} */
    const failures = [];
    let news = "";
    let go;
    let isShown = false;
    for (const [number, { form, values, address, said }] of jobs.entries()) {
      try {
        const done = await send(address, values);
        changes.push(...done.undo);
        const count = number + 1 - failures.length;
        news = [count > 1 ? `${said}: ${count}` : said, done.note].filter(Boolean).join("\n");
        go = done.go ?? form.dataset.then;
        if ("card" in form.dataset) {
          areCardsOutdated ||= !form.isConnected || touchesOthers(form);
          remove(form);
        }
        // A setting shows its own value, and the next one may be half typed. An empty one gets its default.
        if ("onChange" in form.dataset && values.value) {
          noteSaved(form, values.value);
          form.removeAttribute("aria-busy");
          isShown = true;
        }
      } catch (error) {
        failures.push(error);
        takeBack(form);
        areCardsOutdated ||= error instanceof Outdated && "card" in form.dataset;
        if ("onChange" in form.dataset) form.reset();
      }
    }
    if (changes.length) keep([...undoable(), changes]);
    if (go) {
      sessionStorage.setItem(NEWS_KEY, JSON.stringify([news, changes.length > 0]));
      return location.assign(go);
    }
    // With cards left, the rest of the queue stays put under the person's eyes, unless it has changed.
    if (areCardsOutdated && !all("[data-card][aria-busy]").length) {
      areCardsOutdated = false;
      await refresh();
    } else if (news && !isShown && !all("[data-card]").length) await refresh();
    else if (news && jobs.some(({ form }) => form.closest("dialog"))) {
      await refresh();
      selected()[0]?.focus();
    }
    showSelection();
    if (failures.length) complain(failures[0]);
    else if (news) tell(news, { canUndo: changes.length > 0 });
  });
}

export function undo() {
  queue = queue.then(async () => {
    const steps = undoable();
    const changes = steps.pop();
    keep(steps);
    if (!changes) return tell(document.body.dataset.nothingToUndo ?? "");
    /** @type {unknown[]} */
    const failures = [];
    for (const change of changes.reverse()) await send("act/undo", change).catch((error) => failures.push(error));
    await refresh();
    all(`[data-card]:has([value="${changes.at(-1)?.id}"])`)[0]?.focus();
    if (failures.length) complain(failures[0]);
    else tell(document.body.dataset.undone ?? "");
  });
}

/** What the action on the page before this one did. */
export function tellNews() {
  const [news, canUndo] = JSON.parse(sessionStorage.getItem(NEWS_KEY) ?? "[]");
  sessionStorage.removeItem(NEWS_KEY);
  if (news) tell(news, { canUndo });
}
