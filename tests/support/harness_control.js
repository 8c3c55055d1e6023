// A second plugin, through which a test does what the SDK cannot. It listens on loopback.
import { writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'

export const name = 'test-control'
export const inject = ['agents']

export async function apply(ctx, { portFile }) {
  const logs = []
  const undo = []
  ctx.logger.exporter({ levels: { default: 3 }, export: ({ args }) => logs.push(args.join(' ')) })

  function setVariables(variables) {
    for (const [key, value] of Object.entries(variables)) {
      if (value === null) delete process.env[key]
      else process.env[key] = value
    }
  }

  const actions = {
    async mount({ module, config, variables, interactive }) {
      const before = Object.keys(variables).map((key) => [key, process.env[key] ?? null])
      undo.push(() => setVariables(Object.fromEntries(before)))
      setVariables(variables)
      // The shim tells a UI from the SDK by the profile's rows, so one passes for the web app.
      const { options } = [...ctx.get('loader').entries()].find(
        (row) => row.options.id === 'sdk-jsonrpc-server',
      )
      const realName = options.name
      if (interactive) options.name = '@deepseek-ai/dsh-web-app'
      try {
        const fiber = ctx.plugin(await import(module), config)
        undo.push(() => fiber.dispose())
        await fiber
      } finally {
        options.name = realName
      }
    },

    async reset() {
      for (const step of undo.splice(0).reverse()) await step()
      logs.length = 0
    },

    async command({ session, line }) {
      const signal = AbortSignal.timeout(60_000)
      const run = await ctx.get('commands').execute(ctx.agents.get(session), line, [], signal)
      return run?.result
    },

    intercept({ action, outermost, afterOthers }) {
      const stop = ctx.on(
        'agent/pre-step',
        async ({ agent }, next) => {
          stop()
          const decision = afterOthers ? await next() : undefined
          if (action === 'reject') return { kind: 'reject' }
          agent.cancel({ kind: 'user' })
          return decision ?? next()
        },
        { prepend: outermost },
      )
      undo.push(stop)
    },

    approvals({ verdict }) {
      const answer = ({ reason }) => {
        logs.push(reason)
        return verdict
      }
      undo.push(ctx.on('approval/request', answer, { prepend: true }))
    },

    cancel: ({ session }) => void ctx.agents.get(session).cancel({ kind: 'user' }),

    steer: ({ session, message }) => void ctx.agents.get(session).steer(message),

    manage: ({ method, args }) => ctx.get('pluginManager')[method](...args),

    logs: () => logs,
  }

  const server = createServer(async (request, response) => {
    try {
      const result = await actions[request.url.slice(1)](await json(request))
      response.end(JSON.stringify({ result: result ?? null }))
    } catch (error) {
      response.end(JSON.stringify({ error: String(error?.stack ?? error) }))
    }
  })
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve).unref())
  ctx.effect(() => () => void server.close())
  writeFileSync(portFile, String(server.address().port))
}
