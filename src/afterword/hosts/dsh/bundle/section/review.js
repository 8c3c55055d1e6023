// The Unreviewed tab: the review queue.
/** @import { Change, ReviewItem, Tab } from './types.js' */
import { button, empty, hint, loadingOrError, rowButton, tag } from './components.js'
import { h, react } from './host.js'
import { t, term } from './i18n.js'
import { useView } from './requests.js'

/** @typedef {Parameters<typeof t>[0]} Text */

const FREE_TEXT = ['text', 'title', 'tags', 'triggers', 'anchors', 'task']

/** @param {Tab} props */
export function Review({ scope, changes, act }) {
  const [requestedPage, setRequestedPage] = react.useState(1)
  const { value, error } = useView('review', { ...scope, page: String(requestedPage) }, changes)
  if (!value) return loadingOrError(error)
  const { cases, page, last } = value
  if (cases.length === 0) {
    const advice = t('A memory that needs your yes appears here. To see those that agents already use, run “afterword ui”.')
    return empty(t('Nothing needs your decision'), advice)
  }
  /** @param {number} number */
  function goToPage(number) {
    setRequestedPage(number)
    document.querySelector('.afterword')?.scrollIntoView()
  }
  return h(react.Fragment, null,
    hint(t('No agent recalls these until you keep them. To correct one, run “afterword ui”.')),
    cases.map((each) => card(each, act)),
    last > 1 && h('nav', { className: 'aw-pages' },
      page > 1 && button(t('Previous'), () => goToPage(page - 1)),
      hint(t('Page {page} of {last}', { page, last })),
      page < last && button(t('Next'), () => goToPage(page + 1))))
}

/**
 * @param {ReviewItem} item
 * @param {Tab['act']} act
 */
function card(item, act) {
  const { id, revision, beside, title, text, changes, words, until, skill } = item
  const described = { 'aria-describedby': `afterword-${id}` }
  const [yes, accepted, no, declined] = verdictTexts(item)
  const textChange = changes.find((change) => change.field === 'text')
  return h('article', { key: id, 'aria-label': heading(item) },
    h('div', { className: 'aw-line' },
      h('h3', null, heading(item)),
      tag(term(item.kind)),
      item.personal && tag(t('For all projects'), 'warn'),
      item.marks.map((mark) => tag(term(mark), 'warn')),
      until && tag(t('until {day}', { day: until }))),
    title && h('p', { className: 'aw-stored' }, h('b', null, title)),
    h('p', { className: 'aw-stored', id: `afterword-${id}` }, textChange ? renderDiff(textChange) : text),
    changes.filter((change) => change !== textChange).map((change) =>
      h('p', { key: change.field, className: 'aw-hint aw-stored' }, `${term(change.field)}: `, renderDiff(change))),
    words.length > 0 && hint(t('Also found by: {words}', { words: words.join(', ') })),
    skill && hint(t('Keeping it writes the skill file {name}.', { name: `${skill}/SKILL.md` })),
    quotes(t('Replaces'), item.replaces),
    item.consequences.map((each) => h('p', { key: each, className: 'aw-hint' }, term(each))),
    quotes(t('May conflict with'), item.rivals),
    quotes(t('Similar'), item.similar),
    quotes(t('Evidence'), item.evidence),
    h('footer', null,
      hint(`${item.host} · ${item.date}`),
      rowButton(t(no), () => act('reject', { id, revision }, t(declined)), described),
      rowButton(t(yes), () => act('approve', { id, revision, beside }, t(accepted)), {
        ...described,
        className: 'aw-primary',
      })))
}

/**
 * The labels that accept and decline, each with its confirmation. They name what happens to the memory.
 * @param {ReviewItem} item
 * @returns {[Text, Text, Text, Text]}
 */
function verdictTexts({ action }) {
  if (action === 'update') return ['Correct', 'Corrected', 'Leave as it is', 'Left as it is']
  if (action === 'forget') return ['Remove', 'Removed', 'Keep', 'Kept']
  if (action === 'restore') return ['Restore', 'Restored', 'Leave as it is', 'Left as it is']
  return ['Keep', 'Kept', 'Remove', 'Removed']
}

/** @param {ReviewItem} item */
function heading({ action, skill }) {
  if (action === 'update') return t('Correct a memory')
  if (action === 'forget') return t('Remove a memory')
  if (action === 'restore') return t('Restore a memory')
  return skill ? t('New skill') : t('New memory')
}

/** @param {Change} change */
function renderDiff({ field, pieces }) {
  return pieces.map(([kind, text], key) =>
    h(kind === 'same' ? 'span' : kind, { key }, FREE_TEXT.includes(field) ? text : term(text)))
}

/**
 * @param {string} label
 * @param {string[]} texts
 */
function quotes(label, texts) {
  return texts.length > 0 && h('blockquote', null,
    hint(label),
    texts.map((text, key) => h('p', { key, className: 'aw-stored' }, text)))
}
