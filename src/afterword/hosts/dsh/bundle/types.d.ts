// For the type check only: the engine's protocol, and the part of the Harness that the shim uses.

export interface Notice { summary: string; text: string }
export interface Question { reason: string; token: string }
/** For the person. An `answer` is that of a slash command. */
export interface Line { label: string; detail: string; tone: 'plain' | 'warning'; answer?: true }
export interface Answer { text: string; failed: boolean; ask?: Question; lines?: Line[] }
export interface SideRequest {
  system: string
  prompt: string
  maxTokens: number
  timeoutMs: number
  provider: string | undefined
  model: string | undefined
  prefer: string | undefined
}
export interface Chunk { type: string; text?: string; usage?: object; reason?: { failure?: { message?: string } } }
export interface Tool { name: string; description: string; parameters: object; writes: boolean }
export interface Command { name: string; description: string; hint: string }
export interface WatchList {
  textKeys: string[]
  markers: string[]
  quoting: string
  pathKeys: string[]
  places: string[]
  pathMarkers: string[]
  searchTools: string[]
}
export interface CallFields { arguments: string[]; outputOf: string[] }
export interface Manifest {
  guard?: WatchList
  calls?: CallFields
  asksBefore: string[]
  rules: string
  tools: Tool[]
  commands: Command[]
  events: boolean
  distill: boolean
  stepTimeoutMs: number
  toolTimeoutMs: number
}

/** `reason` is one line for the model. `uncertain`: the engine may have done the work. */
export interface Failure { ok: false; reason: string; uncertain: boolean }
export type Outcome<T> = { ok: true; id: number; value: T } | Failure

/** A validator. Returns undefined for a value of the wrong shape or size. */
export type Reader<T> = (value: unknown) => T | undefined
export type Log = (category: string) => void

export interface Launch { command: string[]; cwd: string; env: Record<string, string> }
export interface Config {
  executable?: unknown
  command?: unknown
  home?: unknown
  enabled?: unknown
  settings?: unknown
}
export interface Row { disabled: boolean; options: { id: string; name: string; config?: Config } }

export interface Item {
  handle: string
  kind: string
  text: string
  reference: string
  recordedAt: string
  score: number
  pinned: boolean
}
export interface Offer { request: number; handles: string[] }
export interface Batch {
  items: (Item & { providerId: string })[]
  accept(handles: readonly string[]): Promise<void>
  cancel(): Promise<void>
}
export interface HubStatus { state: 'ready' | 'disabled' | 'unavailable'; count: number }
export interface Provider {
  protocolVersion: 1
  id: string
  byteBudget: number
  prepare(input: { sessionId?: string; query: string }): Promise<Batch>
  status(): Promise<HubStatus>
}

export interface Message {
  id: string
  role: string
  content: { type: string; text?: string }[]
  source: { kind: string; goalId?: string; revision?: number; round?: number; [key: string]: unknown }
}
export interface Session {
  header: { id: string; version: number; cwd?: string; origin?: string; parentSession?: string }
  eventAt?(seq: number): SessionEvent | undefined
}
export interface SessionEvent {
  type: string
  data: { id?: string; turn?: number; error?: unknown; message?: Message; cwd?: string }
}
export interface Agent {
  session: Session
  options: { provider?: string; model?: string }
  steer(message: Message): void
}
export interface Call { agent?: Agent; signal?: AbortSignal; callId?: string }
export interface Execution extends Call { name: string; arguments: unknown }
export interface ToolResult { content: Message['content']; isError?: boolean }
export interface ToolDecision { kind: string; reason?: string }
export interface TurnPayload { agent: Agent; turn: number; signal: AbortSignal }
export interface StepPayload extends TurnPayload { step: number; messages: Message[] }
export type Decision = { kind: 'enter'; messages: Message[] } | { kind: 'reject' }

interface Events {
  'agent/pre-step'(payload: StepPayload, next: () => Promise<Decision>): Promise<Decision>
  'agent/turn-stopping'(payload: TurnPayload): Promise<void>
  'tools/pre-execute'(exec: Execution, next: () => Promise<ToolDecision>): Promise<ToolDecision>
  'tools/result'(exec: Execution, result: ToolResult): void
  'plugin-manager/changed'(): void
  'session/event'(session: Session, event: SessionEvent): void
}

interface Services {
  approval: {
    request(request: Call & { toolName: string; reason: string }): Promise<string>
    effectivePolicy?(session: Session): string
  }
  llm: { stream(request: object): AsyncIterable<Chunk>; listModels?(provider: string): Promise<{ id: string }[]> }
  goals: { get(agent: Agent): { id: string; objective: string } | undefined }
  loader: { entries(): Iterable<Row> }
  profileContext: { dir: string }
  workingDirectory: { get(session: Session): string }
}

export interface Route {
  path: string
  methods: string[]
  requestBody: 'buffered'
  fetch(request: Request): Promise<Response>
}

export interface Context {
  connection: { fetch?: { register(route: Route): void } }
  get<K extends keyof Services>(name: K): Services[K] | undefined
  on<K extends keyof Events>(name: K, listener: Events[K], options?: { prepend: boolean }): () => void
  effect(start: () => () => Promise<void> | void): void
  fiber?: { entry?: Row }
  missherBrain: { register(provider: Provider): () => void }
  inject(services: string[], apply: (scope: Context) => void): void
  plugin(plugin: { inject: string[]; apply(scope: Context): Promise<void> }): PromiseLike<unknown> & { dispose(): Promise<void> }
  logger: { warn(line: string): void }
  systemPrompt: { section(section: { name: string; order: number; text: string }): void }
  tools: {
    guard?(check: (exec: Execution) => string | undefined): void
    register(tool: {
      name: string
      description: string
      parameters: object
      output: { schema: object; render(args: unknown, text: string): Message['content'] }
      execute(args: unknown, call: Call): Promise<string>
    }): void
  }
  commands: {
    register(command: {
      name: string
      description: string
      input?: { hint: string }
      recordInput: boolean
      handler(call: { agent: Agent; rawInput: string; signal?: AbortSignal }): Promise<{
        kind: 'success' | 'error'
        text: string
      }>
    }): void
  }
}
