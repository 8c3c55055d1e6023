"""Small synthetic sessions in the shapes that Gemini CLI, Copilot CLI and OpenCode write."""

import hashlib
import json
from contextlib import closing
from datetime import timedelta

import apsw
from support.logs import START, write_rows

OPENCODE_SCHEMA = """
CREATE TABLE IF NOT EXISTS session (id TEXT PRIMARY KEY, parent_id TEXT, directory TEXT,
    permission TEXT, revert TEXT, time_updated INTEGER);
CREATE TABLE IF NOT EXISTS message (id TEXT PRIMARY KEY, session_id TEXT, time_created INTEGER,
    time_updated INTEGER, data TEXT);
CREATE TABLE IF NOT EXISTS part (id TEXT PRIMARY KEY, message_id TEXT, session_id TEXT, data TEXT);
"""


class HostLog:
    """A session under construction, whose clock advances by a second at each row."""

    def __init__(self, home, cwd="/srv/demo", session="s1", start=START):
        self.home, self.cwd, self.session, self.time = home, str(cwd), session, start
        self.rows = []
        self.begin()

    def begin(self):
        pass

    def tick(self):
        self.time += timedelta(seconds=1)
        return f"{self.session}-{self.time:%M%S}"

    def turns(self, turns):
        for prompt, reply in turns:
            self.prompt(prompt)
            self.reply(reply)
        return self

    def write(self):
        return write_rows(self.path, self.rows)


class GeminiLog(HostLog):
    host = "gemini"

    def begin(self):
        self.path = self.home / ".gemini/tmp/demo/chats" / f"session-{self.session}.jsonl"
        project = hashlib.sha256(self.cwd.encode()).hexdigest()
        self.rows.append({"sessionId": self.session, "projectHash": project, "kind": "main"})
        self.prompt("<session_context>\nThis is the Gemini CLI.\n</session_context>")

    def add(self, kind, content, **fields):
        row = {"id": self.tick(), "timestamp": self.time.isoformat(), "type": kind}
        row |= {"content": content, **fields}
        self.rows += [row, {"$set": {"lastUpdated": row["timestamp"]}}]
        return row

    def prompt(self, *texts, shown=None):
        fields = {"displayContent": [{"text": shown}]} if shown else {}
        return self.add("user", [{"text": text} for text in texts], **fields)

    def reply(self, text):
        return self.add("gemini", text, model="a-model")

    def call(self, name, arguments, output, status="success", said=""):
        row = self.reply(said)
        call = {"id": f"call-{row['id']}", "name": name, "args": arguments}
        field = "output" if status == "success" else "error"
        result = [{"functionResponse": {"id": call["id"], "response": {field: output}}}]
        self.rows.append(row | {"toolCalls": [call | {"status": "scheduled"}]})
        self.rows.append(row | {"toolCalls": [call | {"status": status, "result": result}]})
        self.add("user", result)

    def shell(self, command, printed, code):
        footer = f"Exit Code: {code}\n" if code else ""
        output = f"Output: {printed}\n{footer}Process Group PGID: 7"
        framed = f"<untrusted_context>\n{output}\n</untrusted_context>"
        hooked = f"{framed}\n\n<hook_context>error: recalled</hook_context>"
        self.call("run_shell_command", {"command": command}, hooked)

    def edit(self, path):
        self.call("write_file", {"file_path": path, "content": "x"}, "Successfully wrote")

    def compact(self, kept):
        old = [row["id"] for row in self.rows if "id" in row]
        for prompt, reply in [("What we did.", "Got it. Thanks for the context!"), *kept]:
            self.add("user", [{"text": prompt}])
            self.add("gemini", [{"text": reply}])
        self.rows.append({"$patch": {"removeIds": old}})

    def write(self):
        super().write()
        (self.path.parents[1] / ".project_root").write_text(self.cwd, "utf-8")
        return self.path


