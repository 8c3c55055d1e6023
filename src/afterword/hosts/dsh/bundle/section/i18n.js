// Translation into the Harness's language: Chinese, or else English.
/** @import { Fields } from './types.js' */
import { locale, react } from './host.js'
import { CHINESE } from './zh.js'

/** @type {Fields} */
let terms = {}

const isChinese = () => locale.getSnapshot().active.startsWith('zh')

/** @param {() => void} changed */
const subscribeToLocale = (changed) => locale.subscribe(changed)

export const useChinese = () => react.useSyncExternalStore(subscribeToLocale, isChinese)

/**
 * Translates a text of the engine's, if it is known.
 * @param {string} text
 */
export const translate = (text) => (Object.hasOwn(CHINESE, text) ? t(/** @type {keyof typeof CHINESE} */ (text)) : text)

/**
 * @param {keyof typeof CHINESE} text
 * @param {Record<string, string | number>} [values]
 */
export function t(text, values = {}) {
  const pattern = isChinese() ? CHINESE[text] : text
  return pattern.replace(/\{(\w+)\}/g, (_, name) => values[name]?.toLocaleString('en') ?? '')
}

/**
 * @param {number} n
 * @param {keyof typeof CHINESE} one
 * @param {keyof typeof CHINESE} many
 */
export const counted = (n, one, many) => t(n === 1 ? one : many, { n })

/** @param {Fields | undefined} chinese the library's terms, such as kinds and states */
export function setTerms(chinese) {
  terms = chinese ?? terms
}

/** @param {string} name */
const translated = (name) => isChinese() && Object.hasOwn(terms, name) && terms[name]

/** @param {string} name */
export const term = (name) => translated(name) || name

/**
 * Formats an error. The library's messages are English, so in Chinese the kind of error comes first.
 * @param {{ error: string, kind?: string }} refusal
 */
export const formatError = ({ error, kind = '' }) => [translated(kind), error].filter(Boolean).join(' ')
