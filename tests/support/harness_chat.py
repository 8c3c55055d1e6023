"""Plays the shim's part against an engine in this process, which is far quicker than a Harness."""

import itertools
import re

from support.harness_turn import Notice

from afterword.hosts.dsh.engine import Engine
from afterword.hosts.dsh.manifest import PROTOCOL

_numbers = itertools.count(1)


def ids_in(text):
    """The short ids of the hits in rendered text, as a model would read them."""
    return re.findall(r"^ *\[([0-9a-f]+)\]", text, re.MULTILINE)


class Notices(list):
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


def _notices(result):
    return Notices(Notice(**notice) for notice in result["notices"])


def _shown(answer):
    return "Error: " * answer["failed"] + answer["text"]
