// The sources of TencentDB databases. A separate view, because counting their rows can be slow.
/** @import { Tab, TencentdbFile } from './types.js' */
import { dateRange, group, hint, loadingOrError, row, rowButton, tag } from './components.js'
import { h, react } from './host.js'
import { counted, t, term } from './i18n.js'
import { useView } from './requests.js'

/** @param {Tab} props */
export function TencentdbSources({ scope, changes, act }) {
  const { value, error } = useView('legacy', scope, changes)
  if (!value) return error ? loadingOrError(error) : null
  return h(react.Fragment, null, ...value.files.map((file) => databaseGroup(file, act)))
}

/**
 * @param {TencentdbFile} file
 * @param {Tab['act']} act
 */
function databaseGroup({ path, state, fault, sources, more }, act) {
  return group(t('Legacy database'),
    h('div', { className: 'aw-line' }, h('code', null, path), fault && tag(term(state), 'warn')),
    hint(fault ?? t('Recall searches only the sources that you bind to this project. The file is only read.')),
    sources.map(({ id, key, facts, messages, first, last, here, projects }) => {
      const counts = `${counted(facts, '{n} fact', '{n} facts')} · ${counted(messages, '{n} message', '{n} messages')}`
      const detail = h('div', { className: 'aw-line' },
        !fault && hint(counts + dateRange(first, last)),
        ...projects.map((name) => tag(name)))
      const control = here
        ? rowButton(t('Unbind'), () => act('unbind-legacy', { id }, t('Unbound')))
        : !fault && rowButton(t('Bind'), () => act('bind-legacy', { id }, t('Bound')))
      return row(id, h('code', null, key), detail, control)
    }),
    more && hint(t('“afterword source list” shows the rest.')))
}
