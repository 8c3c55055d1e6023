// Validates the shape and size of every engine reply before the Harness sees it.
/** @import { Answer, CallFields, Command, HubStatus, Item, Line, Manifest, Notice, Reader, SideRequest, Tool, WatchList } from './types.js' */

export const PROTOCOL = 1

const MAX_TEXT = 1024 * 1024
const MAX_DEFINITION = 32 * 1024
const MAX_ITEMS = 64
const MAX_SUMMARY = 120
const MAX_TIMEOUT_MS = 2 ** 31 - 1
const NAME = /^[a-z][a-z0-9_-]{0,63}$/

/**
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
export function isRecord(value) {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/**
 * @param {string} text
 * @param {number} limit
 */
export function oneLine(text, limit) {
  return text.replace(/[\s\p{Cc}]+/gu, ' ').trim().slice(0, limit).toWellFormed()
}

/** @type {Reader<Notice[]>} */
export function readNotices(result) {
  const notices = isRecord(result) ? readList(result.notices, readNotice) : undefined
  const size = notices?.reduce((sum, { text }) => sum + text.length, 0) ?? 0
  return size <= MAX_TEXT ? notices : undefined
}

/** @type {Reader<{ notices: Notice[], lines: Line[] }>} */
export function readStep(result) {
  const notices = readNotices(result)
  return notices && { notices, lines: readLines(result) }
}

/**
 * Only for display, so a reply is good without them.
 * @param {unknown} result
 */
export function readLines(result) {
  return (isRecord(result) && readList(result.activity, readLine)) || []
}

/** @type {Reader<Item[]>} */
export function readItems(result) {
  return isRecord(result) ? readList(result.items, readItem) : undefined
}

/** @type {Reader<HubStatus>} */
export function readHubStatus(result) {
  if (!isRecord(result) || typeof result.count !== 'number') return undefined
  return { state: result.in_use === true ? 'ready' : 'disabled', count: result.count }
}

/** @type {Reader<Answer>} */
export function readAnswer(result) {
  if (!isRecord(result)) return undefined
  const { text, failed } = result
  if (!isText(text, MAX_TEXT) || typeof failed !== 'boolean') return undefined
  const answer = { text: text.toWellFormed(), failed, lines: readLines(result) }
  if (!isRecord(result.ask)) return answer
  const { reason, token } = result.ask
  if (!isText(reason, MAX_TEXT) || !isText(token, MAX_SUMMARY)) return undefined
  return { ...answer, ask: { reason: reason.toWellFormed(), token } }
}

/** @type {Reader<SideRequest | number | null>} a number is the time to wait, and null is no work */
export function readSideRequest(result) {
  if (!isRecord(result)) return undefined
  const { system, prompt, max_tokens: maxTokens, timeout_ms: timeoutMs, wait_ms: waitMs } = result
  if (typeof waitMs === 'number') return Math.min(waitMs, MAX_TIMEOUT_MS)
  if (!isText(system, MAX_DEFINITION) || !isText(prompt, MAX_TEXT)) return null
  if (typeof maxTokens !== 'number' || !isTimeout(timeoutMs)) return undefined
  const [provider, model, prefer] = [result.provider, result.model, result.prefer].map((name) =>
    isText(name, MAX_DEFINITION) ? name : undefined,
  )
  return { system, prompt, maxTokens, timeoutMs, provider, model, prefer }
}

/** @type {Reader<Manifest>} */
export function readManifest(result) {
  if (!isRecord(result) || result.protocol !== PROTOCOL) return undefined
  const { rules, step_timeout_ms: stepTimeoutMs, tool_timeout_ms: toolTimeoutMs } = result
  const tools = readList(result.tools, readTool)
  const commands = readList(result.commands, readCommand)
  if (!isText(rules, MAX_DEFINITION) || !tools || !commands) return undefined
  if (!isTimeout(stepTimeoutMs) || !isTimeout(toolTimeoutMs)) return undefined
  const guard = readWatchList(result.guard)
  const features = { events: result.events === true, distill: result.distill === true, guard }
  const triggers = { calls: readCallFields(result.calls), asksBefore: texts(result.asks_before) }
  return { rules: rules.toWellFormed(), tools, commands, ...features, ...triggers, stepTimeoutMs, toolTimeoutMs }
}

