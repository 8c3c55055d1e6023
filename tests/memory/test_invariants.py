"""Whatever a person and an agent do, in any order, the write rules hold."""

import tempfile
from contextlib import suppress
from dataclasses import replace

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from support.library import as_agent, import_rows

import afterword
from afterword.errors import InvalidInput, NotFound, Refused
from afterword.memory.rules import same_subject, steers_every_session
from afterword.records import Placement, State, Trust

TEXTS = st.sampled_from(
    [f"{what} {n}" for what in ("Staging server uses port", "Builds run on Node") for n in range(4)]
)
INDEX = st.integers(0, 30)
LINKS = ("parent", "supersedes")
FIELDS = st.lists(
    st.one_of(
        st.tuples(st.sampled_from(LINKS), INDEX),
        st.tuples(st.sampled_from(["personal", "pinned"]), st.booleans()),
        st.sampled_from([("kind", "rule"), ("importance", "important")]),
    ),
    max_size=2,
).map(dict)
WHO = st.sampled_from(["agent", "agent", "person"])


class Writers(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.person = afterword.open(self.folder.name, home=self.folder.name)
        self.memories = {}

    def teardown(self):
        self.person.close()
        self.folder.cleanup()

    @initialize()
    def start(self):
        top = self.person.remember("Staging server uses port 0")
        as_agent(self.person).remember("Builds run on Node 0", parent=top.id)
        self.memories = self.read()

    @rule(who=WHO, text=TEXTS, fields=FIELDS, quoting=st.booleans())
    def remember(self, who, text, fields, quoting):
        self.act(who, lambda x: x.remember(text, **self.linked(fields)), text if quoting else None)

    @rule(who=WHO, index=INDEX, text=st.none() | TEXTS, fields=FIELDS)
    def update(self, who, index, text, fields):
        self.act(who, lambda x: x.update(self.pick(index), text=text, **self.linked(fields)))

    @rule(who=WHO, how=st.sampled_from(Placement), index=INDEX, text=TEXTS, fields=FIELDS)
    def place(self, who, how, index, text, fields):
        for held in [x for x in self.memories.values() if x.state is State.HELD][:1]:
            given = self.linked(fields) | ({"text": text} if how is Placement.MERGE else {})
            self.act(
                who,
                lambda x, id=held.id, given=given: x.place(id, how, [self.pick(index)], **given),
            )

    @rule(
        who=WHO,
        verb=st.sampled_from(["forget", "restore", "undo", "approve", "reject", "purge"]),
        index=INDEX,
    )
    def by_id(self, who, verb, index):
        self.act(who, lambda x: getattr(x, verb)(self.pick(index)))

    @rule(who=WHO, verb=st.sampled_from(["undo", "release_holds"]))
    def latest(self, who, verb):
        self.act(who, lambda x: getattr(x, verb)())

    @rule(who=WHO, text=TEXTS, fields=FIELDS)
    def import_one(self, who, text, fields):
        self.act(who, lambda x: import_rows(x, {"text": text, **self.linked(fields)}))

    @invariant()
    def the_tree_is_whole(self):
        for memory in filter(lambda each: each.is_active, self.memories.values()):
            line = {memory.id}
            while memory.parent:
                parent = self.memories[memory.parent]
                assert parent.is_active and parent.project == memory.project
                assert parent.id not in line
                line.add(parent.id)
                memory = parent

    @invariant()
    def the_log_verifies_and_has_one_head_for_each(self):
        with self.person.workspace.inspecting() as access:
            assert access.tables.log.first_altered() is None
            for memory in self.memories.values():
                assert access.tables.log.heads(memory.id) == [memory.revision]

    def act(self, who, action, said=None):
        caller = self.person if who == "person" else as_agent(self.person, said=said)
        before = self.memories
        with suppress(Refused, NotFound, InvalidInput):
            action(caller)
        self.memories = self.read()
        assert before.keys() <= self.memories.keys()
        if who == "agent":
            for memory in self.memories.values():
                if memory != before.get(memory.id):
                    self.check_agents_write(before.get(memory.id), memory, said)

    def check_agents_write(self, old, new, said):
        assert new.state is not State.PURGED
        assert not (new.is_active and steers_every_session(new))
        if old is None or old.trust is not Trust.CONFIRMED:
            assert new.trust is not Trust.CONFIRMED or (old is None and new.text == said)
            assert not (old and old.trust is Trust.PENDING and new.is_active)
        elif new.state is State.SUPERSEDED:
            words = self.memories[new.superseded_by]
            assert words.trust is Trust.CONFIRMED and same_subject(words.text, old.text)
            assert not steers_every_session(old)
            assert replace(new, state=old.state, superseded_by=None, revision=old.revision) == old
        else:
            assert (old.state, new.state, new.text) == (State.HELD, State.LIVE, old.text)

    def read(self):
        with self.person.workspace.inspecting() as access:
            memories = map(access.get, access.tables.ids_beginning(""))
            return {each.id: each for each in sorted(memories, key=lambda each: each.created)}

    def pick(self, index):
        return list(self.memories)[index % len(self.memories)]

    def linked(self, fields):
        return {name: self.pick(x) if name in LINKS else x for name, x in fields.items()}


TestWriters = Writers.TestCase
TestWriters.settings = settings(
    max_examples=25,
    stateful_step_count=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
