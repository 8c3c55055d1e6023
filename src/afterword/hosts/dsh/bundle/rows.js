// A profile can have both the package's row and the installer's. Memory runs from one of them.
/** @import { Context } from './types.js' */

const INSTALLER_ROW = 'afterword'
const PACKAGE_ROW = 'dsh-afterword'
// Each row loads its own copy of this module, so the copies meet on the global object.
const RUNNING = Symbol.for('afterword.running')

/**
 * Whether this row is the one to run: the installer's if there are both, as it knows its engine's
 * path. `enabled: false` in either stops both.
 * @param {Context} ctx
 */
export function takeCharge(ctx) {
  const own = ctx.fiber?.entry?.options.id
  if (own !== INSTALLER_ROW && own !== PACKAGE_ROW) return true
  const otherId = own === PACKAGE_ROW ? INSTALLER_ROW : PACKAGE_ROW
  const rows = [...(ctx.get('loader')?.entries() ?? [])]
  const other = rows.find((row) => row.options.id === otherId && !row.disabled)
  if (other && (own === PACKAGE_ROW || other.options.config?.enabled === false)) return false

  // A row that is added to a running Harness finds the other one at work already.
  const shared = /** @type {{ [RUNNING]?: Set<string> }} */ (globalThis)
  const running = (shared[RUNNING] ??= new Set())
  if (running.has(otherId)) return false
  running.add(own)
  ctx.effect(() => () => void running.delete(own))
  return true
}
