// Afterword's plugin for DeepSeek Harness. It contains no policy: one Python child decides everything.
/** @import { Config, Context, Log } from './types.js' */
import { Activity } from './activity.js'
import { Engine } from './engine.js'
import { canGuard, guardTools } from './guard.js'
import { isInteractive, isScripted, PLUGIN } from './harness.js'
import { Hub } from './hub.js'
import { launchFor } from './launch.js'
import { askBeforeCommands } from './question.js'
import { register } from './register.js'
import { isRecord } from './replies.js'
import { addRoutes } from './routes.js'
import { runIfActive } from './rows.js'
import { forwardTurns } from './turns.js'
import { WorkerPool } from './workers.js'

const NOT_STARTED = 'the plugin could not start'

export const name = PLUGIN
export const inject = ['systemPrompt', 'tools']

/**
 * The Harness awaits this before its first request. A throw here would stop 0.1 from starting.
 * @param {Context} ctx
 * @param {Config | null} [config]
 */
export async function apply(ctx, config) {
  if (config?.enabled === false) return
  /** @type {Log} */
  const log = (category) => {
    try {
      ctx.logger.warn(`${PLUGIN}: ${category}`)
    } catch {
      // The child's events can arrive after the plugin was unloaded.
    }
  }
  await runIfActive(ctx, (scope) => start(scope, config ?? {}, log)).catch(() => log(NOT_STARTED))
}

/**
 * @param {Context} ctx
 * @param {Config} config
 * @param {Log} log
 */
async function start(ctx, config, log) {
  try {
    const settings = isRecord(config.settings) ? config.settings : {}
    const host = {
      interactive: isInteractive(ctx),
      ...(isScripted(ctx) ? { scripted: true } : {}),
      ...(canGuard(ctx) ? {} : { unguarded: true }),
    }
    const launch = launchFor(config)
    const engine = new Engine(launch, host, settings, log)
    ctx.effect(() => () => engine.close())
    guardTools(ctx, engine, log)
    askBeforeCommands(ctx, engine, log)
    const live = { activity: new Activity(), hasTools: true }
    addRoutes(ctx, () => new WorkerPool(launch, { ...host, settings }, log), live, log)
    const manifest = await engine.start()
    live.hasTools = manifest.tools.length > 0
    register(ctx, engine, manifest, live.activity, log)
    forwardTurns(ctx, engine, new Hub(ctx, engine, log), live.activity, log)
  } catch {
    log(NOT_STARTED)
  }
}
