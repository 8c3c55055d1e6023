// The Harness's React and locale service. They cannot be imported, so they are set at start-up.
/** @import { Locale, React } from './types.js' */

/** @type {React} */
export let react
/** @type {React['createElement']} Renders every string as text, so stored text cannot inject markup. */
export let h
/** @type {Locale} */
export let locale

/**
 * @param {React} hostReact
 * @param {Locale} hostLocale
 */
export function setHost(hostReact, hostLocale) {
  react = hostReact
  h = hostReact.createElement
  locale = hostLocale
}