class CopilotLog(HostLog):
    host = "copilot"

    def begin(self):
        self.path = self.home / ".copilot/session-state" / self.session / "events.jsonl"
        context = {"cwd": self.cwd, "branch": "main"}
        self.add("session.start", sessionId=self.session, version=1, context=context)

    def add(self, kind, **data):
        row = {"type": kind, "data": data, "id": self.tick(), "timestamp": self.time.isoformat()}
        self.rows.append(row)
        return row

    def prompt(self, text, **fields):
        sent = f"<current_datetime>now</current_datetime>\n\n{text}\n\nRecalled."
        fields = {"delivery": "idle", "transformedContent": sent} | fields
        return self.add("user.message", content=text, **fields)

    def reply(self, text):
        row = self.add("assistant.message", content=text, toolRequests=[])
        self.add("hook.start", hookType="agentStop")
        return row

    def call(self, name, arguments, output, code=None, **fields):
        call = f"call-{len(self.rows)}"
        self.add("tool.execution_start", toolCallId=call, toolName=name, arguments=arguments)
        output += f'\n\nTool "{name}" succeeded. Additional guidance from postToolUse hooks:\nerror'
        fields |= {"error": {"message": output, "code": code}} if code else {}
        fields |= {} if code else {"result": {"content": output}}
        self.add("tool.execution_complete", toolCallId=call, success=not code, **fields)

    def shell(self, command, printed, code):
        output = f"{printed}\n<shellId: 0 completed with exit code {code}>"
        self.call("bash", {"command": command}, output)

    def edit(self, path):
        self.call("create", {"path": path, "file_text": "x"}, "Created file")


class OpenCodeLog(HostLog):
    host = "opencode"

    def begin(self):
        self.database = self.home / ".local/share/opencode/opencode.db"
        self.path = self.database / self.session
        self.parent = self.permission = self.revert = None

    def add(self, role, *parts, **info):
        id, now = self.tick(), int(self.time.timestamp() * 1000)
        times = {"created": now} | ({"completed": now + 500} if role == "assistant" else {})
        row = {"id": id, "info": {"role": role, "time": times, **info}, "parts": list(parts)}
        self.rows.append(row)
        return row

    def prompt(self, text):
        recalled = {"type": "text", "text": "Recalled.", "synthetic": True}
        return self.add("user", {"type": "text", "text": text}, recalled)

    def reply(self, text, **info):
        return self.add("assistant", {"type": "step-start"}, {"type": "text", "text": text}, **info)

    def call(self, name, arguments, status="completed", **state):
        state |= {"status": status, "input": arguments}
        return self.add(
            "assistant", {"type": "tool", "tool": name, "state": state}, path={"cwd": self.cwd}
        )

    def shell(self, command, printed, code):
        metadata = {"output": printed, "exit": code}
        self.call("bash", {"command": command}, output=f"{printed}\nerror", metadata=metadata)

    def edit(self, path):
        self.call("write", {"filePath": path, "content": "x"})

    def connect(self):
        self.database.parent.mkdir(parents=True, exist_ok=True)
        connection = apsw.Connection(str(self.database))
        connection.execute(f"PRAGMA synchronous = off; {OPENCODE_SCHEMA}").fetchall()
        return connection

    def write(self):
        with closing(self.connect()) as connection:
            return self.write_to(connection)

    def write_to(self, connection):
        rules, revert = (x and json.dumps(x) for x in (self.permission, self.revert))
        with connection:
            for table in ("message", "part"):
                connection.execute(f"DELETE FROM {table} WHERE session_id = ?", (self.session,))
            session = self.session, self.parent, self.cwd, rules, revert, 0
            connection.execute("REPLACE INTO session VALUES (?, ?, ?, ?, ?, ?)", session)
            for row in self.rows:
                id, time = row["id"], row["info"]["time"]["created"]
                message = id, self.session, time, time, json.dumps(row["info"])
                connection.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?)", message)
                for number, part in enumerate(row["parts"]):
                    values = f"{id}-{number}", id, self.session, json.dumps(part)
                    connection.execute("INSERT INTO part VALUES (?, ?, ?, ?)", values)
        return self.path
