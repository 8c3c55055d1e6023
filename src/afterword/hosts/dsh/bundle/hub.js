// Serves recall through Brain Hub, which then adds the one message for all of its providers.
/** @import { Batch, Context, Decision, Item, Log, Offer, Outcome, Provider, StepPayload } from './types.js' */
/** @import { Engine } from './engine.js' */
import { AsyncLocalStorage } from 'node:async_hooks'
import { describeSession, humanText, isSubagent, PLUGIN, unavailable } from './harness.js'
import { readHubStatus, readItems } from './replies.js'

/** The Hub waits 150 ms, and then discards what every provider gave, not only the late one. */
const PREPARE_TIMEOUT_MS = 100
const STATUS_TIMEOUT_MS = 1500
const BYTE_BUDGET = 4000

/**
 * @typedef {object} Visit what passed between the Hub and the engine in one step
 * @property {StepPayload} payload
 * @property {string} query
 * @property {Outcome<Item[]>} [found] for `query`
 * @property {Offer} [accepted]
 */

export class Hub {
  /** False where there is no Hub, or it refused the provider. */
  joined = false
  /** @type {AsyncLocalStorage<Visit>} The Hub names no directory, and an early one no session. */
  #visits = new AsyncLocalStorage()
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
        const leave = scope.missherBrain.register(this.#provider())
        this.joined = true
        scope.effect(() => () => {
          this.joined = false
          leave()
        })
      } catch {
        log('Brain Hub refused the provider')
      }
    })
  }

  /**
   * Runs the rest of a step's chain, in which the Hub asks. The search changes nothing, so it is
   * done first, and none of it is spent from the deadline that the providers share.
   * @param {StepPayload} payload
   * @param {() => Promise<Decision>} next
   */
  async around(payload, next) {
    /** @type {Visit} */
    const visit = { payload, query: '' }
    try {
      visit.query = payload.step === 1 ? humanText(payload.messages) : ''
      if (visit.query && !isSubagent(payload.agent.session)) {
        visit.found = await this.#search(payload, visit.query, payload.signal)
      }
    } catch {
      // `prepare` searches for itself.
    }
    const decision = await this.#visits.run(visit, next)
    return { decision, accepted: visit.accepted, failed: visit.found?.ok === false }
  }

  /** @returns {Provider} */
  #provider() {
    return {
      protocolVersion: 1,
      id: PLUGIN,
      byteBudget: BYTE_BUDGET,
      prepare: (input) => this.#prepare(input).catch(() => batch([faultItem('the request could not be read')])),
      status: async () => {
        const outcome = await this.#engine.call('hub_status', {}, readHubStatus, STATUS_TIMEOUT_MS)
        return outcome.ok ? outcome.value : { state: 'unavailable', count: 0 }
      },
    }
  }

  /** @type {Provider['prepare']} */
  async #prepare({ sessionId, query }) {
    const visit = this.#visits.getStore()
    if (!visit) return batch([])
    const { session } = visit.payload.agent
    if (isSubagent(session) || (sessionId ?? session.header.id) !== session.header.id) return batch([])
    const early = query.trim() === visit.query ? visit.found : undefined
    const found = early ?? (await this.#searchInTime(visit.payload, query))
    if (!found.ok) return batch([faultItem(found.reason)])
    return batch(found.value, (handles) => {
      visit.accepted = { request: found.id, handles }
    })
  }

  /**
   * For a message that another plugin rewrote. It is cancelled rather than timed out, because an
   * engine is not hung for missing so short a deadline.
   * @param {StepPayload} payload
   * @param {string} query
   */
  async #searchInTime(payload, query) {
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
 * Without it the model would take a fault for "nothing is known", or a fact for saved.
 * @param {string} reason
 * @returns {Item}
 */
function faultItem(reason) {
  const { summary, text } = unavailable(reason)
  const recordedAt = new Date().toISOString()
  return { handle: 'fault', kind: 'legacy-memory', text, reference: summary, recordedAt, score: 0, pinned: true }
}
