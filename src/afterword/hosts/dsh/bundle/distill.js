// Distillation: sends the engine's prompt about a finished turn to the person's model, outside the conversation.
/** @import { Agent, Context, Log } from './types.js' */
/** @import { Engine } from './engine.js' */
import { randomUUID } from 'node:crypto'
import { describeOrigin } from './harness.js'
import { readSideRequest } from './replies.js'

const ENGINE_TIMEOUT_MS = 5000
const MODEL_TIMEOUT_MS = 60_000
const MAX_ANSWER = 64 * 1024

/**
 * Gets a prompt from the engine, runs it, and sends the model's answer back. Never rejects.
 * @param {Context} ctx
 * @param {Engine} engine
 * @param {Agent} agent
 * @param {Log} log
 */
export async function distill(ctx, engine, agent, log) {
  try {
    const session = describeOrigin(ctx, agent.session)
    const outcome = await engine.call('distill', { session }, readSideRequest, ENGINE_TIMEOUT_MS)
    if (!outcome.ok || !outcome.value) return
    const { system, prompt, maxTokens } = outcome.value
    const { provider, model } = agent.options
    const content = [{ type: 'text', text: prompt }]
    const messages = [{ id: randomUUID(), role: 'user', content, source: { kind: 'user' } }]
    const signal = AbortSignal.timeout(MODEL_TIMEOUT_MS)
    const request = { provider, model, system, messages, maxTokens, signal }
    let text = ''
    for await (const chunk of ctx.get('llm')?.stream(request) ?? []) {
      if (chunk.type === 'text-delta') text += chunk.text ?? ''
      if (text.length > MAX_ANSWER) return
    }
    engine.notify('distilled', { request: outcome.id, text })
  } catch {
    log('a turn could not be distilled')
  }
}
