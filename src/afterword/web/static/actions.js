// Sends actions to the server one at a time, and keeps the undo stack.

import { all, clearBusy, markBusy, remove, selected, showSelection, touchesOthers } from "./cards.js";
import { setSavedValue } from "./drafts.js";
import { refresh } from "./fragments.js";
import { Outdated, request, valuesOf } from "./requests.js";
import { showError, showToast, textOf } from "./toast.js";

/** @typedef {import("./requests.js").Change} Change */
/** @typedef {import("./requests.js").ActionResult} ActionResult */
/** @typedef {{form: HTMLFormElement, button: HTMLButtonElement | null}} Submission */

// Each project has its own undo stack, which lasts as long as the tab.
const UNDO_KEY = `undo ${new URL(".", location.href).pathname}`;
const FLASH_KEY = "news";

let queue = Promise.resolve();
let areCardsOutdated = false;

/** @returns {Change[][]} */
const loadUndoStack = () => JSON.parse(sessionStorage.getItem(UNDO_KEY) ?? "[]");
/** @param {Change[][]} steps */
const saveUndoStack = (steps) => sessionStorage.setItem(UNDO_KEY, JSON.stringify(steps));

/** @param {string} url @param {object} values @returns {Promise<ActionResult>} */
async function send(url, values) {
  const done = await (await request(url, values)).json();
  for (const badge of all("[data-waiting]")) badge.textContent = done.waiting || "";
  return done;
}

/**
 * Submits forms as one undo step. One that fails does not stop the others.
 * @param {Submission[]} submissions
 */
export function act(submissions) {
  const jobs = submissions
    .filter(({ form }) => "onChange" in form.dataset || !form.hasAttribute("aria-busy"))
    .map(({ form, button }) => ({
      form,
      values: valuesOf(form, button),
      url: button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "",
      successText: button?.dataset.done ?? form.dataset.done ?? "",
    }));
  const notDone = all("[data-failed]")[0]?.dataset.failed;
  for (const { form } of jobs) markBusy(form);
  showSelection();
  queue = queue.then(async () => {
    /** @type {Change[]} */
    const changes = [];
    /** @type {unknown[]} */
    const failures = [];
    let message = "";
    let go;
    let isShown = false;
    for (const [number, { form, values, url, successText }] of jobs.entries()) {
      try {
        const done = await send(url, values);
        changes.push(...done.undo);
        const count = number + 1 - failures.length;
        message = [jobs.length > 1 ? `${successText}: ${count}` : successText, done.note].filter(Boolean).join("\n");
        go = done.go ?? form.dataset.then;
        if ("card" in form.dataset) {
          areCardsOutdated ||= !form.isConnected || touchesOthers(form);
          remove(form);
        }
        // No refresh for a setting: it shows its value, and the next may be half typed. An empty one needs its default.
        if ("onChange" in form.dataset && values.value) {
          setSavedValue(form, values.value);
          form.removeAttribute("aria-busy");
          isShown = true;
        }
      } catch (error) {
        failures.push(error);
        clearBusy(form);
        areCardsOutdated ||= error instanceof Outdated && "card" in form.dataset;
        if ("onChange" in form.dataset) form.reset();
      }
    }
    if (changes.length) saveUndoStack([...loadUndoStack(), changes]);
    if (go) {
      sessionStorage.setItem(FLASH_KEY, JSON.stringify([message, changes.length > 0]));
      // A form that has been sent is not worth going back to.
      return jobs[0]?.form.dataset.then ? location.replace(go) : location.assign(go);
    }
    // While cards remain, refresh only if they are outdated, so that the queue does not shift.
    if (areCardsOutdated && !all("[data-card][aria-busy]").length) {
      areCardsOutdated = false;
      await refresh();
    } else if (message && !isShown && !all("[data-card]").length) await refresh();
    else if (message && jobs.some(({ form }) => form.closest("dialog"))) {
      await refresh();
      selected()[0]?.focus();
    }
    showSelection();
    const canUndo = changes.length > 0;
    if (failures.length && jobs.length > 1) {
      const causes = new Set(failures.map(textOf));
      const lines = [message, `${notDone}: ${failures.length}`, ...causes];
      showToast(lines.filter(Boolean).join("\n"), { failed: true, canUndo });
    } else if (failures.length) showError(failures[0]);
    else if (message) showToast(message, { canUndo });
  });
}

export function undo() {
  queue = queue.then(async () => {
    const steps = loadUndoStack();
    const changes = steps.pop();
    saveUndoStack(steps);
    if (!changes) return showToast(document.body.dataset.nothingToUndo ?? "");
    /** @type {unknown[]} */
    const failures = [];
    for (const change of changes.reverse()) await send("act/undo", change).catch((error) => failures.push(error));
    await refresh();
    all(`[data-card]:has([value="${changes.at(-1)?.id}"])`)[0]?.focus();
    if (failures.length) showError(failures[0]);
    else showToast(document.body.dataset.undone ?? "");
  });
}

/** Shows the result of the action that navigated to this page. */
export function showFlash() {
  const [message, canUndo] = JSON.parse(sessionStorage.getItem(FLASH_KEY) ?? "[]");
  sessionStorage.removeItem(FLASH_KEY);
  if (message) showToast(message, { canUndo });
}
