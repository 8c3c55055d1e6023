// The Settings section's routes. The Harness checks the login, Host and Origin before each.
/** @import { Context, Log, Outcome } from './types.js' */
/** @import { Clerk, Desk } from './desk.js' */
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
 * Does nothing in a profile or release without such routes.
 * @param {Context} ctx
 * @param {() => Desk} openDesk
 * @param {Log} log
 */
export function addRoutes(ctx, openDesk, log) {
  ctx.inject(['connection'], (scope) => {
    /**
     * @param {string} method
     * @param {string} name
     * @param {(request: Request) => Promise<Response>} answer
     */
    function add(method, name, answer) {
      scope.connection.fetch?.register({
        path: `${ROOT}/${name}`,
        methods: [method],
        requestBody: 'buffered',
        async fetch(request) {
          // A page on another port gets the cookie too, and its links and images send no Origin.
          if (request.headers.get('sec-fetch-site') === 'same-site') {
            return refuse(403, "Another page sent this request. Use the Harness's Settings.")
          }
          return answer(request).catch(() => {
            log('a request of the Settings section failed')
            return refuse(500, 'The plugin failed. Run `afterword doctor`.')
          })
        },
      })
    }

    try {
      const desk = openDesk()
      scope.effect(() => () => desk.close())
      for (const name of VIEWS) add('GET', name, (request) => view(desk, name, request))
      for (const name of [...QUICK_ACTIONS, ...SLOW_ACTIONS]) {
        add('POST', name, (request) => act(desk, name, request))
      }
      add('GET', 'export', (request) => download(desk, request))
      for (const name of readdirSync(FILES).filter((each) => /\.(js|css)$/.test(each))) {
        add('GET', `section/${name}`, () => file(name))
      }
    } catch {
      log('the Settings section could not be added')
    }
  })
}

/** @param {string} name */
async function file(name) {
  const type = `text/${name.endsWith('.css') ? 'css' : 'javascript'}; charset=utf-8`
  const headers = { ...HEADERS, 'content-type': type }
  return new Response(await readFile(new URL(name, FILES)), { headers })
}

/**
 * @param {Desk} desk
 * @param {string} name
 * @param {Request} request
 */
async function view(desk, name, request) {
  return respond(await desk.shared().ask('view', { name, ...queryOf(request) }, QUICK_MS))
}

/**
 * A change is finished even if the browser stops waiting for it.
 * @param {Desk} desk
 * @param {string} name
 * @param {Request} request
 */
async function act(desk, name, request) {
  if (!/^application\/json\s*(;|$)/i.test(request.headers.get('content-type') ?? '')) {
    return refuse(415, 'The request is not JSON. Send it as application/json.')
  }
  const body = await request.blob()
  if (body.size > MAX_BODY) return refuse(413, 'That is more than 1 MiB of text. Shorten it.')
  const given = await body.text().then(JSON.parse).catch(() => undefined)
  if (!isRecord(given)) return refuse(400, 'The request is not a JSON object.')
  const params = { name, scope: queryOf(request).scope, given }
  if (QUICK_ACTIONS.includes(name)) return respond(await desk.shared().ask('act', params, QUICK_MS))
  const clerk = desk.spare()
  if (!clerk) return refuse(429, BUSY)
  const outcome = await clerk.ask('act', params, SLOW_MS)
  clerk.dismiss()
  return respond(outcome)
}

/**
 * Reads a chunk only when the browser has taken the one before, and writes no file.
 * @param {Desk} desk
 * @param {Request} request
 */
async function download(desk, request) {
  const clerk = desk.spare()
  if (!clerk) return refuse(429, BUSY)
  const outcome = await clerk.ask('export', queryOf(request), QUICK_MS)
  const first = chunkOf(outcome)
  if (!first) {
    clerk.dismiss()
    return respond(outcome)
  }
  const headers = {
    ...HEADERS,
    'content-type': 'application/jsonl',
    'content-disposition': 'attachment; filename="afterword-export.jsonl"',
  }
  return new Response(ReadableStream.from(chunks(clerk, first, request.signal)), { headers })
}

/**
 * @param {Clerk} clerk
 * @param {Buffer} first
 * @param {AbortSignal} signal the Harness reads on after the browser has left
 */
async function* chunks(clerk, first, signal) {
  try {
    for (let chunk = first; chunk.length > 0 && !signal.aborted; ) {
      yield chunk
      const next = chunkOf(await clerk.ask('more', {}, QUICK_MS))
      // This breaks the connection, so that a part is not taken for the whole.
      if (!next) throw new Error('afterword: the export broke off')
      chunk = next
    }
  } finally {
    clerk.dismiss()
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
  return typeof refusal === 'string' ? refuse(409, refusal, kind) : Response.json(value, { headers: HEADERS })
}

/**
 * @param {number} status
 * @param {string} error
 * @param {unknown} [kind] of the library's error
 */
const refuse = (status, error, kind) => Response.json({ error, kind }, { status, headers: HEADERS })
