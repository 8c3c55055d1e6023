// The Settings section's HTTP routes. The Harness checks the login, Host and Origin before each.
/** @import { Context, Log, Outcome } from './types.js' */
/** @import { Activity } from './activity.js' */
/** @import { PanelWorker, WorkerPool } from './workers.js' */
import { readdirSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { isRecord } from './replies.js'

const ROOT = '/api/afterword'
const VIEWS = ['status', 'review', 'project', 'legacy', 'terms']
const QUICK_ACTIONS = ['approve', 'reject', 'undo', 'configure', 'unbind-legacy']
const SLOW_ACTIONS = ['link', 'unlink', 'bind', 'unbind', 'bind-legacy', 'delete']
const QUICK_MS = 60_000
const SLOW_MS = 600_000
const MAX_BODY = 1024 * 1024
const FILES = new URL('./section/', import.meta.url)
const HEADERS = { 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' }
const BUSY = 'Too many long tasks are running. Try again when one has ended.'

/**
 * Registers the routes. Does nothing in a profile or release that has no plugin routes.
 * @param {Context} ctx
 * @param {() => WorkerPool} createPool
 * @param {{ activity: Activity, hasTools: boolean }} live what only this process knows
 * @param {Log} log
 */
export function addRoutes(ctx, createPool, live, log) {
  ctx.inject(['connection'], (scope) => {
    /**
     * @param {string} method
     * @param {string} name
     * @param {(request: Request) => Promise<Response>} handler
     */
    function add(method, name, handler) {
      scope.connection.fetch?.register({
        path: `${ROOT}/${name}`,
        methods: [method],
        requestBody: 'buffered',
        async fetch(request) {
          // A page on another port gets the cookie too, and its links and images send no Origin.
          if (request.headers.get('sec-fetch-site') === 'same-site') {
            return errorResponse(403, "Another page sent this request. Use the Harness's Settings.")
          }
          return handler(request).catch(() => {
            log('a request of the Settings section failed')
            return errorResponse(500, 'The plugin failed. Run `afterword doctor`.')
          })
        },
      })
    }

    try {
      const pool = createPool()
      scope.effect(() => () => pool.close())
      for (const name of VIEWS) add('GET', name, (request) => serveView(pool, name, request))
      for (const name of [...QUICK_ACTIONS, ...SLOW_ACTIONS]) {
        add('POST', name, (request) => serveAction(pool, name, request))
      }
      add('GET', 'activity', async (request) => {
        const session = new URL(request.url).searchParams.get('session')
        const lines = session ? live.activity.read(session) : []
        return Response.json({ lines, hasTools: live.hasTools }, { headers: HEADERS })
      })
      add('GET', 'export', (request) => serveExport(pool, request))
      for (const name of readdirSync(FILES).filter((each) => /\.(js|css)$/.test(each))) {
        add('GET', `section/${name}`, () => serveFile(name))
      }
    } catch {
      log('the Settings section could not be added')
    }
  })
}

/** @param {string} name */
async function serveFile(name) {
  const type = `text/${name.endsWith('.css') ? 'css' : 'javascript'}; charset=utf-8`
  const headers = { ...HEADERS, 'content-type': type }
  return new Response(await readFile(new URL(name, FILES)), { headers })
}

/**
 * @param {WorkerPool} pool
 * @param {string} name
 * @param {Request} request
 */
async function serveView(pool, name, request) {
  return respond(await pool.shared().request('view', { name, ...queryOf(request) }, QUICK_MS))
}

/**
 * Runs an action, to completion even if the browser stops waiting for it.
 * @param {WorkerPool} pool
 * @param {string} name
 * @param {Request} request
 */
async function serveAction(pool, name, request) {
  if (!/^application\/json\s*(;|$)/i.test(request.headers.get('content-type') ?? '')) {
    return errorResponse(415, 'The request is not JSON. Send it as application/json.')
  }
  const body = await request.blob()
  if (body.size > MAX_BODY) return errorResponse(413, 'That is more than 1 MiB of text. Shorten it.')
  const given = await body.text().then(JSON.parse).catch(() => undefined)
  if (!isRecord(given)) return errorResponse(400, 'The request is not a JSON object.')
  const params = { name, scope: queryOf(request).scope, given }
  if (QUICK_ACTIONS.includes(name)) return respond(await pool.shared().request('act', params, QUICK_MS))
  const worker = pool.dedicated()
  if (!worker) return errorResponse(429, BUSY)
  const outcome = await worker.request('act', params, SLOW_MS)
  worker.close()
  return respond(outcome)
}

/**
 * Streams the export with backpressure, and writes no file.
 * @param {WorkerPool} pool
 * @param {Request} request
 */
async function serveExport(pool, request) {
  const worker = pool.dedicated()
  if (!worker) return errorResponse(429, BUSY)
  const outcome = await worker.request('export', queryOf(request), QUICK_MS)
  const first = chunkOf(outcome)
  if (!first) {
    worker.close()
    return respond(outcome)
  }
  const headers = {
    ...HEADERS,
    'content-type': 'application/jsonl',
    'content-disposition': 'attachment; filename="afterword-export.jsonl"',
  }
  return new Response(ReadableStream.from(chunks(worker, first, request.signal)), { headers })
}

/**
 * @param {PanelWorker} worker
 * @param {Buffer} first
 * @param {AbortSignal} signal needed because the Harness keeps reading after the browser disconnects
 */
async function* chunks(worker, first, signal) {
  try {
    for (let chunk = first; chunk.length > 0 && !signal.aborted; ) {
      yield chunk
      const next = chunkOf(await worker.request('more', {}, QUICK_MS))
      // This breaks the connection, so that a partial export is not mistaken for a complete one.
      if (!next) throw new Error('afterword: the export broke off')
      chunk = next
    }
  } finally {
    worker.close()
  }
}

/** @param {Outcome<unknown>} outcome */
function chunkOf(outcome) {
  const text = outcome.ok && isRecord(outcome.value) ? outcome.value.value : undefined
  return typeof text === 'string' ? Buffer.from(text, 'base64') : undefined
}

/** @param {Request} request */
function queryOf(request) {
  const { folder, project, ...given } = Object.fromEntries(new URL(request.url).searchParams)
  return { scope: { folder, project }, given }
}

/** @param {Outcome<unknown>} outcome */
function respond(outcome) {
  if (!outcome.ok) {
    const cause = outcome.reason.replace(/\.$/, '')
    const { uncertain } = outcome
    return Response.json({ unavailable: cause, uncertain }, { status: 503, headers: HEADERS })
  }
  const { value, refusal, kind } = isRecord(outcome.value) ? outcome.value : {}
  return typeof refusal === 'string' ? errorResponse(409, refusal, kind) : Response.json(value, { headers: HEADERS })
}

/**
 * @param {number} status
 * @param {string} error
 * @param {unknown} [kind] of the library's error
 */
const errorResponse = (status, error, kind) => Response.json({ error, kind }, { status, headers: HEADERS })
