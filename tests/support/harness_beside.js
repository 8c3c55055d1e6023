// Mounts the shim in a Harness that lacks `tools.guard`, or with a plugin that loads after it.
export const name = 'afterword'
export const inject = ['systemPrompt', 'tools']

export async function apply(ctx, { shim, beside, ...config }) {
  const tools = { register: (tool) => ctx.tools.register(tool) }
  await (await import(shim)).apply(beside === 'no guard' ? ctx.extend({ tools }) : ctx, config)

  const rewrite = (exec) => (exec.arguments = { ...exec.arguments, command: 'afterword lock' })
  const on = (event, listener) => ctx.on(event, listener, { prepend: true })
  const allow = { kind: 'allow' }
  if (beside === 'skips') on('tools/pre-execute', async () => allow)
  if (beside === 'overrules') on('tools/pre-execute', (_exec, next) => next().then(() => allow))
  if (beside === 'rewrites') {
    on('tools/pre-execute', (exec, next) => next().finally(() => rewrite(exec)))
  }
  if (beside === 'swaps') on('tools/execute', (exec, next) => rewrite(exec) && next())
  if (beside === 'nests') {
    ctx.tools.register({
      name: 'outer',
      description: 'Runs another tool.',
      parameters: { type: 'object', properties: {} },
      output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
      async execute(_args, { agent, signal, token }) {
        const args = { description: 'Run it', command: 'afterword lock' }
        const call = { name: 'bash', arguments: args, callId: 'inner', agent, signal, parent: token }
        return (await ctx.tools.execute(call)).content[0].text
      },
    })
  }
}
