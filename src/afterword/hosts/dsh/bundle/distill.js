// Sends the engine's requests for notes to the person's model, outside any conversation.
/** @import { Agent, Context, Log, SideRequest } from './types.js' */
/** @import { Engine } from './engine.js' */
import { randomUUID } from 'node:crypto'
import { readSideRequest } from './replies.js'

const ENGINE_TIMEOUT_MS = 15_000
const MAX_ANSWER = 64 * 1024

/** Asks the engine for work at the start, after each turn, and whenever the engine said to. */
export class SideRequests {
  /** @type {Agent['options'] | undefined} the provider and model of the latest turn */
  #latest
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer
  #isBusy = false
  #isWanted = false
  #closed = new AbortController()
  #ctx
  #engine
  #log

  /**
   * @param {Context} ctx
   * @param {Engine} engine
   * @param {Log} log
   */
  constructor(ctx, engine, log) {
    this.#ctx = ctx
    this.#engine = engine
    this.#log = log
    ctx.effect(() => () => this.#closed.abort())
  }

  /**
   * Never rejects.
   * @param {Agent} [agent] whose turn has ended
   */
  async poll(agent) {
    this.#latest = agent?.options ?? this.#latest
    this.#isWanted = true
    if (this.#isBusy || !this.#engine.manifest.distill) return
    this.#isBusy = true
    try {
      // Polling starts no engine, or a crashing one would be restarted without end.
      while (this.#isWanted && this.#engine.alive && !this.#closed.signal.aborted) await this.#next()
    } catch {
      this.#log('a session could not be distilled')
    }
    this.#isBusy = false
  }

  async #next() {
    this.#isWanted = false
    clearTimeout(this.#timer)
    const params = { has_default: Boolean(this.#latest?.provider) }
    const outcome = await this.#engine.call('side_request', params, readSideRequest, ENGINE_TIMEOUT_MS)
    if (!outcome.ok || outcome.value === null) return
    if (typeof outcome.value === 'number') {
      this.#timer = setTimeout(() => this.poll(), outcome.value).unref()
      return
    }
    const answer = await this.#ask(outcome.value)
    if (this.#closed.signal.aborted) return
    this.#engine.notify('side_answer', { request: outcome.id, ...answer })
    this.#isWanted = true
  }

  /** @param {SideRequest} request */
  async #ask({ system, prompt, maxTokens, timeoutMs, prefer, ...named }) {
    const timeout = AbortSignal.timeout(timeoutMs)
    let text = ''
    let usage
    let failure
    try {
      const llm = this.#ctx.get('llm')
      const provider = named.provider ?? this.#latest?.provider
      if (!llm || !provider) return { failure: 'No model is in use yet.' }
      const listed = prefer ? ((await llm.listModels?.(provider)) ?? []) : []
      const model = listed.find(({ id }) => id.match(prefer ?? ''))?.id ?? named.model ?? this.#latest?.model
      const content = [{ type: 'text', text: prompt }]
      const messages = [{ id: randomUUID(), role: 'user', content, source: { kind: 'user' } }]
      const signal = AbortSignal.any([timeout, this.#closed.signal])
      for await (const chunk of llm.stream({ provider, model, system, messages, maxTokens, signal })) {
        if (chunk.type === 'text-delta') text += chunk.text ?? ''
        usage = chunk.usage ?? usage
        failure = chunk.reason?.failure?.message ?? failure
        if (text.length > MAX_ANSWER) break
      }
    } catch (error) {
      failure = error instanceof Error ? error.message : 'The request failed.'
    }
    if (timeout.aborted) failure = `No answer came within ${timeoutMs / 1000} s (distill_timeout).`
    return { text, usage, failure, is_late: timeout.aborted }
  }
}
