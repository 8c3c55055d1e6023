// Collects a turn's finished tool calls for its next step. The manifest says which parts the engine needs.
/** @import { CallFields, Execution, Message, ToolResult } from './types.js' */
import { textOf } from './harness.js'
import { isRecord } from './replies.js'

const MAX_CALLS = 64
const MAX_SAID = 4096
/** Of a long text, this much of the head and of the tail is sent. */
const KEPT_AT_EACH_END = 12 * 1024

export class TurnCalls {
  /** @type {object[]} */
  #finished = []
  /** @type {string | undefined} What the agent has said, until the turn's first call takes it. */
  #said = ''

  /** @param {Message} message the assistant's */
  heard(message) {
    if (this.#said !== undefined) this.#said = `${this.#said}\n${textOf(message)}`.trim().slice(-MAX_SAID)
  }

  /**
   * @param {CallFields} fields
   * @param {Execution} exec
   * @param {ToolResult} result
   */
  add(fields, { name, arguments: given }, result) {
    if (this.#finished.length >= MAX_CALLS) return
    const wanted = fields.arguments.flatMap((key) => {
      const value = isRecord(given) ? given[key] : undefined
      return typeof value === 'string' ? [[key, headAndTail(value)]] : []
    })
    const output = fields.outputOf.includes(name) && !result.isError ? headAndTail(textOf(result)) : undefined
    this.#finished.push({ kind: 'call', name, arguments: Object.fromEntries(wanted), said: this.#said, output })
    this.#said = undefined
  }

  /** Removes and returns the calls that have finished since the last step. */
  take() {
    return this.#finished.splice(0)
  }
}

/** @param {string} text */
export function headAndTail(text) {
  if (text.length <= 2 * KEPT_AT_EACH_END) return text
  return `${text.slice(0, KEPT_AT_EACH_END)}\n${text.slice(-KEPT_AT_EACH_END)}`
}