/** @type {Reader<string | null>} null if the call may run */
export function readDenial(result) {
  if (!isRecord(result)) return undefined
  if (result.denial === null) return null
  return isText(result.denial, MAX_DEFINITION) && result.denial ? result.denial : undefined
}

/** @type {Reader<string>} empty if there is nothing to ask */
export function readQuestion(result) {
  return isRecord(result) && isText(result.reason, MAX_TEXT) ? result.reason.toWellFormed() : undefined
}

/** @type {Reader<CallFields>} */
function readCallFields(value) {
  return isRecord(value) ? { arguments: texts(value.arguments), outputOf: texts(value.output_of) } : undefined
}

/** @type {Reader<WatchList>} */
function readWatchList(value) {
  if (!isRecord(value) || typeof value.quoting !== 'string') return undefined
  return {
    textKeys: texts(value.text_keys),
    markers: texts(value.markers),
    quoting: value.quoting,
    pathKeys: texts(value.path_keys),
    places: texts(value.places),
    pathMarkers: texts(value.path_markers),
    searchTools: texts(value.search_tools),
  }
}

/** @type {Reader<Notice>} */
function readNotice(value) {
  if (!isRecord(value)) return undefined
  const { summary, text } = value
  // Model providers refuse a request that contains a blank text block.
  if (!isText(summary, MAX_TEXT) || !isText(text, MAX_TEXT) || !text.trim()) return undefined
  return { summary: oneLine(summary, MAX_SUMMARY), text: text.toWellFormed() }
}

/** @type {Reader<Line>} */
function readLine(value) {
  if (!isRecord(value)) return undefined
  const { label, detail, tone } = value
  if (!isText(label, MAX_SUMMARY) || !isText(detail, MAX_DEFINITION)) return undefined
  return { label, detail, tone: tone === 'warning' ? tone : 'plain' }
}

/** @type {Reader<Item>} */
function readItem(value) {
  if (!isRecord(value)) return undefined
  const { handle, kind, text, reference, recorded_at: recordedAt, score } = value
  if (!isName(kind) || !isText(text, MAX_TEXT) || typeof score !== 'number') return undefined
  if (!isText(handle, MAX_SUMMARY) || !isText(reference, MAX_SUMMARY)) return undefined
  if (!isText(recordedAt, MAX_SUMMARY)) return undefined
  const pinned = value.pinned === true
  return { handle, kind, text: text.toWellFormed(), reference, recordedAt, score, pinned }
}

/** @type {Reader<Tool>} */
function readTool(value) {
  if (!isRecord(value) || JSON.stringify(value).length > MAX_DEFINITION) return undefined
  const { name, description, parameters, writes } = value
  if (!isName(name) || typeof description !== 'string') return undefined
  if (!isRecord(parameters) || parameters.type !== 'object') return undefined
  return typeof writes === 'boolean' ? { name, description, parameters, writes } : undefined
}

/** @type {Reader<Command>} */
function readCommand(value) {
  if (!isRecord(value)) return undefined
  const { name, description, hint } = value
  const isValid = isName(name) && isText(description, MAX_DEFINITION) && isText(hint, MAX_DEFINITION)
  return isValid ? { name, description, hint: hint.trim() } : undefined
}

/**
 * @template T
 * @param {unknown} value
 * @param {Reader<T>} read
 * @returns {T[] | undefined}
 */
function readList(value, read) {
  if (!Array.isArray(value) || value.length > MAX_ITEMS) return undefined
  const items = value.map(read)
  return items.every((item) => item !== undefined) ? items : undefined
}

/** @param {unknown} list */
function texts(list) {
  return Array.isArray(list) ? list.filter((x) => typeof x === 'string') : []
}

/**
 * @param {unknown} value
 * @param {number} limit
 * @returns {value is string}
 */
function isText(value, limit) {
  return typeof value === 'string' && value.length <= limit
}

/**
 * @param {unknown} value
 * @returns {value is string}
 */
function isName(value) {
  return typeof value === 'string' && NAME.test(value)
}

/**
 * @param {unknown} value
 * @returns {value is number}
 */
function isTimeout(value) {
  return typeof value === 'number' && value > 0 && value <= MAX_TIMEOUT_MS
}
