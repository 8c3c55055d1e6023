// The Project tab: one project's settings, links, sources, export and deletion.
/** @import { Named, Setting, Source, Status, Stored, Tab } from './types.js' */
import { button, dateRange, field, form, formatCounts, group, hint, loadingOrError, row, rowButton, tag } from './components.js'
import { h, react } from './host.js'
import { counted, t, term } from './i18n.js'
import { routeUrl, useView } from './requests.js'
import { TencentdbSources } from './tencentdb.js'

/** @typedef {Parameters<typeof t>[0]} Text */
/** @type {Record<string, [Text, Text]>} */
const SETTING_TEXTS = {
  mode: ['Memory', 'Read-only recalls, but stores nothing.'],
  capture: ['Conversations', 'How much of them is saved. Raw saves secrets too.'],
  auto_recall: ['Automatic recall', 'Search on each of your messages.'],
  show_recall: ['Show what is recalled', 'A line above the message box. Saves and refusals always show.'],
  strict: ['Strict', 'Agents recall no unreviewed memory until you keep it.'],
  titles_only: ['Titles only', 'Give the model titles without their text.'],
}

/** @param {Tab & { status: Status }} props */
export function Project({ scope, changes, act, status }) {
  const { value, error } = useView('project', scope, changes)
  if (!value) return loadingOrError(error)
  const others = status.projects.filter(({ id }) => id !== status.project?.id)
  return h(react.Fragment, null,
    group(t('Switches'), value.switches.map((each) => settingRow(each, act))),
    links(value.links, others, act),
    sources(value.sources, act),
    h(TencentdbSources, { scope, changes, act }),
    group(t('Data'),
      value.stored
        ? h(Data, { stored: value.stored, scope, act })
        : hint(t('Nothing of this project is stored, so there is nothing to export or delete.'))))
}

/**
 * @param {Setting} setting
 * @param {Tab['act']} act
 */
function settingRow({ name, value, choices, fixed }, act) {
  const texts = SETTING_TEXTS[name]
  if (!texts) return null
  const id = `afterword-${name}`
  /** @param {string | boolean} next */
  const set = (next) => act('configure', { name, value: String(next) }, t('Saved'))
  /** @param {{ target: HTMLSelectElement }} event */
  const onChange = (event) => set(event.target.value)
  const control = choices.length
    ? h('select', { id, value, disabled: fixed, onChange },
        choices.map((choice) => h('option', { key: choice, value: choice }, term(choice))))
    : button('', () => set(!value), { id, role: 'switch', 'aria-checked': value, disabled: fixed })
  const description = fixed ? t('An environment variable sets this.') : t(texts[1])
  return row(name, h('label', { htmlFor: id }, t(texts[0])), hint(description), control)
}

/**
 * @param {Named[]} linked
 * @param {Named[]} others
 * @param {Tab['act']} act
 */
function links(linked, others, act) {
  return group(t('Links'),
    hint(t('Worktrees and clones of one remote share a memory by themselves. Link any other folder or project to share this one.')),
    linked.map(({ id, name }) =>
      row(id, name, null, rowButton(t('Unlink'), () => act('unlink', { id }, t('Unlinked'))))),
    form((value) => act('link', { other: value('other') }, t('Linked')),
      field('other', t('A folder’s full path, or a project’s name'), { list: 'afterword-others' }),
      h('datalist', { id: 'afterword-others' }, others.map(({ id, name }) => h('option', { key: id, value: name }))),
      h('button', null, t('Link'))))
}

/**
 * @param {Source[]} bound
 * @param {Tab['act']} act
 */
function sources(bound, act) {
  return group(t('Sources'),
    hint(t('Folders of Markdown pages that recall searches too. They are only read.')),
    bound.map(({ id, path, kind, personal, state, records, first, last }) => {
      const detail = h('div', { className: 'aw-line' },
        hint(counted(records, '{n} record', '{n} records') + dateRange(first, last)),
        tag(term(kind)),
        personal && tag(t('For all projects')),
        state !== 'ok' && tag(term(state), 'warn'))
      return row(id, h('code', null, path), detail, rowButton(t('Unbind'), () => act('unbind', { id }, t('Unbound'))))
    }),
    form((value) => act('bind', { path: value('path'), personal: value('personal') }, t('Bound')),
      field('path', t('A folder’s full path')),
      h('label', { className: 'aw-line' },
        h('input', { type: 'checkbox', name: 'personal', value: 'true' }),
        t('For all projects')),
      h('button', null, t('Bind'))))
}

/** @param {{ stored: Stored } & Pick<Tab, 'scope' | 'act'>} props */
function Data({ stored, scope, act }) {
  const [confirming, setConfirming] = react.useState(false)
  return h(react.Fragment, null,
    row('export', t('Export'),
      hint(t('All that Delete erases, as JSON Lines: forgotten records too, and the personal memories that came from it. The file is not encrypted.')),
      h('a', { className: 'aw-button', href: routeUrl('export', scope), download: '' }, t('Export'))),
    row('delete', t('Delete'), hint(t('Erases its memories and history, and the personal memories that came from it.')),
      button(confirming ? t('Cancel') : t('Delete…'), () => setConfirming(!confirming), {
        className: confirming ? undefined : 'aw-bad',
        'aria-expanded': confirming,
      })),
    confirming && h('div', { className: 'aw-danger' },
      h('p', null, t('Delete {name}? This cannot be undone.', { name: stored.name })),
      stored.folder && h('p', null, h('code', null, stored.folder)),
      hint(formatCounts(stored)),
      stored.linked.length > 0 && hint(t('Includes the linked projects: {names}', { names: stored.linked.join(', ') })),
      stored.personal > 0 && hint(t('Personal memories that go with it: {n}', { n: String(stored.personal) })),
      form((value) => act('delete', { name: value('name') }, t('Deleted')),
        field('name', t('Type the project’s name to confirm'), { autoFocus: true }),
        h('button', { className: 'aw-bad' }, t('Erase for good')))))
}
