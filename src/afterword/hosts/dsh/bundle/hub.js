// Serves recall through Brain Hub, which adds a single message for all of its providers.
/** @import { Batch, Context, Decision, Item, Log, Offer, Outcome, Provider, StepPayload } from './types.js' */
/** @import { Engine } from './engine.js' */
import { AsyncLocalStorage } from 'node:async_hooks'
import { describeSession, humanText, isSubagent, PLUGIN, unavailable } from './harness.js'
import { readHubStatus, readItems } from './replies.js'

/** The Hub waits 150 ms, and then discards every provider's results, not only the late one's. */
const PREPARE_TIMEOUT_MS = 100
const STATUS_TIMEOUT_MS = 1500
const BYTE_BUDGET = 4000

/**
 * @typedef {object} StepState the state of one step, shared with the provider's `prepare`
 * @property {StepPayload} payload
 * @property {string} query
 * @property {Outcome<Item[]>} [found] for `query`
 * @property {Offer} [accepted]
 */

export class Hub {
  /** False where there is no Hub, or it refused the provider. */
  joined = false
  /** @type {AsyncLocalStorage<StepState>} The Hub passes no directory, and early versions no session. */
  #steps = new AsyncLocalStorage()
  #ctx
  #engine

  /**
   * @param {Context} ctx
   * @param {Engine} engine
   * @param {Log} log
   */
  constructor(ctx, engine, log) {
    this.#ctx = ctx
    this.#engine = engine
    ctx.inject(['missherBrain'], (scope) => {
      try {
        const unregister = scope.missherBrain.register(this.#provider())
        this.joined = true
        scope.effect(() => () => {
          this.joined = false
          unregister()
        })
      } catch {
        log('Brain Hub refused the provider')
      }
    })
  }

  /**
   * Runs the rest of a step's listener chain, in which the Hub calls `prepare`. The search has no
   * side effects, so it is prefetched and does not count against the providers' shared deadline.
   * @param {StepPayload} payload
   * @param {() => Promise<Decision>} next
   */
  async around(payload, next) {
    /** @type {StepState} */
    const state = { payload, query: '' }
    try {
      state.query = payload.step === 1 ? humanText(payload.messages) : ''
      if (state.query && !isSubagent(payload.agent.session)) {
        state.found = await this.#search(payload, state.query, payload.signal)
      }
    } catch {
      // `prepare` then runs the search itself.
    }
    const decision = await this.#steps.run(state, next)
    return { decision, accepted: state.accepted, failure: state.found?.ok === false ? state.found : undefined }
  }

  /** @returns {Provider} */
  #provider() {
    return {
      protocolVersion: 1,
      id: PLUGIN,
      byteBudget: BYTE_BUDGET,
      prepare: (input) => this.#prepare(input).catch(() => batch([failureItem('the request could not be read')])),
      status: async () => {
        const outcome = await this.#engine.call('hub_status', {}, readHubStatus, STATUS_TIMEOUT_MS)
        return outcome.ok ? outcome.value : { state: 'unavailable', count: 0 }
      },
    }
  }

  /** @type {Provider['prepare']} */
  async #prepare({ sessionId, query }) {
    const state = this.#steps.getStore()
    if (!state) return batch([])
    const { session } = state.payload.agent
    if (isSubagent(session) || (sessionId ?? session.header.id) !== session.header.id) return batch([])
    const prefetched = query.trim() === state.query ? state.found : undefined
    const found = prefetched ?? (await this.#searchWithDeadline(state.payload, query))
    if (!found.ok) return batch([failureItem(found.reason)])
    return batch(found.value, (handles) => {
      state.accepted = { request: found.id, handles }
    })
  }

  /**
   * Searches within the Hub's deadline, for a message that another plugin rewrote. The call is
   * cancelled rather than timed out, because missing so short a deadline does not mean a hung engine.
   * @param {StepPayload} payload
   * @param {string} query
   */
  async #searchWithDeadline(payload, query) {
    const deadline = new AbortController()
    const timer = setTimeout(() => deadline.abort(), PREPARE_TIMEOUT_MS)
    const found = await this.#search(payload, query, deadline.signal).finally(() => clearTimeout(timer))
    return found.ok || !deadline.signal.aborted ? found : { ...found, reason: 'the search was too slow for Brain Hub' }
  }

  /**
   * @param {StepPayload} payload
   * @param {string} query
   * @param {AbortSignal} signal
   */
  #search({ agent }, query, signal) {
    const params = { session: describeSession(this.#ctx, agent.session), query }
    return this.#engine.call('offer', params, readItems, this.#engine.manifest.stepTimeoutMs, signal)
  }
}

/**
 * @param {Item[]} items
 * @param {(handles: string[]) => void} [onAccept]
 * @returns {Batch}
 */
function batch(items, onAccept) {
  let open = true
  return {
    items: items.map((item) => ({ ...item, providerId: PLUGIN })),
    async accept(handles) {
      if (!open) throw new Error('the batch was already accepted or cancelled')
      open = false
      onAccept?.([...handles])
    },
    async cancel() {
      open = false
    },
  }
}

/**
 * An item that reports a failure. Without it the model would assume that nothing is known, or
 * that a fact was saved.
 * @param {string} reason
 * @returns {Item}
 */
function failureItem(reason) {
  const { summary, text } = unavailable(reason)
  const recordedAt = new Date().toISOString()
  return { handle: 'fault', kind: 'legacy-memory', text, reference: summary, recordedAt, score: 0, pinned: true }
}
