"""Triggers that the person's model writes for memories that have none."""

import json

from afterword.distill.request import label_of
from afterword.distill.trigger_phrases import TriggersTask

PHRASE = "two people bought the last teapot"


def test_triggers_are_added_and_nothing_else_changes(library):
    library.remember("reserveStock takes an advisory lock")
    library.remember("Staging listens on port 8443")
    before = {x.text: x for x in library.memories()}
    lock, port = (before[x] for x in sorted(before, key=str.lower))
    task = TriggersTask(library.workspace.runtime, [lock, port])
    assert json.loads(task.request.prompt) == {label_of(x): x.text for x in (lock, port)}
    library.update(port.id, text="Staging listens on port 9443")

    given = {label_of(lock): [PHRASE, 7], label_of(port): ["connect to the test server"]}
    assert task.store(json.dumps({"triggers": given})) == 1
    after = {x.id: x for x in library.memories()}
    assert (after[lock.id].triggers, after[port.id].triggers) == ((PHRASE,), ())
    for name in ("text", "trust", "updated", "provenance"):
        assert getattr(after[lock.id], name) == getattr(lock, name)
    assert [hit.id for hit in library.recall("teapot")] == [lock.id]
