// Forwards each turn's events to the engine, and injects the engine's notices into the conversation.
/** @import { Agent, Context, Decision, Log, Message, Session, SessionEvent, StepPayload, TurnPayload } from './types.js' */
/** @import { Engine } from './engine.js' */
/** @import { Hub } from './hub.js' */
/** @import { Activity } from './activity.js' */
import { unavailableLine } from './activity.js'
import { TurnCalls } from './calls.js'
import { SideRequests } from './distill.js'
import { describeInput, describeOrigin, describeSession, humanText, isSubagent, noticeMessage, unavailable } from './harness.js'
import { readLines, readNotices, readStep } from './replies.js'

const STOPPING_TIMEOUT_MS = 1500

/**
 * @typedef {object} SessionState
 * @property {boolean} answered the engine has answered a step of this session, and it is the person's
 * @property {Agent} [agent] set once the engine has answered a step
 * @property {boolean} usedTools in the current turn
 * @property {TurnCalls} [calls] of the current turn
 * @property {number} [warnedTurn] the last turn in which the engine failed
 * @property {number} [missedTurn] the last turn whose prompt the engine may have missed
 * @property {number} [stoppedTurn] the last turn for which the engine got `stopping`
 * @property {{ request: number, handles?: string[], lastMessage: string }} [undelivered]
 * @property {object[]} [missedSteps] steps of this turn that the engine may have missed
 */

/**
 * @param {Context} ctx
 * @param {Engine} engine
 * @param {Hub} hub
 * @param {Activity} activity
 * @param {Log} log
 */
