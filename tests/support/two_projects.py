"""Two projects in one library, and every way to read from either.

Each text of a project names a file of its own, such as `ash_1.py`, which shows wherever it leaks.
"""

import re
from dataclasses import replace
from itertools import count

from support.library import as_agent, import_rows, message

import afterword
from afterword import Library
from afterword.agent.host_profile import HostProfile
from afterword.agent.inputs import AgentAction, HumanMessage, Session
from afterword.agent.turns import Turns
from afterword.records import now

NAMES = ("ash", "elm")
QUERY = "Which port does the staging server use, and which Node do builds run on?"
_numbers = count()


def marks_in(text):
    return set(re.findall(rf"(?:{'|'.join(NAMES)})_\w+(?=\.py)", text))


class TwoProjects:
    """One library with the projects `ash` and `elm`, which have parallel records."""

    def __init__(self, folder):
        self.root = afterword.open(folder, home=folder / "home")
        self.turns = Turns(self.root.workspace.runtime, HostProfile("dsh", is_interactive=True))
        self.people = {name: self._project(folder / name) for name in NAMES}

    def _project(self, folder):
        name = folder.name
        (folder / "wiki").mkdir(parents=True)
        (folder / "main.py").touch()
        page = f"# Ports\n\nThe staging server port is set by gateway.py in {name}_wiki.py.\n"
        (folder / "wiki" / "ports.md").write_text(page, encoding="utf-8")
        person = Library(replace(self.root.workspace, cwd=folder))
        import_rows(
            person,
            message(f"I moved the staging server port to {name}_history.py."),
            {"text": f"Staging server port: gateway.py reads {name}_keyword.py."},
            {"text": f"Ask before touching {name}_trigger.py.", "triggers": ["zeppelin"]},
            {"text": f"gateway.py imports {name}_graph.py."},
            {"text": f"Split {name}_brief.py.", "kind": "next"},
            {"text": f"main.py crashed in {name}_file.py.", "kind": "failure"},
        )
        person.sources.add_folder(folder / "wiki")
        return person

    def project_id(self, name):
        with self.people[name].workspace.read_unchecked() as txn:
            return txn.view.project

    def session(self, name, id=None):
        return Session(id or f"session-{name}", self.people[name].workspace.cwd)

    def say(self, session, text):
        """Begin a turn, and return what the model is shown."""
        return self._step(session, HumanMessage(f"message-{next(_numbers)}", text))

    def lanes(self, name):
        """Return what each way of reading gives a new session's agent: hits, or text."""
        agent = as_agent(self.people[name], session="reader")

        def fresh():
            return self.session(name, f"reader-{next(_numbers)}")

        def tool(name, **arguments):
            return self.turns.tools.call_tool(fresh(), name, arguments).text

        return {
            "keyword": agent.recall(QUERY, 100),
            "trigger": agent.context("Is the zeppelin ready for the release?").hits,
            "history": agent.recall("moved", 100),
            "time": agent.recall(date="2020..2099", limit=100),
            "deep": agent.recall("reads", 100, deep=True),
            "graph": repr([agent.graph(), agent.graph("gateway.py", 3)]),
            "wiki": agent.recall("ports set", 100),
            "personal": agent.recall(QUERY, 100, scope="personal"),
            "as_of": agent.recall(QUERY, 100, as_of=now()),
            "brief": agent.brief().hits,
            "tree": tool("memory_tree"),
            "tool": tool("memory_recall", query=QUERY, limit=20),
            "context": self.say(fresh(), QUERY),
            "offer": list(self.turns.offer(fresh(), QUERY).hits),
            "file": self._step(fresh(), AgentAction("files", "main.py")),
        }

    def _step(self, session, given):
        step = self.turns.step(session, next(_numbers), [given])
        return "\n".join(notice.text for notice in step.notices)
