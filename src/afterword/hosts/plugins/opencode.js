// Afterword's plugin for OpenCode. `afterword install opencode` writes it, and replaces any change.
// It passes each event to the hook's command, and the answer to the model.

import { execFile } from "node:child_process";

/** @type {{ command: string[], checkedTools: string[], seconds: number }} */
const INSTALLED = JSON.parse("{}");

/** @typedef {{ context?: string, message?: string, denial?: string }} Answer */

/**
 * Never rejects, since an error would deny a call or discard a prompt.
 * @param {object} event
 * @returns {Promise<Answer>}
 */
function run(event) {
  const [program = "", ...words] = INSTALLED.command;
  const env = { ...process.env, HOOK_HOST_PID: String(process.pid) };
  return new Promise((resolve) => {
    const options = { env, timeout: INSTALLED.seconds * 1000, windowsHide: true };
    const child = execFile(program, words, options, (error, output) => resolve(error ? "" : output));
    child.stdin?.on("error", () => {}).end(JSON.stringify(event));
  })
    .then((output) => JSON.parse(output))
    .catch(() => ({}));
}

/** @param {{ client: any, directory: string }} host */
export const Afterword = async ({ client, directory }) => {
  // A request for notes is no session of the person's.
  if (process.env.AFTERWORD_OPENCODE_PLUGIN === "off") return {};
  /** The top-level session of each session that this process has seen. @type {Map<string, string>} */
  const owners = new Map();
  /** Why each session is due a start. @type {Map<string, string>} */
  const starts = new Map();
  /** @type {Set<Promise<unknown>>} */
  const stops = new Set();
  let lastStopped = "";

  /** @param {string} id @returns {Promise<string>} */
  async function ownerOf(id) {
    let owner = owners.get(id);
    if (owner === undefined) {
      const parent = (await client.session.get({ path: { id } })).data.parentID;
      owner = parent ? await ownerOf(parent) : id;
      owners.set(id, owner);
      if (!parent && !starts.has(id)) starts.set(id, "startup");
    }
    return owner;
  }

  /** @param {string} name @param {string} id @param {object} fields @returns {Promise<Answer>} */
  async function send(name, id, fields) {
    try {
      const owner = await ownerOf(id);
      const session = { session_id: owner, agent_id: owner === id ? "" : id, cwd: directory };
      const answer = await run({ hook_event_name: name, ...session, ...fields });
      if (answer.message) {
        client.tui.showToast({ body: { message: answer.message, variant: "info" } }).catch(() => {});
      }
      return answer;
    } catch {
      return {};
    }
  }

  /**
   * Return the context for an event, after that for the session's start if one is due.
   * @param {string} name @param {string} id @param {object} fields
   */
  async function contextFor(name, id, fields) {
    await Promise.allSettled([ownerOf(id), ...stops]);
    const source = starts.get(id);
    const answers = [];
    if (source) {
      starts.delete(id);
      // This starts the MCP server, which answers the commands. OpenCode would wait for it next.
      await client.mcp.status().catch(() => {});
      answers.push(await send("SessionStart", id, { source }));
    }
    answers.push(await send(name, id, fields));
    return answers.flatMap((answer) => answer.context ?? []).join("\n\n");
  }

  /** @type {Record<string, (input: any, output: any) => Promise<unknown>>} */
  const handlers = {
    // A command's text is a template, and can hold the output of a shell.
    async "command.execute.before"({ arguments: typed }, { parts }) {
      // One that starts a subagent has no text, and its task cannot have metadata.
      const hasText = parts.some((/** @type {any} */ x) => x.type === "text");
      if (!hasText) parts.push({ type: "text", text: "", ignored: true });
      for (const part of parts.filter((/** @type {any} */ x) => x.type === "text")) {
        part.metadata = { ...part.metadata, afterwordTyped: typed };
        typed = "";
      }
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      const typed = parts.filter(
        (/** @type {any} */ x) => x.type === "text" && !x.synthetic && (!x.ignored || x.metadata?.afterwordTyped),
      );
      const prompt = typed.map((/** @type {any} */ x) => x.metadata?.afterwordTyped ?? x.text).join("\n\n");
      const text = await contextFor("UserPromptSubmit", sessionID, { prompt });
      // What is dated before the session's start is not captured.
      message.time.created = Date.now();
      // Parts are ordered by id.
      const id = `${parts.at(-1)?.id}0`;
      if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },

    async "tool.execute.before"({ tool, sessionID }, { args }) {
      if (!INSTALLED.checkedTools.includes(tool)) return;
      const { denial } = await send("PreToolUse", sessionID, { tool_name: tool, tool_input: args });
      if (denial) throw new Error(denial);
    },

    async "tool.execute.after"({ tool, sessionID, args }, result) {
      if (!result) return;
      const ending = "exit" in (result.metadata ?? {}) ? { exit: result.metadata.exit, output: result.output } : {};
      const text = await contextFor("PostToolUse", sessionID, { tool_name: tool, tool_input: args, ...ending });
      if (!text) return;
      // An MCP tool has content in place of output.
      if (Array.isArray(result.content)) result.content.push({ type: "text", text });
      else result.output += `\n\n${text}`;
    },

    async "shell.env"({ sessionID }, { env }) {
      if (sessionID) env.AFTERWORD_OPENCODE_SESSION_ID = owners.get(sessionID) ?? sessionID;
    },

    async event({ event: { type, properties } }) {
      const id = properties?.sessionID;
      if (!id || owners.get(id) !== id) return;
      if (type === "session.compacted") starts.set(id, "compact");
      if (type !== "session.idle") return;
      /** @type {Promise<unknown>} */
      const stop = send("Stop", id, {}).then(() => stops.delete(stop));
      stops.add(stop);
      lastStopped = id;
    },

    // OpenCode does not wait for an event's handler, but it does for this one.
    async dispose() {
      await Promise.allSettled(stops);
      // The MCP server may have ended before it heard of this session's last turn.
      if (lastStopped) await send("SessionEnd", lastStopped, {});
    },
  };
  return handlers;
};
