// Registers the manifest's rules, tools and slash commands with the Harness.
/** @import { Answer, Call, Command, Context, Log, Manifest, Tool } from './types.js' */
/** @import { Engine } from './engine.js' */
/** @import { Activity } from './activity.js' */
import { unavailableLine } from './activity.js'
import { describeSession, PLUGIN } from './harness.js'
import { readAnswer } from './replies.js'

/** After the persona and before the tool guidance. */
const RULES_ORDER = 850

/**
 * @param {Context} ctx
 * @param {Engine} engine
 * @param {Manifest} manifest
 * @param {Activity} activity
 * @param {Log} log
 */
export function register(ctx, engine, { rules, tools, commands }, activity, log) {
  /**
   * @param {'tool' | 'command'} method
   * @param {object} params
   * @param {boolean} writes
   * @param {Call} call
   * @returns {Promise<Answer>}
   */
  async function ask(method, params, writes, { agent, signal }) {
    if (!agent) return { failed: true, text: 'Memory is unavailable outside a session.' }
    const request = { session: describeSession(ctx, agent.session), ...activity.params(agent.session), ...params }
    const timeoutMs = engine.manifest.toolTimeoutMs
    const outcome = await engine.call(method, request, readAnswer, timeoutMs, signal)
    if (outcome.ok) return outcome.value
    const cause = outcome.reason.replace(/\.$/, '')
    const text =
      writes && outcome.uncertain
        ? `Memory: unconfirmed (${cause}). The change may or may not have been saved; ` +
          'repeating the same call is safe.'
        : `Memory: unavailable (${cause}).`
    return { failed: true, text, lines: writes ? [unavailableLine(cause)] : [] }
  }

  /**
   * @param {string} toolName
   * @param {string} reason
   * @param {Call} call
   */
  async function requestApproval(toolName, reason, { agent, callId, signal }) {
    try {
      const verdict = await ctx.get('approval')?.request({ agent, toolName, callId, reason, signal })
      return verdict === 'allowed-once'
    } catch {
      return false
    }
  }

  /** @param {Tool} tool */
  function addTool({ name, description, parameters, writes }) {
    ctx.tools.register({
      name,
      description,
      parameters,
      output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
      async execute(args, call) {
        const params = { name, arguments: args ?? {} }
        let answer = await ask('tool', params, writes, call)
        if (answer.ask && (await requestApproval(name, answer.ask.reason, call))) {
          answer = await ask('tool', { ...params, approved: answer.ask.token }, writes, call)
        }
        const { text, failed, lines = [] } = answer
        if (call.agent) activity.add(call.agent.session, lines)
        // This is how a tool reports an error to the model; the turn goes on.
        if (failed) throw new Error(text)
        return text
      },
    })
  }

  /**
   * @param {Context} scope
   * @param {Command} command
   */
  function addCommand(scope, { name, description, hint }) {
    scope.commands.register({
      name,
      description,
      ...(hint ? { input: { hint } } : {}),
      // The input may hold a secret that the engine is about to refuse.
      recordInput: false,
      async handler(call) {
        const params = { name, input: call.rawInput.trim() }
        const { text, failed } = await ask('command', params, true, call)
        // The chat shows no answer until a conversation has its first message.
        if (call.agent) activity.answer(call.agent.session, text, failed)
        return { kind: failed ? 'error' : 'success', text }
      },
    })
  }

  /** @param {() => void} add fails if another plugin has taken the name */
  function attempt(add) {
    try {
      add()
    } catch {
      log('the Harness refused a registration')
    }
  }

  if (rules.trim()) {
    // An unknown {{variable}} fails every turn, and Harness 0.1 cannot be told to leave it alone.
    const text = rules.replace(/\{(?=\{)/g, '{ ')
    attempt(() => ctx.systemPrompt.section({ name: `${PLUGIN}:rules`, order: RULES_ORDER, text }))
  }
  for (const tool of tools) attempt(() => addTool(tool))
  ctx.inject(['commands'], (scope) => {
    for (const command of commands) attempt(() => addCommand(scope, command))
  })
}
