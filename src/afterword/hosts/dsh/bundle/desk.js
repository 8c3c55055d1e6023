// The processes that serve the Settings section. None is the engine, so no turn waits behind them.
/** @import { Launch, Log, Outcome } from './types.js' */
import { Child, failure } from './child.js'
import { within } from './engine.js'
import { PROTOCOL } from './replies.js'

const IDLE_MS = 120_000
const MAX_CLERKS = 4
/** A page of the queue has its texts in full, with their hidden characters spelled out. */
const MAX_LINE = 64 * 1024 * 1024

/** One process, which answers in order and ends when it has been idle. No method rejects. */
export class Clerk {
  #child
  #opened
  #lastId = 0
  #unanswered = 0
  /** @type {NodeJS.Timeout | undefined} */
  #idle
  dismissed = false

  /**
   * @param {Launch} launch
   * @param {object} host
   * @param {Log} log
   */
  constructor(launch, host, log) {
    this.#child = new Child(launch, log, () => (this.dismissed = true), MAX_LINE)
    this.#opened = this.#child.request(++this.#lastId, 'section', { protocol: PROTOCOL, ...host })
  }

  /**
   * @param {string} method
   * @param {object} params
   * @param {number} timeoutMs
   * @returns {Promise<Outcome<unknown>>}
   */
  async ask(method, params, timeoutMs) {
    clearTimeout(this.#idle)
    this.#unanswered++
    const reply = this.#opened.then((opened) => {
      if (opened.ok) return this.#child.request(++this.#lastId, method, params)
      this.dismiss()
      return failure(opened.reason)
    })
    const outcome = await within(reply, timeoutMs)
    if (--this.#unanswered === 0) this.#idle = setTimeout(() => this.dismiss(), IDLE_MS).unref()
    if (typeof outcome !== 'string') return outcome
    this.#child.kill('the engine did not answer in time')
    return failure('the engine did not answer in time', true)
  }

  dismiss() {
    clearTimeout(this.#idle)
    if (!this.dismissed) void this.#child.close()
    this.dismissed = true
  }
}

export class Desk {
  /** @type {Clerk[]} */
  #clerks = []
  /** @type {Clerk | undefined} */
  #shared
  #start

  /**
   * @param {Launch} launch
   * @param {object} host
   * @param {Log} log
   */
  constructor(launch, host, log) {
    this.#start = () => new Clerk(launch, host, log)
  }

  /** The one for quick requests. */
  shared() {
    if (!this.#shared || this.#shared.dismissed) this.#shared = this.#start()
    return this.#shared
  }

  /** One for a single slow job, for the caller to dismiss. Undefined if too many are at work. */
  spare() {
    this.#clerks = this.#clerks.filter((clerk) => !clerk.dismissed)
    if (this.#clerks.length >= MAX_CLERKS) return undefined
    const clerk = this.#start()
    this.#clerks.push(clerk)
    return clerk
  }

  close() {
    for (const clerk of [this.#shared, ...this.#clerks]) clerk?.dismiss()
  }
}
