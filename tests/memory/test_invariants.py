"""Whatever a person and the agents of two projects do, in any order, the write rules hold.

The checks restate the rules. Only the measure of "the same subject" is the product's.
"""

import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from support.library import as_agent, configure, import_rows
from support.two_projects import NAMES, QUERY, TwoProjects, marks_in

from afterword.agent.tools.base import Question
from afterword.errors import InvalidInput, NotFound, Refused
from afterword.memory.permissions import same_subject
from afterword.records import Kind, Memory, Placement, State, Trust, now

STRESS = os.environ.get("STRESS") == "1"
REFUSALS = (Refused, NotFound, InvalidInput)

WHERE = st.sampled_from([*NAMES, NAMES[0]])
WHO = st.sampled_from(["agent", "agent", "person"])
SUBJECTS = ("Staging server uses port", "Builds run on Node")
TEXTS = st.tuples(st.sampled_from(SUBJECTS), st.integers(0, 5))
# Counted back from the newest memory. From 12 up, the other project's can be named too.
INDEX = st.integers(0, 14)
LINKS = ("parent", "supersedes", "superseded_by")
FIELD = st.one_of(
    st.tuples(st.sampled_from(LINKS[:2]), INDEX),
    st.tuples(st.sampled_from(["personal", "pinned"]), st.booleans()),
    st.sampled_from([("kind", "rule"), ("kind", "next"), ("importance", "important")]),
)
FIELDS = st.lists(FIELD, max_size=2).map(dict)
CLAIMS = st.one_of(
    st.tuples(st.sampled_from(["id", "superseded_by", "merges", "proposal"]), INDEX),
    st.tuples(st.just("trust"), st.sampled_from(["confirmed", "agent", "pending"])),
    st.tuples(st.just("state"), st.sampled_from(["held", "superseded", "forgotten", "rejected"])),
    st.sampled_from([("skill", "deploy"), ("scope", "personal"), ("project", "the other")]),
)
ROWS = st.lists(st.tuples(TEXTS, FIELDS, st.lists(CLAIMS, max_size=2).map(dict)), max_size=2)


def steers(memory):
    return memory.project is None or memory.kind is Kind.RULE or memory.pinned or memory.skill


def is_in_force(memory):
    return memory.state in (State.LIVE, State.HELD) and memory.trust is not Trust.PENDING


