// For the type check only: the routes' responses, and the parts of React and the Harness in use.

export interface Named { id: string; name: string }
export interface Scope { folder: string; project: string }
export type Fields = Record<string, string>

export interface Status {
  state: string
  fault: string | null
  library: string
  /** Its id is null while the library has nothing of it. */
  project: { id: string | null; name: string } | null
  projects: Named[]
  mode: string
  memories: number
  messages: number
  pending: number
  model: { state: string; installable: boolean }
  sync: string | null
}
export interface Change { field: string; pieces: ['same' | 'del' | 'ins', string][] }
export interface ReviewItem {
  id: string
  revision: string
  beside: string
  consequences: string[]
  action: string
  title: string
  text: string
  kind: string
  personal: boolean
  marks: string[]
  host: string
  date: string
  until: string | null
  skill: string | null
  words: string[]
  changes: Change[]
  replaces: string[]
  rivals: string[]
  similar: string[]
  evidence: string[]
}
export interface Setting { name: string; value: string | boolean; choices: string[]; fixed: boolean }
export interface Source {
  id: string
  path: string
  kind: string
  personal: boolean
  state: string
  records: number
  first: string | null
  last: string | null
}
export interface TencentdbSource {
  id: string
  key: string
  facts: number
  messages: number
  first: string | null
  last: string | null
  here: boolean
  projects: string[]
}
export interface TencentdbFile { path: string; state: string; fault: string | null; sources: TencentdbSource[]; more: boolean }
export interface Stored {
  name: string
  folder: string | null
  linked: string[]
  memories: number
  personal: number
  messages: number
}
export interface Line { id: number; label: string; detail: string; tone: string; answer?: true }
export interface Views {
  activity: { lines: Line[]; hasTools: boolean }
  status: Status
  review: { cases: ReviewItem[]; page: number; last: number }
  project: { switches: Setting[]; links: Named[]; sources: Source[]; stored: Stored | null }
  legacy: { files: TencentdbFile[] }
  terms: Fields
}
export interface ActionResult { note: string; undo: Fields[]; remnants: string[] }
export interface Notice { text: string; tone?: 'busy' | 'bad'; undo?: Fields }

/** The props of each tab. `act` resolves to whether the change was made. */
export interface Tab {
  scope: Scope
  /** A counter whose increment makes the views refetch. */
  changes: number
  act(name: string, fields: Fields, successText: string): Promise<boolean>
}

export interface React {
  Fragment: string
  createElement<P>(type: (props: P) => unknown, props: P & { key?: string }): unknown
  createElement(type: string, props?: object | null, ...children: unknown[]): unknown
  useState<T>(initial: T): [T, (next: T | ((now: T) => T)) => void]
  useRef<T>(initial: T): { current: T }
  useEffect(run: () => void | (() => void), dependencies: unknown[]): void
  useSyncExternalStore<T>(subscribe: (changed: () => void) => () => void, read: () => T): T
}
export interface Sessions {
  byId: Record<string, { cwd?: string; retainedBy?: { mainView?: number } }>
}
export interface SlotProps { useSessions?<T>(select: (sessions: Sessions) => T): T }
export interface DockProps {
  sessionId: string
  session: { running: boolean; blank: boolean; awaitingFirstTurn?: boolean }
  input: unknown
}
export interface Locale {
  getSnapshot(): { active: string }
  subscribe(changed: () => void): () => void
}
export interface Context {
  inject(services: string[], apply: (scope: Context) => void): void
  effect(start: () => () => void): void
  locale: Locale
  slots: {
    inject(name: string, register: () => () => void): void
    register<P>(entry: object, component: (props: P) => unknown): () => void
  }
}

declare global {
  interface Window {
    __ModuleLoader__: {
      load(module: {
        id: string
        factory(require: (name: 'react') => React): { apply(ctx: Context): void }
      }): void
    }
  }
}
