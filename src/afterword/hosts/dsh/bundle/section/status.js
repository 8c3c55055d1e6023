// The status of the library, the project and the model.
/** @import { Status } from './types.js' */
import { formatCounts, tag } from './components.js'
import { h } from './host.js'
import { t, term } from './i18n.js'

/** @param {Status} status */
export function statusList(status) {
  const { state, fault, project, mode, sync } = status
  const condition = fault ? term(state) : state === 'ok' ? t('Ready') : t('Nothing stored yet')
  return h('dl', { className: 'aw-facts' },
    fact(t('Library'), tag(condition, fault ? 'warn' : undefined), ' ', h('code', null, status.library)),
    fault && fact(t('Cause'), h('span', { className: 'aw-bad', role: 'alert' }, fault)),
    project && !fault && fact(t('Contains'), formatCounts(status), ' ', mode !== 'on' && tag(term(mode), 'warn')),
    fact(t('Recall'), recall(status.model)),
    sync && fact(t('Sync'), sync))
}

/** @param {Status['model']} model */
function recall({ state, installable }) {
  if (state === 'ok') return t('By keyword and by meaning')
  return installable
    ? t('By keyword only. “afterword model install” adds meaning.')
    : t('By keyword only. “afterword status” says why.')
}

/**
 * @param {string} name
 * @param {unknown[]} value
 */
const fact = (name, ...value) => h('div', null, h('dt', null, name), h('dd', null, ...value))
