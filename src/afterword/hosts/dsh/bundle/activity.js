// Keeps each session's lines for the person, which the page shows above the message box.
// They stay out of the session log, since that is sent to the model's provider.
/** @import { Line, Session } from './types.js' */
import { rootOf } from './harness.js'

const MAX_SESSIONS = 200
const MAX_LINES = 24

export class Activity {
  /** @type {Map<string, (Line & { id: number })[]>} An LRU cache of the sessions that a page has asked for. */
  #lines = new Map()
  // From the clock, so that a page which outlives the plugin does not take new lines for dismissed ones.
  #lastId = Date.now()

  /** @param {string} id */
  read(id) {
    const lines = this.#lines.get(id) ?? []
    this.#lines.delete(id)
    this.#lines.set(id, lines)
    if (this.#lines.size > MAX_SESSIONS) this.#lines.delete(this.#lines.keys().next().value ?? id)
    return lines
  }

  /**
   * The request parameter that asks the engine for lines. Without a page, a one-time hint would be lost.
   * @param {Session} session
   */
  params(session) {
    return this.#lines.has(rootOf(session)) ? { watched: true } : {}
  }

  /**
   * @param {Session} session
   * @param {Line[]} lines
   */
  add(session, lines) {
    const kept = this.#lines.get(rootOf(session))
    for (const line of lines) {
      if (kept?.some(({ label, detail }) => label === line.label && detail === line.detail)) continue
      kept?.push({ ...line, id: ++this.#lastId })
    }
    // A long turn's recalls must not push out a refusal.
    while (kept && kept.length > MAX_LINES) kept.splice(Math.max(kept.findIndex((x) => x.tone === 'plain'), 0), 1)
  }

  /**
   * Keeps a slash command's answer, in place of the one before.
   * @param {Session} session
   * @param {string} detail
   * @param {boolean} failed
   */
  answer(session, detail, failed) {
    const kept = this.#lines.get(session.header.id)
    const line = /** @type {const} */ ({ label: '', detail, tone: failed ? 'warning' : 'plain', answer: true })
    if (kept) this.#lines.set(session.header.id, [...kept.filter((x) => !x.answer), { ...line, id: ++this.#lastId }])
  }

  /** @param {Session} session */
  clear(session) {
    this.#lines.get(session.header.id)?.splice(0)
  }
}

/**
 * @param {string} reason
 * @returns {Line}
 */
export function unavailableLine(reason) {
  return { label: 'unavailable, and no save is confirmed:', detail: reason, tone: 'warning' }
}