export function forwardTurns(ctx, engine, hub, activity, log) {
  /** @type {WeakMap<Session, SessionState>} */
  const sessions = new WeakMap()
  const sideRequests = new SideRequests(ctx, engine, log)
  void sideRequests.poll()

  /** @param {Session} session */
  function stateOf(session) {
    const state = sessions.get(session) ?? { answered: false, usedTools: false }
    sessions.set(session, state)
    return state
  }

  /**
   * @param {TurnPayload} payload
   * @param {Message[]} input
   * @returns {Promise<Message[]>}
   */
  async function noticesFor({ agent, turn, signal }, input) {
    const { session } = agent
    if (signal.aborted) return []
    const state = stateOf(session)
    const calls = state.calls?.take() ?? []
    const requests = describeInput(ctx, agent, input)
    // A missed prompt may have said `/nomem`, and a late engine is not waited for after each tool.
    const messages = state.missedTurn === turn || engine.isLate ? requests : [...requests, ...calls]
    if (messages.length === 0) return []

    const params = { session: describeSession(ctx, session), turn, messages, ...activity.params(session) }
    const timeoutMs = engine.manifest.stepTimeoutMs
    const outcome = await engine.call('step', params, readStep, timeoutMs, signal)
    if (signal.aborted) return []
    if (!outcome.ok) {
      if (requests.length > 0) state.missedTurn = turn
      activity.add(session, [unavailableLine(outcome.reason)])
      if (state.warnedTurn === turn) return []
      state.warnedTurn = turn
      return [noticeMessage(session, unavailable(outcome.reason))]
    }
    if (!isSubagent(session)) {
      state.answered = true
      state.agent = agent
    }
    activity.add(session, outcome.value.lines)
    const notices = outcome.value.notices.map((notice) => noticeMessage(session, notice))
    const last = notices.at(-1)
    state.undelivered = last && { request: outcome.id, lastMessage: last.id }
    return notices
  }

  /**
   * A step in which the Hub recalls for the prompt. The engine still gets the message, which may ask for a save.
   * @param {StepPayload} payload
   * @param {() => Promise<Decision>} next
   * @returns {Promise<Decision>}
   */
  async function stepWithHub(payload, next) {
    const { decision, accepted, failure } = await hub.around(payload, next)
    try {
      const { agent, turn, signal } = payload
      const { session } = agent
      if (decision.kind !== 'enter' || signal.aborted) return decision
      const messages = describeInput(ctx, agent, decision.messages)
      if (messages.length === 0) return decision
      const state = stateOf(session)
      const last = decision.messages.at(-1)
      state.undelivered = accepted && last && { ...accepted, lastMessage: last.id }

      const params = { session: describeSession(ctx, session), turn, messages, recall: false }
      // An engine that has just failed is not waited for twice.
      const timeoutMs = engine.manifest.stepTimeoutMs
      const watched = { ...params, ...activity.params(session) }
      const outcome = failure ?? (await engine.call('step', watched, readStep, timeoutMs, signal))
      if (outcome.ok) {
        state.agent = agent
        activity.add(session, outcome.value.lines)
      } else if (!signal.aborted) {
        activity.add(session, [unavailableLine(outcome.reason)])
        state.missedTurn = turn
        state.missedSteps = [...(state.missedSteps ?? []), params]
      }
    } catch {
      log('a step could not be read')
    }
    return decision
  }

  /**
   * Lines stay until the person's next turn, since they may not be watching the others.
   * @param {StepPayload} payload
   */
  function forgetLines({ agent, step, messages }) {
    try {
      if (step === 1 && humanText(messages)) activity.clear(agent.session)
    } catch {
      log('a step could not be read')
    }
  }

  /**
   * @param {Session} session
   * @param {{ request: number, handles?: string[] }} undelivered
   */
  function confirmDelivery(session, { request, handles }) {
    const params = activity.params(session)
    if (!(handles && params.watched)) return engine.notify('delivered', { request, handles })
    // What the Hub took of an offer is known only now.
    void engine
      .call('delivered', { request, handles, ...params }, readLines, engine.manifest.toolTimeoutMs)
      .then((outcome) => outcome.ok && activity.add(session, outcome.value))
      .catch(() => log('an event could not be read'))
  }

  /**
   * @param {StepPayload} payload
   * @param {() => Promise<Decision>} next its errors belong to other plugins, and pass through
   * @returns {Promise<Decision>}
   */
  async function beforeStep(payload, next) {
    forgetLines(payload)
    // The Hub asks only at the person's prompts, so calls and subagents get notices as without it.
    const isWithHub = hub.joined && !isSubagent(payload.agent.session)
    const decision = await (isWithHub ? stepWithHub(payload, next) : next())
    try {
      if (decision.kind !== 'enter') return decision
      const notices = await noticesFor(payload, isWithHub ? [] : decision.messages)
      return { ...decision, messages: [...decision.messages, ...notices] }
    } catch {
      log('a step could not be read')
      return decision
    }
  }

  // Only the outermost listener knows that no other plugin will reject the step. One that loads
  // later can get ahead of ours, so ours moves back to the front as each turn starts.
  let removeListener = ctx.on('agent/pre-step', beforeStep, { prepend: true })
  function moveToFront() {
    removeListener()
    removeListener = ctx.on('agent/pre-step', beforeStep, { prepend: true })
  }

  ctx.on('agent/turn-stopping', async ({ agent, turn, signal }) => {
    try {
      const state = stateOf(agent.session)
      if (hub.joined || !state.answered || state.stoppedTurn === turn || !engine.alive) return
      state.stoppedTurn = turn
      const session = describeSession(ctx, agent.session)
      const params = { session, turn, used_tools: state.usedTools }
      const outcome = await engine.call('stopping', params, readNotices, STOPPING_TIMEOUT_MS, signal)
      if (!outcome.ok || signal.aborted) return
      for (const notice of outcome.value) agent.steer(noticeMessage(agent.session, notice))
    } catch {
      log('the end of a turn could not be read')
    }
  })

  /**
   * @param {Session} session
   * @param {SessionEvent} event
   */
  function observe(session, event) {
    const { type, data } = event
    const state = stateOf(session)
    // Events alone start no engine, or a crashing one would be restarted many times a turn.
    if (engine.manifest.events && (engine.alive || type === 'turn/start')) {
      engine.notify('event', { session: describeOrigin(ctx, session), event })
    }
    if (type === 'turn/start') {
      state.usedTools = false
      state.calls = new TurnCalls()
      moveToFront()
    } else if (type === 'tool/call') {
      state.usedTools = true
    } else if (type === 'assistant/message' && data.message) {
      state.calls?.heard(data.message)
    } else if (type === 'user/message') {
      // The session log is the proof of delivery: a step can still be cancelled after our listener.
      const { undelivered } = state
      if (!undelivered || undelivered.lastMessage !== data.id) return
      state.undelivered = undefined
      confirmDelivery(session, undelivered)
    } else if (type === 'turn/end') {
      for (const params of state.missedSteps?.splice(0) ?? []) engine.notify('step', params)
      const { provider, model } = state.agent?.options ?? {}
      engine.notify('turn_end', { session: describeSession(ctx, session), turn: data.turn, provider, model })
      if (state.agent) void sideRequests.poll(state.agent)
    } else if (type === 'compaction/end' && data.error === undefined) {
      engine.notify('compacted', { session: describeSession(ctx, session) })
    }
  }

  ctx.on('tools/result', (exec, result) => {
    try {
      const { calls: fields, tools } = engine.manifest
      if (!fields || !exec.agent || tools.some((tool) => tool.name === exec.name)) return
      stateOf(exec.agent.session).calls?.add(fields, exec, result)
    } catch {
      log('a tool call could not be read')
    }
  })

  ctx.on('session/event', (session, event) => {
    try {
      observe(session, event)
    } catch {
      log('an event could not be read')
    }
  })
}
