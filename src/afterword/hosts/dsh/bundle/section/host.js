// The Harness's React and language, which a module cannot import.
/** @import { Locale, React } from './types.js' */

/** @type {React} */
export let react
/** @type {React['createElement']} It makes text of every string, so nothing stored can be markup. */
export let h
/** @type {Locale} */
export let locale

/**
 * @param {React} theirReact
 * @param {Locale} theirLocale
 */
export function borrow(theirReact, theirLocale) {
  react = theirReact
  h = theirReact.createElement
  locale = theirLocale
}
