// Translates between the Harness's objects, which differ by version, and the protocol's.
/** @import { Agent, Context, Message, Notice, Session } from './types.js' */
import { randomUUID } from 'node:crypto'

export const PLUGIN = 'afterword'

const MAX_CACHED_SESSIONS = 500
const UNATTENDED_ROW = /^@deepseek-ai\/dsh-(headless|sdk-jsonrpc-server)$/
const USER_INTERFACE_ROW = /^@deepseek-ai\/dsh-(web-app|client-ui-chat)$|\bdsh-tui\b/

/** @typedef {{ home?: string, root?: string }} Ancestry */
/** @type {Map<string, Ancestry>} An LRU cache, by session. */
const ancestries = new Map()

/**
 * Whether a person is at a UI, judged by the profile's rows because its name is arbitrary. An
 * unknown front end counts as unattended, which is trusted less.
 * @param {Context} ctx
 */
export const isInteractive = (ctx) => hasRow(ctx, USER_INTERFACE_ROW) && !isScripted(ctx)

/**
 * Whether a program is known to send the prompts.
 * @param {Context} ctx
 */
export const isScripted = (ctx) => hasRow(ctx, UNATTENDED_ROW)

/**
 * @param {Context} ctx
 * @param {RegExp} pattern
 */
function hasRow(ctx, pattern) {
  const rows = [...(ctx.get('loader')?.entries() ?? [])]
  return rows.some((row) => pattern.test(row.options.name) && !row.disabled)
}

/** @param {Session} session */
export const isSubagent = (session) => session.header.origin === 'subagent'

/**
 * @param {Context} ctx
 * @param {Session} session
 */
export function describeSession(ctx, session) {
  // Harness 0.1 has no such service, and its sessions cannot move.
  const cwd = ctx.get('workingDirectory')?.get(session) ?? session.header.cwd ?? process.cwd()
  return { id: session.header.id, cwd, ...ancestryOf(session), subagent: isSubagent(session) }
}

/**
 * `home` is the working directory at a session's first turn, which decides its project. A subagent has
 * its parent's, and a `root`: the person's session that it works for, however deeply it is nested.
 * @param {Session} session
 */
function ancestryOf(session) {
  const { id, cwd, parentSession } = session.header
  let home = cwd
  for (let seq = 0, event; (event = session.eventAt?.(seq)) && event.type !== 'turn/start'; seq++) {
    if (event.type === 'working-directory/change') home = event.data.cwd
  }
  /** @type {Ancestry} */
  const ancestry =
    isSubagent(session) && parentSession ? { home, root: parentSession, ...ancestries.get(parentSession) } : { home }
  ancestries.delete(id)
  ancestries.set(id, ancestry)
  if (ancestries.size > MAX_CACHED_SESSIONS) ancestries.delete(ancestries.keys().next().value ?? id)
  return ancestry
}

/**
 * The id of the person's own session: this one, or the one that a subagent works for.
 * @param {Session} session
 */
export const rootOf = (session) => (isSubagent(session) && ancestryOf(session).root) || session.header.id

/**
 * Describes a session together with its parent session, which history needs.
 * @param {Context} ctx
 * @param {Session} session
 */
export function describeOrigin(ctx, session) {
  return { ...describeSession(ctx, session), parent: session.header.parentSession }
}

/**
 * The person's messages, or a subagent's tasks, and the goal rounds among a step's input.
 * @param {Context} ctx
 * @param {Agent} agent
 * @param {Message[]} messages
 * @returns {object[]}
 */
export function describeInput(ctx, agent, messages) {
  const input = []
  for (const message of messages) {
    const { kind, goalId, revision, round } = message.source
    if (kind === 'user') {
      // History joins several blocks in its own way, and a memory must lead to the same message.
      const blocks = textsOf(message)
      const several = blocks.length > 1 ? { blocks } : {}
      input.push({ id: message.id, kind, text: textOf(message), ...several })
    } else if (kind === 'goal' && round !== undefined && round > 0) {
      const current = ctx.get('goals')?.get(agent)
      const objective = current && current.id === goalId ? current.objective : textOf(message)
      input.push({ id: message.id, kind, goal: { id: goalId, revision, round, objective } })
    }
  }
  return input
}

/**
 * Wraps a notice as a Harness message.
 * Session log format 4 rejects the source kind "plugin", which earlier formats expect. A missing
 * id or an extra key would make the session impossible to resume.
 * @param {Session} session
 * @param {Notice} notice
 * @returns {Message}
 */
export function noticeMessage(session, { summary, text }) {
  const producer =
    session.header.version >= 4 ? { kind: `plugin:${PLUGIN}` } : { kind: 'plugin', plugin: PLUGIN }
  return {
    id: randomUUID(),
    role: 'user',
    content: [{ type: 'text', text }],
    source: { ...producer, form: 'notice', summary },
  }
}

/** @param {string} reason */
export function unavailable(reason) {
  const summary = 'Memory: unavailable'
  const cause = reason.replace(/\.$/, '')
  return { summary, text: `${summary} (${cause}). Nothing was recalled and no save is confirmed.` }
}

/**
 * The person's messages in a step's input, joined as Brain Hub joins them.
 * @param {Message[]} messages
 */
export function humanText(messages) {
  return messages.flatMap((each) => (each.source.kind === 'user' ? textsOf(each) : [])).join('\n').trim()
}

/** @param {Pick<Message, 'content'>} message */
function textsOf({ content }) {
  return content.flatMap((block) => (block.type === 'text' ? [block.text] : []))
}

/** @param {Pick<Message, 'content'>} message */
export const textOf = (message) => textsOf(message).join('\n')
