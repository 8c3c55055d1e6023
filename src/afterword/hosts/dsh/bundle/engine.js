// Supervises the engine process: restarts with backoff, and a timeout on every call. No method throws or rejects.
/** @import { Failure, Launch, Log, Manifest, Outcome, Reader } from './types.js' */
import { readFileSync } from 'node:fs'
import { Child, failure } from './child.js'
import { PROTOCOL, readManifest } from './replies.js'

const HELLO_TIMEOUT_MS = 3000
/** Indexed by the number of consecutive children that ended without serving a call. */
const RESTART_DELAYS_MS = [0, 0, 1000, 2000, 5000, 15_000, 30_000]

/** @type {Manifest} */
const EMPTY_MANIFEST = {
  rules: '',
  tools: [],
  commands: [],
  asksBefore: [],
  events: false,
  distill: false,
  stepTimeoutMs: 3000,
  toolTimeoutMs: 15_000,
}

export class Engine {
  /** The manifest that the installer wrote, until an engine sends its own. */
  manifest = installedManifest()
  /** @type {{ child: Child, handshake: Promise<void> } | undefined} */
  #current
  #lastId = 0
  #failures = 0
  #restartAt = 0
  #closed = false
  #launch
  #hello
  #log

  /**
   * @param {Launch} launch
   * @param {{ interactive: boolean, unguarded?: boolean }} host
   * @param {object} settings
   * @param {Log} log
   */
  constructor(launch, host, settings, log) {
    this.#launch = launch
    this.#hello = { protocol: PROTOCOL, ...host, settings }
    this.#log = log
  }

  get alive() {
    return this.#current !== undefined && !this.#current.child.ended
  }

  get isLate() {
    return this.#current?.child.isLate ?? false
  }

  async start() {
    await withTimeout(this.#connect().handshake, HELLO_TIMEOUT_MS)
    return this.manifest
  }

  /**
   * @template T
   * @param {string} method
   * @param {object} params
   * @param {Reader<T>} read
   * @param {number} timeoutMs
   * @param {AbortSignal} [signal]
   * @returns {Promise<Outcome<T>>}
   */
  async call(method, params, read, timeoutMs, signal) {
    if (signal?.aborted) return failure('the call was cancelled')
    const { child, handshake } = this.#connect()
    const deadline = performance.now() + timeoutMs
    // Nothing is sent to an engine that is still starting: it would do the work too late.
    const interrupted = await withTimeout(handshake, timeoutMs, signal)
    if (interrupted) return this.#abandon(child, interrupted, false)
    if (signal?.aborted) return failure('the call was cancelled')

    const request = child.request(++this.#lastId, method, params)
    const outcome = await withTimeout(request, deadline - performance.now(), signal)
    if (typeof outcome === 'string') return this.#abandon(child, outcome, true)
    if (!outcome.ok) return outcome
    const value = validate(read, outcome.value)
    if (value === undefined) {
      this.#log('the engine sent a malformed reply')
      return failure('the engine sent a malformed reply', true)
    }
    this.#failures = 0
    return { ok: true, id: outcome.id, value }
  }

  /**
   * Sends a notification without waiting for the handshake, because a headless Harness exits
   * right after its last event.
   * @param {string} method
   * @param {object} params
   */
  notify(method, params) {
    this.#connect().child.send({ method, params })
  }

  async close() {
    this.#closed = true
    await this.#current?.child.close()
  }

  /** Returns the running child or starts one. During backoff, returns the dead one, which has the cause. */
  #connect() {
    const mayRestart = !this.alive && !this.#closed && performance.now() >= this.#restartAt
    if (!this.#current || mayRestart) {
      const child = new Child(this.#launch, this.#log, () => {
        const delay = RESTART_DELAYS_MS[++this.#failures] ?? Math.max(...RESTART_DELAYS_MS)
        this.#restartAt = performance.now() + delay
      })
      this.#current = { child, handshake: this.#sendHello(child) }
    }
    return this.#current
  }

  /** @param {Child} child */
  async #sendHello(child) {
    const outcome = await child.request(++this.#lastId, 'hello', this.#hello)
    if (!outcome.ok) return child.kill('the engine refused to start', outcome.reason)
    const manifest = validate(readManifest, outcome.value)
    if (!manifest) return child.kill('the engine does not match the plugin')
    this.manifest = manifest
  }

  /**
   * @param {Child} child
   * @param {'late' | 'cancelled'} cause
   * @param {boolean} sent
   * @returns {Failure}
   */
  #abandon(child, cause, sent) {
    if (cause === 'cancelled') return failure('the call was cancelled', sent)
    child.missedDeadline()
    return failure('the engine did not answer in time', sent)
  }
}

/**
 * Resolves to the result of `work`, or to 'late' on timeout, or to 'cancelled' on abort.
 * @template T
 * @param {Promise<T>} work never rejects
 * @param {number} timeoutMs
 * @param {AbortSignal} [signal]
 * @returns {Promise<T | 'late' | 'cancelled'>}
 */
export function withTimeout(work, timeoutMs, signal) {
  return new Promise((resolve) => {
    /** @param {T | 'late' | 'cancelled'} result */
    const finish = (result) => {
      clearTimeout(timer)
      signal?.removeEventListener('abort', cancel)
      resolve(result)
    }
    const cancel = () => finish('cancelled')
    // Timers run before I/O. If the Harness itself was busy, the reply may be waiting in the pipe.
    const timer = setTimeout(() => setImmediate(finish, 'late'), Math.max(timeoutMs, 0))
    signal?.addEventListener('abort', cancel)
    work.then(finish)
  })
}

/**
 * @template T
 * @param {Reader<T>} read
 * @param {unknown} value
 */
function validate(read, value) {
  try {
    return read(value)
  } catch {
    // Measuring a very deeply nested value overflows the stack.
    return undefined
  }
}

function installedManifest() {
  try {
    const text = readFileSync(new URL('./manifest.json', import.meta.url), 'utf8')
    return readManifest(JSON.parse(text)) ?? EMPTY_MANIFEST
  } catch {
    return EMPTY_MANIFEST
  }
}
