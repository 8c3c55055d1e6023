// A profile can have both the package's row and the installer's. Memory runs from one of them.
/** @import { Context } from './types.js' */
import { readFileSync } from 'node:fs'
import { join } from 'node:path'

const INSTALLER_ROW = 'afterword'
const PACKAGE = 'dsh-afterword'
// Each row loads its own copy of this module, so the copies meet on the global object.
const RUNNING = Symbol.for('afterword.running')

/**
 * Runs `start` while this row is the one to run: the installer's if there are both, as it knows
 * its engine's path. Turning either off stops both, so that no switch shows Off while memory runs.
 * @param {Context} ctx
 * @param {(scope: Context) => Promise<void>} start
 */
export async function runInCharge(ctx, start) {
  const own = ctx.fiber?.entry?.options.id
  if (own !== INSTALLER_ROW && own !== PACKAGE) return start(ctx)
  const otherId = own === PACKAGE ? INSTALLER_ROW : PACKAGE
  const shared = /** @type {{ [RUNNING]?: Set<string> }} */ (globalThis)
  const running = (shared[RUNNING] ??= new Set())
  /** @type {ReturnType<Context['plugin']> | undefined} */
  let fiber

  const follow = async () => {
    const other = [...(ctx.get('loader')?.entries() ?? [])].find((row) => row.options.id === otherId)
    const isOff = other?.disabled || other?.options.config?.enabled === false || isCardOff(ctx)
    // A row that is added to a running Harness finds the other one at work already.
    const isOthersTurn = running.has(otherId) || (other && own === PACKAGE && !fiber)
    if (isOff || isOthersTurn) {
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
  ctx.on('plugin-manager/changed', () => void follow().catch(() => {}))
  await follow()
}

/**
 * The package's card leaves it among the profile's dependencies, but not among its bundles.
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
