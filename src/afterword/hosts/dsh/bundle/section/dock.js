// The lines above the message box: what was recalled, saved or refused since the person's last message.
/** @import { DockProps, Line } from './types.js' */
import { button } from './components.js'
import { h, react } from './host.js'
import { t, translate, useChinese } from './i18n.js'
import { fetchActivity } from './requests.js'

const POLL_MS = 700
/** Longer than a slash command can take. Nothing is asked while a conversation is idle. */
const POLL_AFTER_CHANGE_MS = 20_000

/** @param {DockProps} props */
export function Dock({ sessionId, session, input }) {
  useChinese()
  const lines = useLines(sessionId, session.running, input)
  const [dismissed, setDismissed] = react.useState(/** @type {number[]} */ ([]))
  // Once there is a turn, the chat shows a command's answer itself.
  const isBlank = session.blank || session.awaitingFirstTurn
  const shown = lines.filter(({ id, answer }) => !dismissed.includes(id) && (isBlank || !answer))
  if (shown.length === 0) return null
  return h('div', { className: 'afterword-dock' },
    h('div', { role: 'status', 'aria-label': t('Memory') },
      shown.map((line) => h('p', { key: line.id, 'data-tone': line.tone }, textOf(line)))),
    button('×', () => setDismissed([...dismissed, ...shown.map(({ id }) => id)]), { 'aria-label': t('Dismiss') }))
}

/** @param {Line} line */
function textOf({ label, detail, answer }) {
  return answer ? detail : t('Memory: {text}', { text: `${translate(label)} ${detail}`.trim() })
}

/**
 * Polls, since an open request would use up one of the few connections that a browser allows.
 * @param {string} sessionId
 * @param {boolean} isRunning
 * @param {unknown} input changes as the person types, which may end in a slash command
 */
function useLines(sessionId, isRunning, input) {
  const [state, setState] = react.useState({ sessionId, lines: /** @type {Line[]} */ ([]) })
  const pollUntil = react.useRef(0)
  react.useEffect(() => {
    pollUntil.current = isRunning ? Infinity : Date.now() + POLL_AFTER_CHANGE_MS
  }, [sessionId, isRunning, input])
  react.useEffect(() => {
    let isCurrent = true
    let isWaiting = false
    async function poll() {
      if (isWaiting || Date.now() > pollUntil.current) return
      isWaiting = true
      const lines = (await fetchActivity(sessionId))?.lines
      isWaiting = false
      if (!isCurrent || !lines) return
      setState((now) => (now.sessionId === sessionId && idsOf(now.lines) === idsOf(lines) ? now : { sessionId, lines }))
    }
    void poll()
    const timer = setInterval(poll, POLL_MS)
    return () => {
      isCurrent = false
      clearInterval(timer)
    }
  }, [sessionId])
  return state.sessionId === sessionId ? state.lines : []
}

/** @param {Line[]} lines */
const idsOf = (lines) => lines.map(({ id }) => id).join()
