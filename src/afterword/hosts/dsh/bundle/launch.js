// Builds the engine's command line, working directory and environment.
/** @import { Config, Launch } from './types.js' */
import { existsSync, readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { parse } from 'node:path'

/**
 * @param {Config} config
 * @returns {Launch} with an empty command, which fails to start, if the row's is not a list
 */
export function launchFor({ executable = 'afterword', command = [executable, 'engine', 'dsh'], home }) {
  const env = allowedVariables()
  if (typeof home === 'string' && home) env.AFTERWORD_HOME = home
  // Not the project's folder: its files could shadow a program, and Windows would lock it.
  const cwd = existsSync(homedir()) ? homedir() : parse(process.cwd()).root
  return { command: Array.isArray(command) ? command.map(String) : [], cwd, env }
}

/** The allowlisted environment. The list is a data file because `afterword doctor` uses it too. */
function allowedVariables() {
  /** @type {{ names: string[], prefixes: string[], integrations: string[] }} */
  const allowed = JSON.parse(readFileSync(new URL('./environment.json', import.meta.url), 'utf8'))
  const names = [...allowed.names, ...allowed.integrations]
  /** @type {Record<string, string>} */
  const env = {}
  for (const [name, value] of Object.entries(process.env)) {
    const key = process.platform === 'win32' ? name.toUpperCase() : name
    const isAllowed = names.includes(key) || allowed.prefixes.some((p) => key.startsWith(p))
    if (isAllowed && value !== undefined) env[key] = value
  }
  return env
}
