// The guard: sends each tool call that mentions Afterword to the engine, and enforces its decision.
/** @import { Context, Execution, Log, WatchList } from './types.js' */
/** @import { Engine } from './engine.js' */
import { readlinkSync, realpathSync } from 'node:fs'
import { homedir } from 'node:os'
import { basename, dirname, isAbsolute, join, resolve, sep } from 'node:path'
import { describeSession } from './harness.js'
import { readDenial } from './replies.js'

const MAX_RESOLVE_STEPS = 256
const UNCHECKED = 'Afterword blocked a call that mentions it or its files, because'
const CHANGED =
  `${UNCHECKED} another plugin changed the call or kept it from being checked. ` +
  'Use the memory tools, or ask the person to run it.'

/** @param {Context} ctx */
export const canGuard = (ctx) => typeof ctx.tools.guard === 'function'

/**
 * Installs the guard. `tools.guard` decides last but is synchronous, so the engine is asked
 * earlier, in `tools/pre-execute`.
 * @param {Context} ctx
 * @param {Engine} engine
 * @param {Log} log
 */
export function guardTools(ctx, engine, log) {
  if (!canGuard(ctx)) return
  /** @type {WeakMap<Execution, { checked: string, denial: string | null }>} */
  const results = new WeakMap()

  /**
   * Serializes a call that the engine must check. Returns undefined for any other call.
   * @param {Execution} exec
   * @param {unknown} args
   */
  function serializeIfWatched({ name, agent }, args) {
    const { guard, tools } = engine.manifest
    if (!guard || tools.some((tool) => tool.name === name)) return undefined
    try {
      const cwd = agent ? describeSession(ctx, agent.session).cwd : process.cwd()
      if (!mentionsAfterword(guard, name, args, cwd)) return undefined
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
    const call = serializeIfWatched(exec, args)
    if (call === undefined) return undefined
    const result = results.get(exec)
    return result?.checked === call ? (result.denial ?? undefined) : CHANGED
  }

  ctx.on(
    'tools/pre-execute',
    async (exec, next) => {
      const decision = await next()
      const checked = decision.kind === 'deny' ? undefined : serializeIfWatched(exec, exec.arguments)
      if (checked === undefined) return decision
      const timeoutMs = engine.manifest.stepTimeoutMs
      const outcome = await engine.call('guard', JSON.parse(checked), readDenial, timeoutMs, exec.signal)
      const denial = outcome.ok
        ? outcome.value
        : `${UNCHECKED} it could not be checked (${outcome.reason.replace(/\.$/, '')}). ` +
          'Try again, or ask the person to run `afterword doctor`.'
      results.set(exec, { checked, denial })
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
 * Whether a call's arguments contain a watched word or path, or it searches a folder above one.
 * @param {WatchList} watch
 * @param {string} name
 * @param {unknown} args
 * @param {string} cwd
 */
function mentionsAfterword(watch, name, args, cwd) {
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
      const unquoted = [...watch.quoting].reduce((text, quote) => text.replaceAll(quote, ''), value)
      if (watch.markers.some((marker) => unquoted.toLowerCase().includes(marker))) return true
    }
  }
  const searches = watch.searchTools.includes(name)
  if (searches && paths.length === 0) paths.push('.')
  const watched = watch.places.map(normalize)
  return paths
    .flatMap((path) => pathVariants(path, cwd))
    .some(
      (path) =>
        watch.pathMarkers.some((marker) => path.includes(marker)) ||
        watched.some((root) => path.startsWith(root) || (searches && root.startsWith(path))),
    )
}

/**
 * The normalized paths that `original` may refer to: with and without `~` and symlinks resolved.
 * @param {string} original
 * @param {string} cwd
 */
function pathVariants(original, cwd) {
  const expanded = original.replace(/^~(?=$|[/\\])/, homedir)
  return [...new Set([original, expanded])].flatMap((path) => {
    // Not `join`, which would apply a `..` before resolving the symlink in front of it.
    const absolute = isAbsolute(path) ? path : cwd + sep + path
    return [resolve(absolute), resolveSymlinks(resolve(absolute)), resolveSymlinks(absolute)].map(normalize)
  })
}

/**
 * Resolves symlinks, even if the end of the path does not exist yet.
 * @param {string} path
 */
function resolveSymlinks(path) {
  let missing = ''
  for (let step = 0; step < MAX_RESOLVE_STEPS && dirname(path) !== path; step++) {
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
const normalize = (path) => `${path}/`.replace(/[/\\]+/g, '/').toLowerCase()
