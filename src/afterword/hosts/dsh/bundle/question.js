// Has the Harness ask the person before a shell command that the engine says they have forbidden.
/** @import { Context, Execution, Log } from './types.js' */
/** @import { Engine } from './engine.js' */
import { headAndTail } from './calls.js'
import { describeSession } from './harness.js'
import { isRecord, readQuestion } from './replies.js'

/**
 * Call it after `guardTools`, so that the question is not spent on a call that the guard denies.
 * @param {Context} ctx
 * @param {Engine} engine
 * @param {Log} log
 */
export function askBeforeCommands(ctx, engine, log) {
  /**
   * @param {Execution} exec
   * @returns {Promise<string>} empty if there is nothing to ask, or the engine did not say in time
   */
  async function questionFor({ name, agent, arguments: given, signal }) {
    const command = isRecord(given) ? given.command : undefined
    if (!agent || typeof command !== 'string' || !engine.manifest.asksBefore.includes(name)) return ''
    // Where the Harness puts no questions (full access, a subagent), to ask would be to deny.
    if (ctx.get('approval')?.effectivePolicy?.(agent.session) !== 'ask') return ''
    const params = { session: describeSession(ctx, agent.session), command: headAndTail(command) }
    const outcome = await engine.call('question', params, readQuestion, engine.manifest.stepTimeoutMs, signal)
    return outcome.ok ? outcome.value : ''
  }

  ctx.on(
    'tools/pre-execute',
    async (exec, next) => {
      const decision = await next()
      try {
        const reason = decision.kind === 'allow' && (await questionFor(exec))
        return reason ? { kind: 'ask', reason } : decision
      } catch {
        log('a tool call could not be read')
        return decision
      }
    },
    { prepend: true },
  )
}
