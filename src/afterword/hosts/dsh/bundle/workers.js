// Worker processes for the Settings section, separate from the engine so that they never block a turn.
/** @import { Launch, Log, Outcome } from './types.js' */
import { Child, failure } from './child.js'
import { withTimeout } from './engine.js'
import { PROTOCOL } from './replies.js'

const IDLE_MS = 120_000
const MAX_DEDICATED = 4
/** Large, because a page of the review queue has full texts, with hidden characters escaped. */
const MAX_LINE = 64 * 1024 * 1024

/** One worker process, which answers requests in order and exits when idle. No method rejects. */
export class PanelWorker {
  #child
  #handshake
  #lastId = 0
  #inFlight = 0
  /** @type {NodeJS.Timeout | undefined} */
  #idleTimer
  closed = false

  /**
   * @param {Launch} launch
   * @param {object} host
   * @param {Log} log
   */
  constructor(launch, host, log) {
    this.#child = new Child(launch, log, () => (this.closed = true), MAX_LINE)
    this.#handshake = this.#child.request(++this.#lastId, 'section', { protocol: PROTOCOL, ...host })
  }

  /**
   * @param {string} method
   * @param {object} params
   * @param {number} timeoutMs
   * @returns {Promise<Outcome<unknown>>}
   */
  async request(method, params, timeoutMs) {
    clearTimeout(this.#idleTimer)
    this.#inFlight++
    const reply = this.#handshake.then((handshake) => {
      if (handshake.ok) return this.#child.request(++this.#lastId, method, params)
      this.close()
      return failure(handshake.reason)
    })
    const outcome = await withTimeout(reply, timeoutMs)
    if (--this.#inFlight === 0) this.#idleTimer = setTimeout(() => this.close(), IDLE_MS).unref()
    if (typeof outcome !== 'string') return outcome
    this.#child.kill('the engine did not answer in time')
    return failure('the engine did not answer in time', true)
  }

  close() {
    clearTimeout(this.#idleTimer)
    if (!this.closed) void this.#child.close()
    this.closed = true
  }
}

/** One shared worker, and a limited number of dedicated ones. */
export class WorkerPool {
  /** @type {PanelWorker[]} */
  #dedicated = []
  /** @type {PanelWorker | undefined} */
  #shared
  #start

  /**
   * @param {Launch} launch
   * @param {object} host
   * @param {Log} log
   */
  constructor(launch, host, log) {
    this.#start = () => new PanelWorker(launch, host, log)
  }

  /** The worker for quick requests, started on demand. */
  shared() {
    if (!this.#shared || this.#shared.closed) this.#shared = this.#start()
    return this.#shared
  }

  /** Starts a worker for one slow job, which the caller must close. Undefined if too many are running. */
  dedicated() {
    this.#dedicated = this.#dedicated.filter((worker) => !worker.closed)
    if (this.#dedicated.length >= MAX_DEDICATED) return undefined
    const worker = this.#start()
    this.#dedicated.push(worker)
    return worker
  }

  close() {
    for (const worker of [this.#shared, ...this.#dedicated]) worker?.close()
  }
}