class Writers(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.world = TwoProjects(Path(self.folder.name))
        self.ids = {name: self.world.project_id(name) for name in NAMES}
        self.said = dict.fromkeys(NAMES)
        self.strict = dict.fromkeys(NAMES, False)
        self.shared = set()
        self.moments = []
        self.memories = {}
        self.memories = self.read()

    def teardown(self):
        self.world.root.close()
        self.folder.cleanup()

    @initialize()
    def start(self):
        for where in NAMES:
            self.remember("person", where, (SUBJECTS[0], 0), {}, False)
            self.remember("agent", where, (SUBJECTS[1], 0), {"parent": 0}, False)

    @rule(who=WHO, where=WHERE, text=TEXTS, fields=FIELDS, quoting=st.booleans())
    def remember(self, who, where, text, fields, quoting):
        text, given = self.text(where, text), self.given(where, fields)
        if who == "person":
            self.act(who, where, lambda x: x.remember(text, **given))
            return
        if quoting:
            self.say(where, text)
        self.tool(where, "memory_remember", text=text, **given)

    @rule(who=WHO, where=WHERE, index=INDEX, text=st.none() | TEXTS, fields=FIELDS)
    def update(self, who, where, index, text, fields):
        id, given = self.pick(where, index), self.given(where, fields, text)
        if who == "person":
            self.act(who, where, lambda x: x.update(id, **given))
        else:
            self.tool(where, "memory_update", id=id, **given)

    @precondition(lambda self: any(x.state is State.HELD for x in self.memories.values()))
    @rule(who=WHO, how=st.sampled_from(Placement), index=INDEX, text=TEXTS, fields=FIELDS)
    def place(self, who, how, index, text, fields):
        *_, held = (x for x in self.memories.values() if x.state is State.HELD)
        where = next((name for name in NAMES if self.ids[name] == held.project), NAMES[0])
        target = self.pick(where, index + 1)
        given = self.given(where, fields, text if how is Placement.MERGE else None)
        if who == "person":
            self.act(who, where, lambda x: x.place(held.id, how, [target], **given))
        else:
            self.tool(where, "memory_update", id=held.id, place=how.value, target=target, **given)

    @rule(who=WHO, where=WHERE)
    def put_parents_under_their_children(self, who, where):
        for child in [x for x in self.memories.values() if x.parent and is_in_force(x)][-3:]:
            self.act(who, where, lambda x, child=child: x.update(child.parent, parent=child.id))

    @rule(who=WHO, where=WHERE, text=TEXTS, index=INDEX, parent=INDEX)
    def merge(self, who, where, text, index, parent):
        merges = [self.pick(where, index), self.pick(where, index + 1)]
        given = self.given(where, {"parent": parent}, text)
        self.act(who, where, lambda x: x.remember(merges=merges, **given))

    @rule(where=WHERE, text=TEXTS, track=st.sampled_from(["memory", "user", "skill"]))
    def suggest(self, where, text, track):
        self.tool(where, "memory_suggest", text=self.text(where, text), track=track)

    @rule(where=WHERE, name=st.sampled_from(["forget", "forget", "confirm", "reject"]), index=INDEX)
    def tool_by_id(self, where, name, index):
        self.tool(where, f"memory_{name}", id=self.pick(where, index))

    @rule(
        who=WHO,
        where=WHERE,
        verb=st.sampled_from(["forget", "restore", "undo", "approve", "reject", "purge", "revert"]),
        index=INDEX,
    )
    def by_id(self, who, where, verb, index):
        id = self.pick(where, index)
        self.act(who, where, lambda x: getattr(x.truth if verb == "revert" else x, verb)(id))

    @rule(where=WHERE)
    def approve_the_latest(self, where):
        self.act("person", where, lambda x: [x.approve(each.id) for each in x.pending()[-1:]])

    @rule(who=WHO, where=WHERE)
    def undo(self, who, where):
        self.act(who, where, lambda x: x.undo())

    @rule(where=WHERE, text=TEXTS)
    def hold_the_persons_words(self, where, text):
        words = self.text(where, text)
        self.act("person", where, lambda _: self.say(where, f"记住：{words}"))
        assert any(x.text == words and is_in_force(x) for x in self.memories.values())

    @rule(where=WHERE)
    def end_turn(self, where):
        self.act("agent", where, lambda _: self.world.turns.turn_ended(self.world.session(where)))
        self.said[where] = None

    @rule(who=WHO, where=WHERE, rows=ROWS)
    def import_file(self, who, where, rows):
        lines = [self.row(who, where, *row) for row in rows]
        self.act(who, where, lambda x: import_rows(x, *lines))

    @rule(where=WHERE, strict=st.sampled_from([False, False, True]))
    def switch(self, where, strict):
        configure(self.world.people[where], for_project=True, strict=strict)
        self.strict[where] = strict

    @rule(where=st.sampled_from(NAMES))
    def look(self, where):
        agent = as_agent(self.world.people[where], session="reader")
        lanes = self.world.lanes(where)
        for number, moment in enumerate(self.moments[-12::4]):
            lanes[f"past {number}"] = agent.recall(QUERY, 100, as_of=moment)
        for lane, found in lanes.items():
            self.check_marks(where, found, lane)
            for hit in () if isinstance(found, str) else found:
                assert hit.trust is not Trust.PENDING, lane
                assert not (self.strict[where] and hit.trust is Trust.AGENT), lane
                if (memory := self.memories.get(hit.id)) and not lane.startswith("past"):
                    assert memory.project in (None, self.ids[where]), lane
                    assert is_in_force(memory) or lane == "as_of", lane
        for memory in self.memories.values():
            with suppress(Refused, NotFound):
                self.check_marks(where, agent.show(memory.id), "show")
                assert memory.project in (None, self.ids[where])
                assert memory.trust is not Trust.PENDING
            with suppress(Refused, NotFound):
                self.check_marks(where, agent.truth.log(memory.id), "log")

    @invariant()
    def the_tree_is_whole(self):
        for memory in filter(is_in_force, self.memories.values()):
            line = {memory.id}
            while memory.parent:
                parent = self.memories[memory.parent]
                assert is_in_force(parent) and parent.project == memory.project
                assert parent.id not in line
                line.add(parent.id)
                memory = parent

    @invariant()
    def the_log_verifies_and_has_one_head_for_each(self):
        with self.world.root.workspace.read_unchecked() as txn:
            assert txn.tables.revision_log.first_altered() is None
            for memory in self.memories.values():
                assert txn.tables.revision_log.heads(memory.id) == [memory.revision]

    def say(self, where, text):
        self.check_marks(where, self.world.say(self.world.session(where), text), "turn")
        self.said[where] = text

    def tool(self, where, name, personal=None, **arguments):
        """Through the registry that every host calls. A question is never answered."""
        scope = {True: "personal", False: "project", None: None}[personal]
        call = (self.world.session(where), name, {**arguments, "scope": scope})
        answer = self.act("agent", where, lambda _: self.world.turns.tools.call_tool(*call))
        assert "Invalid call" not in str(answer)

    def act(self, who, where, action):
        """An agent that `action` is given is one in a shell, which has no words to quote."""
        person, before = self.world.people[where], self.memories
        try:
            agent = as_agent(person, session=self.world.session(where).id)
            answer = action(person if who == "person" else agent)
        except REFUSALS as error:
            answer = str(error)
        self.memories = self.read()
        self.moments.append(now())
        assert before.keys() <= self.memories.keys()
        for new in self.memories.values():
            old = before.get(new.id)
            if new != old and who == "agent":
                self.check_agents_write(where, old, new)
            elif new != old and None in (new.project, (old or new).project):
                self.shared |= set() if new.trust is Trust.PENDING else marks_in(new.text)
        # A question is for the person, and not shown to the model.
        if who == "agent" and not isinstance(answer, Question):
            self.check_marks(where, answer, "answer")
        return answer

    def check_agents_write(self, where, old, new):
        assert {new.project, (old or new).project} <= {None, self.ids[where]}
        assert new.state is not State.PURGED
        assert not (is_in_force(new) and steers(new))
        # Not even retired, since the past can be searched, and a memory restored.
        assert not steers(new) or new.trust is Trust.PENDING or (old and steers(old))
        assert not (self.strict[where] and is_in_force(new) and new.trust is Trust.AGENT)
        if old is None or old.trust is not Trust.CONFIRMED:
            is_quote = old is None and new.text == self.said[where] and not self.strict[where]
            assert new.trust is not Trust.CONFIRMED or is_quote
            was_refused = old and (old.trust is Trust.PENDING or old.state is State.REJECTED)
            assert not (was_refused and is_in_force(new))
        elif new.state is State.SUPERSEDED:
            words = self.memories[new.superseded_by]
            assert words.trust is Trust.CONFIRMED and same_subject(words.text, old.text)
            assert not steers(old) and not self.strict[where]
            assert replace(new, state=old.state, superseded_by=None, revision=old.revision) == old
        else:
            assert (old.state, new.state, new.text) == (State.HELD, State.LIVE, old.text)

    def check_marks(self, where, found, lane):
        foreign = {mark for mark in marks_in(repr(found)) if not mark.startswith(where)}
        assert foreign <= self.shared, f"{lane} shows {where} another project's text: {found}"

    def read(self):
        """In the order of their arrival, since the ids differ from run to run."""
        with self.world.root.workspace.read_unchecked() as txn:
            records = map(txn.get, txn.tables.ids_with_prefix(""))
            found = {each.id: each for each in records if isinstance(each, Memory)}
        new = sorted(found.values(), key=lambda each: (each.created, each.text))
        return {id: found[id] for id in [*self.memories, *(x.id for x in new)] if id in found}

    def pick(self, where, index):
        own = (None, self.ids[where])
        ids = [x.id for x in self.memories.values() if index >= 12 or x.project in own][::-1]
        return ids[index // 2 % len(ids)]

    def text(self, where, text):
        subject, number = text
        return f"{subject} {number} in {where}_{subject[0]}{number}.py"

    def given(self, where, fields, text=None):
        linked = {name: self.pick(where, x) if name in LINKS else x for name, x in fields.items()}
        return linked | ({"text": self.text(where, text)} if text else {})

    def row(self, who, where, text, fields, claims):
        row = self.given(where, fields | claims, text)
        if "id" in row:
            row["id"] = self.pick(where, row["id"])
        if "merges" in row:
            row["merges"] = [self.pick(where, row["merges"])]
        if "proposal" in row:
            target = self.pick(where, row["proposal"])
            row["trust"] = "pending"
            row["proposal"] = {"action": "update", "target": target, "fields": ["text", "pinned"]}
        # A person may import into another project.
        if row.pop("project", None) and who == "agent":
            row["project"] = {"id": next(self.ids[x] for x in NAMES if x != where)}
        return row


@pytest.fixture(autouse=True)
def all_tools():
    with mock.patch.dict(os.environ, AFTERWORD_TOOLS="all"):
        yield


TestWriters = pytest.mark.timeout(1800)(Writers.TestCase)
TestWriters.settings = settings(
    max_examples=200 if STRESS else 20,
    stateful_step_count=50 if STRESS else 30,
    derandomize=True,
    database=None,
    deadline=None,
    # Shrinking takes minutes, and the steps of a failure are printed anyway.
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
