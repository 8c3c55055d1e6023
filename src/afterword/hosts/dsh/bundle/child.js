// One engine subprocess, with requests and replies as JSON lines over its stdin and stdout.
/** @import { Failure, Launch, Log, Outcome } from './types.js' */
import { spawn } from 'node:child_process'
import { isRecord, oneLine } from './replies.js'

const MAX_LINE = 8 * 1024 * 1024
const MAX_UNSENT = 128 * 1024 * 1024
const MAX_STRAY_LINES = 100
const MAX_MISSED_DEADLINES = 3
const MAX_ERROR = 400
const EXIT_GRACE_MS = 3000
const LAST_OUTPUT_MS = 100

/** @type {(reason: string, uncertain?: boolean) => Failure} */
export const failure = (reason, uncertain = false) => ({ ok: false, reason, uncertain })

export class Child {
  /** @type {string | undefined} Why the process ended; undefined while it runs. */
  ended
  /** @type {import('node:child_process').ChildProcess | undefined} */
  #process
  /** @type {Map<unknown, (outcome: Outcome<unknown>) => void>} */
  #pending = new Map()
  #partialLine = ''
  #strayLines = 0
  #missedDeadlines = 0
  #answered = false
  #closing = false
  #log
  #onEnd
  #maxLine

  /**
   * @param {Launch} launch
   * @param {Log} log
   * @param {() => void} onEnd
   * @param {number} [maxLine]
   */
  constructor({ command: [program = '', ...args], cwd, env }, log, onEnd, maxLine = MAX_LINE) {
    this.#maxLine = maxLine
    this.#log = log
    this.#onEnd = onEnd
    const onSpawnError = () => this.kill('the engine could not be started')
    try {
      // Its stderr is dropped, because a traceback can quote a prompt.
      const child = spawn(program, args, {
        cwd,
        env,
        stdio: ['pipe', 'pipe', 'ignore'],
        windowsHide: true,
      })
      this.#process = child
      const stopped = () => this.kill('the engine stopped')
      child.on('error', onSpawnError).on('close', stopped)
      // 'close' never fires while a grandchild keeps the pipe open.
      child.on('exit', () => setTimeout(stopped, LAST_OUTPUT_MS).unref())
      // A broken pipe shows as an exit or as missed deadlines.
      child.stdin.on('error', () => {})
      child.stdout.setEncoding('utf8').on('error', stopped)
      child.stdout.on('data', (chunk) => this.#receive(String(chunk)))
    } catch {
      onSpawnError()
    }
  }

  /**
   * Resolves when the reply arrives or the process ends. The caller enforces the timeout.
   * @param {number} id
   * @param {string} method
   * @param {object} params
   * @returns {Promise<Outcome<unknown>>}
   */
  request(id, method, params) {
    if (this.ended) return Promise.resolve(failure(this.ended))
    if (!this.send({ id, method, params })) {
      return Promise.resolve(failure('the request could not be sent'))
    }
    return new Promise((resolve) => this.#pending.set(id, resolve))
  }

  /** @param {object} message */
  send(message) {
    const pipe = this.#process?.stdin
    if (!pipe?.writable) return false
    if (pipe.writableLength > MAX_UNSENT) {
      // Dropping single events instead could lose the one that made a turn private.
      this.kill('the engine stopped reading')
      return false
    }
    try {
      // Half of a surrogate pair has no UTF-8 form, so the engine could not store it.
      const line = JSON.stringify(message, (_key, value) =>
        typeof value === 'string' ? value.toWellFormed() : value)
      pipe.write(`${line}\n`)
      return true
    } catch {
      return false
    }
  }

  /** Whether it has missed a deadline, and answered nothing since. */
  get isLate() {
    return !this.ended && this.#missedDeadlines > 0
  }

  missedDeadline() {
    this.#log('the engine missed a deadline')
    if (++this.#missedDeadlines >= MAX_MISSED_DEADLINES) this.kill('the engine stopped answering')
  }

  /** Closes stdin and lets the engine finish its work. One that never replied is killed at once. */
  async close() {
    this.#closing = true
    const child = this.#process
    const kill = () => this.kill('the engine was shut down')
    if (child && !this.ended && this.#answered) {
      // The Harness may exit without waiting for us, and a hung engine would never see the EOF.
      if (this.#missedDeadlines > 0) process.once('exit', kill)
      child.stdin?.end()
      await new Promise((resolve) => {
        child.once('close', resolve)
        setTimeout(resolve, EXIT_GRACE_MS).unref()
      })
      process.off('exit', kill)
    }
    kill()
  }

  /**
   * @param {string} category a constant, since it is logged
   * @param {string} [reason] the failure that pending requests get
   */
  kill(category, reason = category) {
    if (this.ended) return
    this.ended = reason
    this.#partialLine = ''
    // Without a pid the spawn failed, and there is nothing to signal.
    if (this.#process?.pid) this.#process.kill('SIGKILL')
    this.#process?.stdin?.destroy()
    this.#process?.stdout?.destroy()
    for (const settle of this.#pending.values()) settle(failure(reason, true))
    this.#pending.clear()
    if (!this.#closing) this.#log(category)
    this.#onEnd()
  }

  /** @param {string} chunk */
  #receive(chunk) {
    const lines = chunk.split('\n')
    lines[0] = this.#partialLine + lines[0]
    this.#partialLine = lines.pop() ?? ''
    for (const line of lines) {
      if (this.ended) return
      if (this.#settle(line)) {
        this.#answered = true
        this.#strayLines = this.#missedDeadlines = 0
      } else if (++this.#strayLines > MAX_STRAY_LINES) {
        this.kill('the engine sent unreadable output')
      }
    }
    if (this.#partialLine.length > this.#maxLine) this.kill('the engine sent unreadable output')
  }

  /**
   * @param {string} line
   * @returns {boolean} whether the line answers a request, however late
   */
  #settle(line) {
    const reply = parse(line)
    if (!isRecord(reply) || typeof reply.id !== 'number') return false
    const settle = this.#pending.get(reply.id)
    if (!settle) return false
    this.#pending.delete(reply.id)
    settle(
      typeof reply.error === 'string'
        ? failure(oneLine(reply.error, MAX_ERROR) || 'the engine failed')
        : { ok: true, id: reply.id, value: reply.result },
    )
    return true
  }
}

/**
 * @param {string} line
 * @returns {unknown}
 */
function parse(line) {
  try {
    return JSON.parse(line)
  } catch {
    return undefined
  }
}
