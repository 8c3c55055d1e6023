// Registers Afterword's section in the Harness's Settings, and its lines above the message box.
/** @import { Context, React } from './types.js' */
import { Dock } from './dock.js'
import { setHost } from './host.js'
import { t } from './i18n.js'
import { Section } from './section.js'

const SLOT = 'settings.section'
const DOCK_SLOT = 'conversation.input.dock'
/** After the Harness's own sections. */
const ORDER = 60

let added = false

/**
 * @param {Context} ctx
 * @param {React} react
 */
export function add(ctx, react) {
  // A profile can have both the package and the installed copy.
  if (added) return
  setHost(react, ctx.locale)
  ctx.effect(() => {
    const href = new URL('./section.css', import.meta.url).href
    const style = Object.assign(document.createElement('link'), { rel: 'stylesheet', href })
    document.head.append(style)
    added = true
    return () => {
      style.remove()
      added = false
    }
  })
  const entry = { name: SLOT, id: 'afterword', order: ORDER, label: () => t('Memory') }
  ctx.slots.inject(SLOT, () => ctx.slots.register(entry, Section))
  ctx.slots.inject(DOCK_SLOT, () => ctx.slots.register({ name: DOCK_SLOT, id: 'afterword', order: ORDER }, Dock))
}
