// Calls the plugin's routes. Each failure becomes an Error whose message is for the person.
/** @import { ActionResult, Fields, Scope, Views } from './types.js' */
import { react } from './host.js'
import { formatError, t } from './i18n.js'

/** Longer than the plugin's own timeouts, whose errors are more specific. */
const VIEW_MS = 70_000
const ACTION_MS = 610_000

/**
 * @param {string} name
 * @param {Partial<Scope> & { page?: string, session?: string }} query
 */
export function routeUrl(name, query) {
  return new URL(`../${name}?${new URLSearchParams(query)}`, import.meta.url).href
}

/**
 * @param {string} url
 * @param {RequestInit} options
 */
async function request(url, options) {
  const response = await fetch(url, options).catch(() => undefined)
  const body = await response?.json().catch(() => undefined)
  if (response?.ok && body) return body
  if (body?.error) throw new Error(formatError(body))
  if (response?.status === 401) throw new Error(t('You are signed out. Open the Harness’s link again.'))
  const problem = body?.unavailable
    ? t('Memory is unavailable ({cause}). Run “afterword doctor”.', { cause: body.unavailable })
    : t('The Harness did not answer. Check that it is running.')
  const isUncertain = options.method === 'POST' && (body?.uncertain ?? true)
  throw new Error(isUncertain ? `${problem} ${t('The change may or may not have been made.')}` : problem)
}

/**
 * @param {string} name
 * @param {Scope} scope
 * @param {Fields} fields
 * @returns {Promise<ActionResult>}
 */
export function send(name, scope, fields) {
  return request(routeUrl(name, scope), {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(fields),
    signal: AbortSignal.timeout(ACTION_MS),
  })
}

/**
 * @param {string} session
 * @returns {Promise<Views['activity'] | undefined>} nothing after a failure, since it is asked for again
 */
export function fetchActivity(session) {
  return request(routeUrl('activity', { session }), { signal: AbortSignal.timeout(VIEW_MS) }).catch(() => undefined)
}

/**
 * Fetches a view. The last value stays during a refetch, which preserves the keyboard focus.
 * @template {keyof Views} Name
 * @param {Name} name
 * @param {Parameters<typeof routeUrl>[1] | null} query null if it is not needed
 * @param {number} changes
 * @returns {{ value?: Views[Name], error?: string }}
 */
export function useView(name, query, changes) {
  const [state, setState] = react.useState({})
  const url = query && routeUrl(name, query)
  react.useEffect(() => {
    if (!url) return
    let isCurrent = true
    request(url, { signal: AbortSignal.timeout(VIEW_MS) }).then(
      (value) => isCurrent && setState({ value }),
      (error) => isCurrent && setState({ error: error.message }),
    )
    return () => void (isCurrent = false)
  }, [url, changes])
  return state
}
