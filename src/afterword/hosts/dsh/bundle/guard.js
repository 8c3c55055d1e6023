// Puts to the engine each tool call that mentions Afterword, and holds the Harness to the verdict.
/** @import { Context, Execution, Log, WatchList } from './types.js' */
/** @import { Engine } from './engine.js' */
import { readlinkSync, realpathSync } from 'node:fs'
import { homedir } from 'node:os'
import { basename, dirname, isAbsolute, join, resolve, sep } from 'node:path'
import { describeSession } from './harness.js'
import { readVerdict } from './replies.js'

const MAX_STEPS = 256
const UNCHECKED = 'Afterword blocked a call that mentions it or its files, because'
const CHANGED =
  `${UNCHECKED} another plugin changed the call or kept it from being checked. ` +
  'Use the memory tools, or ask the person to run it.'

/** @param {Context} ctx */
export const canGuard = (ctx) => typeof ctx.tools.guard === 'function'

/**
 * `tools.guard` has the last word but cannot wait, so the engine is asked in `tools/pre-execute`.
 * @param {Context} ctx
 * @param {Engine} engine
 * @param {Log} log
 */
export function guardTools(ctx, engine, log) {
  if (!canGuard(ctx)) return
  /** @type {WeakMap<Execution, { judged: string, denial: string | null }>} */
  const verdicts = new WeakMap()

  /**
   * What the engine must judge, or undefined for an ordinary call.
   * @param {Execution} exec
   * @param {unknown} args
   */
  function question({ name, agent }, args) {
    const { guard, tools } = engine.manifest
    if (!guard || tools.some((tool) => tool.name === name)) return undefined
    try {
      const cwd = agent ? describeSession(ctx, agent.session).cwd : process.cwd()
      if (!mentionsUs(guard, name, args, cwd)) return undefined
      return JSON.stringify({ name, arguments: args, cwd })
    } catch {
      log('a tool call could not be read')
      return undefined
    }
  }

  /**
   * @param {Execution} exec
   * @param {unknown} args
   */
  function denialOf(exec, args) {
    const asked = question(exec, args)
    if (asked === undefined) return undefined
    const verdict = verdicts.get(exec)
    return verdict?.judged === asked ? (verdict.denial ?? undefined) : CHANGED
  }

  ctx.on(
    'tools/pre-execute',
    async (exec, next) => {
      const decision = await next()
      const judged = decision.kind === 'deny' ? undefined : question(exec, exec.arguments)
      if (judged === undefined) return decision
      const timeoutMs = engine.manifest.stepTimeoutMs
      const outcome = await engine.call('guard', JSON.parse(judged), readVerdict, timeoutMs, exec.signal)
      const denial = outcome.ok
        ? outcome.value
        : `${UNCHECKED} it could not be checked (${outcome.reason.replace(/\.$/, '')}). ` +
          'Try again, or ask the person to run `afterword doctor`.'
      verdicts.set(exec, { judged, denial })
      // Denying here as well spares the person an approval prompt for a call that cannot run.
      return denial ? { kind: 'deny', reason: denial } : decision
    },
    { prepend: true },
  )

  ctx.tools.guard?.((exec) => {
    let args = exec.arguments
    // The arguments are frozen, but a plugin that wraps the dispatch could still swap them.
    Reflect.defineProperty(exec, 'arguments', {
      enumerable: true,
      get: () => args,
      set(swapped) {
        const denial = denialOf(exec, swapped)
        if (denial) throw new Error(denial)
        args = swapped
      },
    })
    return denialOf(exec, args)
  })
}

/**
 * @param {WatchList} watch
 * @param {string} name
 * @param {unknown} args
 * @param {string} cwd
 */
function mentionsUs(watch, name, args, cwd) {
  const paths = []
  /** @type {[string, unknown][]} */
  const entries = [['', args]]
  for (const [key, value] of entries) {
    if (typeof value === 'object' && value !== null) {
      for (const [inner, each] of Object.entries(value)) {
        entries.push([Array.isArray(value) ? key : inner, each])
      }
    } else if (typeof value === 'string' && watch.pathKeys.includes(key)) {
      paths.push(value)
    } else if (typeof value === 'string' && watch.textKeys.includes(key)) {
      const bare = [...watch.quoting].reduce((text, mark) => text.replaceAll(mark, ''), value)
      if (watch.markers.some((marker) => bare.toLowerCase().includes(marker))) return true
    }
  }
  const searches = watch.searchTools.includes(name)
  if (searches && paths.length === 0) paths.push('.')
  const places = watch.places.map(folded)
  return paths
    .flatMap((path) => spellings(path, cwd))
    .some(
      (path) =>
        watch.pathMarkers.some((marker) => path.includes(marker)) ||
        places.some((place) => path.startsWith(place) || (searches && place.startsWith(path))),
    )
}

/**
 * @param {string} given
 * @param {string} cwd
 */
function spellings(given, cwd) {
  const expanded = given.replace(/^~(?=$|[/\\])/, homedir)
  return [...new Set([given, expanded])].flatMap((path) => {
    // Not `join`, which would apply a `..` before the link in front of it.
    const whole = isAbsolute(path) ? path : cwd + sep + path
    return [resolve(whole), followed(resolve(whole)), followed(whole)].map(folded)
  })
}

/**
 * With its links followed, also where the file at the end does not exist yet.
 * @param {string} path
 */
function followed(path) {
  let missing = ''
  for (let step = 0; step < MAX_STEPS && dirname(path) !== path; step++) {
    try {
      return join(realpathSync.native(path), missing)
    } catch {
      try {
        const target = readlinkSync(path)
        path = isAbsolute(target) ? target : dirname(path) + sep + target
      } catch {
        missing = join(basename(path), missing)
        path = dirname(path)
      }
    }
  }
  return join(path, missing)
}

/** @param {string} path */
const folded = (path) => `${path}/`.replace(/[/\\]+/g, '/').toLowerCase()
