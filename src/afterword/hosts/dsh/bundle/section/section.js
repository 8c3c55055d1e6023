// The section's root component: the project picker, the status and the tabs.
/** @import { Notice, Sessions, SlotProps, Status, Tab } from './types.js' */
import { button, empty, hint, loadingOrError } from './components.js'
import { h, react } from './host.js'
import { setTerms, t, useChinese } from './i18n.js'
import { Project } from './project.js'
import { send, useView } from './requests.js'
import { Review } from './review.js'
import { statusList } from './status.js'

/** @param {Sessions} sessions */
function openFolder({ byId }) {
  return Object.values(byId).find((session) => session.retainedBy?.mainView)?.cwd ?? ''
}

/** @param {SlotProps} props */
export function Section({ useSessions }) {
  const chinese = useChinese()
  const folder = useSessions?.(openFolder) ?? ''
  const [project, pick] = react.useState('')
  const [changes, setChanges] = react.useState(0)
  const [notice, setNotice] = react.useState(/** @type {Notice | null} */ (null))
  const busy = react.useRef(false)
  const scope = { folder, project }
  // The picker always lists the projects as seen from the open folder, whichever one is picked.
  const home = useView('status', { folder }, changes)
  setTerms(useView('terms', chinese ? {} : null, changes).value)
  const refresh = () => setChanges((count) => count + 1)

  /** @type {Tab['act']} Buttons stay enabled while it runs, since disabling one drops the focus. */
  async function act(name, fields, successText) {
    if (busy.current) return false
    busy.current = true
    setNotice({ text: t('Working…'), tone: 'busy' })
    try {
      const { note, undo, remnants } = await send(name, scope, fields)
      const copies = remnants.length ? [t('The erased text may live on in these copies:'), ...remnants] : []
      setNotice({ text: [successText, note, ...copies].filter(Boolean).join('\n'), undo: undo[0] })
      if (name === 'delete') pick('')
      return true
    } catch (error) {
      setNotice({ text: /** @type {Error} */ (error).message, tone: 'bad' })
      return false
    } finally {
      busy.current = false
      // Also after an error, whose cause may be that the view is outdated.
      refresh()
    }
  }

  /** @param {string} id */
  function choose(id) {
    if (busy.current) return
    pick(id)
    setNotice(null)
  }

  return h('div', { className: 'afterword', 'aria-busy': notice?.tone === 'busy' },
    h('div', { className: 'aw-head' },
      h('div', null, h('h2', null, t('Memory')), hint(t('What Afterword keeps for your agents.'))),
      home.value && picker(home.value, project, choose)),
    home.value
      ? h(Contents, { key: `${folder} ${project}`, home: home.value, scope, changes, act })
      : loadingOrError(home.error),
    (home.error || home.value?.fault) && button(t('Try again'), refresh),
    h('div', { className: 'aw-notices', role: 'status' },
      notice && h('div', { className: 'aw-notice', 'data-tone': notice.tone },
        h('p', null, notice.text),
        notice.undo && button(t('Undo'), () => act('undo', notice.undo ?? {}, t('Undone'))),
        notice.tone !== 'busy' && button(t('Dismiss'), () => setNotice(null)))))
}

/**
 * @param {Status} home
 * @param {string} picked
 * @param {(id: string) => void} choose
 */
function picker({ project, projects }, picked, choose) {
  if (!project && projects.length === 0) return null
  /** @param {{ target: HTMLSelectElement }} event */
  const onChange = (event) => choose(event.target.value)
  const others = projects.filter(({ id }) => id !== project?.id)
  return h('select', { 'aria-label': t('Project'), value: picked, onChange },
    h('option', { value: '' }, project ? t('{name} (this session)', { name: project.name }) : t('Choose a project')),
    others.map(({ id, name }) => {
      const isAmbiguous = projects.some((other) => other.name === name && other.id !== id)
      return h('option', { key: id, value: id }, isAmbiguous ? `${name} · ${id.slice(0, 8)}` : name)
    }))
}

/** @param {Tab & { home: Status }} props */
function Contents({ home, ...tab }) {
  const picked = useView('status', tab.scope.project ? tab.scope : null, tab.changes)
  const status = tab.scope.project ? picked.value : home
  const hasTools = useView('activity', {}, tab.changes).value?.hasTools ?? true
  if (!status) return loadingOrError(picked.error)
  const advice = status.projects.length
    ? t('Choose a project above, or open a session in its folder.')
    : t('Open a session in a folder. It becomes a project with its first memory or message.')
  return h(react.Fragment, null,
    statusList(status),
    !hasTools && !status.fault && status.mode !== 'off' && h('p', { className: 'aw-restart', role: 'alert' },
      t('Restart the Harness to finish turning memory on. Until then the model cannot search or save.')),
    !status.fault && (status.project ? h(Tabs, { status, tab }) : empty(t('No session is open'), advice)))
}

/** @param {{ status: Status, tab: Tab }} props */
function Tabs({ status, tab }) {
  const [shown, show] = react.useState(0)
  const panel = react.useRef(/** @type {HTMLElement | null} */ (null))
  const labels = [status.pending ? t('Unreviewed ({n})', { n: status.pending }) : t('Unreviewed'), t('Project')]

  /** @param {{ key: string, currentTarget: HTMLElement, preventDefault(): void }} event */
  function onKeyDown(event) {
    const next = { ArrowLeft: 1 - shown, ArrowRight: 1 - shown, Home: 0, End: 1 }[event.key]
    if (next === undefined) return
    event.preventDefault()
    show(next)
    event.currentTarget.querySelectorAll('button')[next]?.focus()
  }

  // A pressed button can be removed with its row. Keep the keyboard focus in the panel.
  react.useEffect(() => {
    const section = panel.current?.closest('.afterword')
    const observer = new MutationObserver(() => {
      if (document.activeElement === document.body) panel.current?.focus({ preventScroll: true })
    })
    if (section) observer.observe(section, { childList: true, subtree: true })
    return () => observer.disconnect()
  }, [])

  return h(react.Fragment, null,
    h('div', { role: 'tablist', 'aria-label': t('Memory'), onKeyDown },
      labels.map((label, at) => button(label, () => show(at), {
        key: at,
        id: `afterword-tab-${at}`,
        role: 'tab',
        tabIndex: at === shown ? 0 : -1,
        'aria-selected': at === shown,
        'aria-controls': 'afterword-panel',
      }))),
    h('div',
      { id: 'afterword-panel', role: 'tabpanel', tabIndex: -1, ref: panel, 'aria-labelledby': `afterword-tab-${shown}` },
      shown === 0 ? h(Review, tab) : h(Project, { ...tab, status })))
}
