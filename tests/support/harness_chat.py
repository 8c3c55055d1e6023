"""A fake shim that drives an in-process engine, which is far quicker than a real Harness."""

import itertools
import re
import time
import uuid

from support.harness_turn import Notice
from support.logs import write_rows

from afterword.history.logs import log_folders
from afterword.hosts.dsh.engine import Engine
from afterword.hosts.dsh.manifest import PROTOCOL

_numbers = itertools.count(1)


def ids_in(text):
    """Return the short ids of the hits in rendered text, as a model would read them."""
    return re.findall(r"^ *\[([0-9a-f]+)\]", text, re.MULTILINE)


class Notices(list):
    """The notices that the engine returned for one step."""

    @property
    def summaries(self):
        return [notice.summary for notice in self]

    @property
    def text(self):
        return "\n".join(notice.text for notice in self)


class Chat:
    """One session. A failed tool call or command begins with `Error: `, as in the Harness."""

    def __init__(self, engine: Engine, cwd, session_id=None):
        self.engine = engine
        self.session = {"id": session_id or f"session-{next(_numbers)}", "cwd": str(cwd)}
        self.turn = 0
        self._used_tools = False

    def hello(self, interactive, settings):
        params = {"protocol": PROTOCOL, "interactive": interactive, "settings": settings}
        return self.engine.handle(next(_numbers), "hello", params)

    def say(self, text, **options):
        """Start a turn with the person's message."""
        self._next_turn()
        return self.steer(text, **options)

    def steer(self, text, *, message_id=None, deliver=True):
        """Add the person's message to the running turn."""
        return self._step({"kind": "user", "text": text}, message_id, deliver)

    def goal_round(self, objective, number, *, revision=1):
        self._next_turn()
        goal = {"id": "goal", "revision": revision, "round": number, "objective": objective}
        return self._step({"kind": "goal", "goal": goal}, None, True)

    def tool(self, name, /, **arguments):
        self._used_tools = True
        return _shown(self.send("tool", name=name, arguments=arguments))

    def command(self, line):
        name, _, words = line.removeprefix("/").partition(" ")
        return _shown(self.send("command", name=name, input=words))

    def stopping(self):
        return _notices(self.send("stopping", used_tools=self._used_tools))

    def end_turn(self):
        self.send("turn_end")

    def send(self, method, request_id=None, **params):
        params |= {"session": self.session, "turn": self.turn}
        result = self.engine.handle(request_id, method, params)
        self.engine.after_reply(method)
        return result

    def _next_turn(self):
        if self.turn:
            self.end_turn()
        self.turn += 1
        self._used_tools = False

    def _step(self, message, message_id, deliver):
        request = next(_numbers)
        message["id"] = message_id or f"message-{request}"
        notices = _notices(self.send("step", request, messages=[message]))
        if notices and deliver:
            self.send("delivered", request=request)
        return notices


class RecordedChat(Chat):
    """A `Chat` that also sends the session's events, and keeps them as session log rows."""

    def __init__(self, engine: Engine, cwd, session_id=None):
        super().__init__(engine, cwd, session_id)
        self.session["home"] = str(cwd)
        self.rows = [{"type": "session", "version": 4, "id": self.session["id"], "cwd": str(cwd)}]

    def converse(self, prompt, reply="OK."):
        """Run a whole turn, and wait until it is stored."""
        notices = self.say(prompt)
        self.answer(reply)
        self.command("/memory list")
        return notices

    def say(self, text, **options):
        self.event("turn/start", turn=self.turn + 1)
        return super().say(text, **options)

    def steer(self, *blocks):
        message = _message("user", blocks)
        several = {"blocks": list(blocks)} if len(blocks) > 1 else {}
        step = {"kind": "user", "text": "\n".join(blocks), **several}
        notices = self._step(step, message["id"], True)
        self.event("user/message", **message)
        for notice in notices:
            self.event("user/message", **_message("plugin:afterword", [notice.text]))
        return notices

    def answer(self, reply, reasoning="Let me think."):
        """Send the assistant's reply, which ends the turn."""
        message = _message("model", [reply])
        message["content"].insert(0, {"type": "reasoning", "text": reasoning})
        self.event("assistant/message", message=message)
        self.event("turn/end", turn=self.turn)
        self.end_turn()

    def event(self, kind, **data):
        event = {"type": kind, "seq": len(self.rows) - 1, "time": time.time() * 1000, "data": data}
        self.rows.append(event)
        self.send("event", event=event)

    def write_log(self):
        folder = log_folders()["dsh"][0] / "project" / self.session["id"]
        return write_rows(folder / "session.v4.jsonl", self.rows)


def _message(source, texts):
    content = [{"type": "text", "text": text} for text in texts]
    return {"id": str(uuid.uuid4()), "source": {"kind": source}, "content": content}


def _notices(result):
    return Notices(Notice(**notice) for notice in result["notices"])


def _shown(answer):
    return "Error: " * answer["failed"] + answer["text"]


def history(library):
    """Return the text of every message in the project's history, session by session."""
    with library.workspace.read_unchecked() as txn:
        return [message.text for message in txn.tables.messages.exportable(txn.view)]
