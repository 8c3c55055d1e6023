// Picks one plugin row (an entry of a Harness profile) to run, if both the package and the
// installer have added one.
/** @import { Context } from './types.js' */
import { readFileSync } from 'node:fs'
import { join } from 'node:path'

const INSTALLER_ROW = 'afterword'
const PACKAGE = 'dsh-afterword'
// Each row loads its own copy of this module, so the copies share state on the global object.
const RUNNING = Symbol.for('afterword.running')

/**
 * Runs `start` while this row is the active one. The installer's row wins, as it has the engine's
 * path. Disabling either stops both, so that no toggle shows Off while memory runs.
 * @param {Context} ctx
 * @param {(scope: Context) => Promise<void>} start
 */
export async function runIfActive(ctx, start) {
  const own = ctx.fiber?.entry?.options.id
  if (own !== INSTALLER_ROW && own !== PACKAGE) return start(ctx)
  const otherId = own === PACKAGE ? INSTALLER_ROW : PACKAGE
  const shared = /** @type {{ [RUNNING]?: Set<string> }} */ (globalThis)
  const running = (shared[RUNNING] ??= new Set())
  /** @type {ReturnType<Context['plugin']> | undefined} */
  let fiber

  const reconcile = async () => {
    const other = [...(ctx.get('loader')?.entries() ?? [])].find((row) => row.options.id === otherId)
    const isOff = other?.disabled || other?.options.config?.enabled === false || isCardOff(ctx)
    // A row that is added to a running Harness finds the other one already running.
    const isOtherActive = running.has(otherId) || (other && own === PACKAGE && !fiber)
    if (isOff || isOtherActive) {
      const stopped = fiber
      fiber = undefined
      await stopped?.dispose()
    } else if (!fiber) {
      await (fiber = ctx.plugin({
        inject: ['systemPrompt', 'tools'],
        apply(scope) {
          running.add(own)
          scope.effect(() => () => void running.delete(own))
          return start(scope)
        },
      }))
    }
  }
  // An unhandled rejection would end the Harness.
  ctx.on('plugin-manager/changed', () => void reconcile().catch(() => {}))
  await reconcile()
}

/**
 * Whether the package is turned off on its card in the Harness's UI, which leaves it among the
 * profile's dependencies but not among its bundles.
 * @param {Context} ctx
 */
function isCardOff(ctx) {
  const folder = ctx.get('profileContext')?.dir
  if (!folder) return false
  try {
    const { dependencies, dsh } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'))
    return PACKAGE in dependencies && !dsh.profile.bundles.includes(PACKAGE)
  } catch {
    return false
  }
}
