// Loads the shim beside a stand-in for Brain Hub, which keeps the provider contract.
import { createHash, randomUUID } from 'node:crypto'
import { renameSync, writeFileSync } from 'node:fs'

export const name = 'test-hub'

/**
 * `hub` has `takes` (how many items), `deadlineMs`, `early` (names no session), `rewrite` (a query
 * in place of the person's), `refuses`, and `report`: a file for what it saw in the last step. With
 * `page`, a file, it also stands in for the web page, and keeps writing the person's lines there.
 */
export async function apply(ctx, { shim, hub, ...config }) {
  const providers = new Set()

  async function ask(provider, input, signal) {
    const deadline = AbortSignal.timeout(hub.deadlineMs)
    const late = new Promise((resolve) => deadline.addEventListener('abort', () => resolve()))
    const batch = await Promise.race([provider.prepare({ ...input, signal }), late])
    if (!batch) return []
    const taken = batch.items.slice(0, hub.takes)
    await (taken.length ? batch.accept(taken.map((item) => item.handle)) : batch.cancel())
    const reusable = await batch.accept([]).then(() => true, () => false)
    const status = hub.status && (await provider.status())
    writeFileSync(hub.report, JSON.stringify({ provider, items: batch.items, reusable, status }))
    return taken
  }

  async function beforeStep({ agent, turn, step, signal }, next) {
    const decision = await next()
    const { id, cwd, version } = agent.session.header
    const said = decision.messages?.filter((message) => message.source.kind === 'user') ?? []
    if (step !== 1 || said.length === 0) return decision
    const input = {
      projectKey: createHash('sha256').update(cwd).digest('hex'),
      query: hub.rewrite ?? said.map((message) => message.content[0].text).join('\n'),
      ...(hub.early ? {} : { sessionId: id, turn }),
    }
    const items = (await Promise.all([...providers].map((x) => ask(x, input, signal)))).flat()
    if (items.length === 0) return decision
    const text = ['From the Hub:', ...items.map((item) => item.text)].join('\n')
    const from = version >= 4 ? { kind: 'plugin:missher-brain' } : { kind: 'plugin', plugin: 'missher-brain' }
    const source = { ...from, form: 'recall' }
    const message = { id: randomUUID(), role: 'user', content: [{ type: 'text', text }], source }
    return { ...decision, messages: [...decision.messages, message] }
  }

  if (hub.page) await ctx.plugin((scope) => watch(scope, hub.page))
  await ctx.plugin(await import(shim), config)
  await ctx.plugin((scope) => {
    scope.on('agent/pre-step', beforeStep, { prepend: true })
    scope.provide('missherBrain', {
      register(provider) {
        if (hub.refuses) throw new Error('unsupported provider')
        providers.add(provider)
        return () => providers.delete(provider)
      },
    })
  })
}

function watch(scope, file) {
  const routes = new Map()
  let session
  scope.provide('connection', { fetch: { register: (route) => routes.set(route.path, route.fetch) } })
  async function poll() {
    const request = new Request(`http://127.0.0.1/?session=${session}`)
    const response = await routes.get('/api/afterword/activity')?.(request)
    if (!response) return
    writeFileSync(`${file}.new`, await response.text())
    renameSync(`${file}.new`, file)
  }
  scope.on('session/event', ({ header }) => {
    session = header.id
    void poll()
  })
  const timer = setInterval(poll, 50)
  scope.effect(() => () => clearInterval(timer))
}
