// The small pieces that the tabs share.
import { h } from './host.js'
import { counted, t } from './words.js'

/**
 * @param {string} label
 * @param {() => unknown} onClick
 * @param {object} [more]
 */
export const button = (label, onClick, more) => h('button', { type: 'button', onClick, ...more }, label)

/**
 * For an action that removes its row. By a double click's second click, the next row's is there.
 * @type {typeof button}
 */
export function rowButton(label, onClick, more) {
  /** @param {{ detail: number }} event */
  const onFirstClick = (event) => event.detail > 1 || onClick()
  return h('button', { type: 'button', onClick: onFirstClick, ...more }, label)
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
export function pending(error) {
  return error ? h('p', { className: 'aw-bad', role: 'alert' }, error) : hint(t('Loading…'))
}

/**
 * A range of days, to follow a count.
 * @param {string | null} first
 * @param {string | null} last
 */
export const days = (first, last) => (first ? ` · ${first === last ? first : `${first} – ${last}`}` : '')

/** @param {{ memories: number, messages: number }} counts */
export function holdings({ memories, messages }) {
  const kept = counted(memories, '{n} memory', '{n} memories')
  return `${kept} · ${counted(messages, '{n} message', '{n} messages')}`
}

/**
 * A form that is emptied once what it asked for is done.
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
 * @param {object} [more]
 */
export function field(name, label, more) {
  const plain = { type: 'text', required: true, autoComplete: 'off', spellCheck: false }
  return h('input', { ...plain, name, placeholder: label, 'aria-label': label, ...more })
}
