// Small UI components that the tabs share.
import { h } from './host.js'
import { counted, t } from './i18n.js'

/**
 * @param {string} label
 * @param {() => unknown} onClick
 * @param {object} [props]
 */
export const button = (label, onClick, props) => h('button', { type: 'button', onClick, ...props }, label)

/**
 * A button for an action that removes its row. It ignores the second click of a double click,
 * which would hit the next row's button.
 * @type {typeof button}
 */
export function rowButton(label, onClick, props) {
  /** @param {{ detail: number }} event */
  const onFirstClick = (event) => event.detail > 1 || onClick()
  return h('button', { type: 'button', onClick: onFirstClick, ...props }, label)
}

/**
 * @param {string} label
 * @param {'warn'} [tone]
 */
export const tag = (label, tone) => h('span', { key: label, className: 'aw-tag', 'data-tone': tone }, label)

/** @param {string} text */
export const hint = (text) => h('p', { className: 'aw-hint' }, text)

/**
 * @param {string} key
 * @param {unknown} name
 * @param {unknown} detail
 * @param {unknown} control
 */
export function row(key, name, detail, control) {
  return h('div', { key, className: 'aw-row' }, h('div', null, name, detail), control)
}

/**
 * @param {string} title
 * @param {unknown[]} children
 */
export function group(title, ...children) {
  return h('section', { 'aria-label': title }, h('h3', null, title), ...children)
}

/**
 * @param {string} title
 * @param {string} advice
 */
export const empty = (title, advice) => h('div', { className: 'aw-empty' }, h('p', null, title), hint(advice))

/** @param {string | undefined} error */
export function loadingOrError(error) {
  return error ? h('p', { className: 'aw-bad', role: 'alert' }, error) : hint(t('Loading…'))
}

/**
 * A date range, formatted to follow a count.
 * @param {string | null} first
 * @param {string | null} last
 */
export const dateRange = (first, last) => (first ? ` · ${first === last ? first : `${first} – ${last}`}` : '')

/** @param {{ memories: number, messages: number }} counts */
export function formatCounts({ memories, messages }) {
  const memoryCount = counted(memories, '{n} memory', '{n} memories')
  return `${memoryCount} · ${counted(messages, '{n} message', '{n} messages')}`
}

/**
 * A form that resets when `submit` succeeds.
 * @param {(value: (name: string) => string) => Promise<boolean>} submit
 * @param {unknown[]} children
 */
export function form(submit, ...children) {
  /** @param {{ preventDefault(): void, currentTarget: HTMLFormElement }} event */
  async function onSubmit(event) {
    event.preventDefault()
    const element = event.currentTarget
    const data = new FormData(element)
    if (await submit((name) => String(data.get(name) ?? ''))) element.reset()
  }
  return h('form', { className: 'aw-form', onSubmit }, ...children)
}

/**
 * @param {string} name
 * @param {string} label
 * @param {object} [props]
 */
export function field(name, label, props) {
  const defaults = { type: 'text', required: true, autoComplete: 'off', spellCheck: false }
  return h('input', { ...defaults, name, placeholder: label, 'aria-label': label, ...props })
}
