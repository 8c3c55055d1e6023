"""Asks for the triggers of memories that have none, and adds them."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from afterword.distill import instructions
from afterword.distill.findings import valid_triggers
from afterword.distill.request import ModelRequest, label_of, parse_answer, to_json, workspace_of
from afterword.errors import InvalidInput, Refused
from afterword.memory.write_transaction import system_transaction
from afterword.records import SYSTEM_HOST, Kind, Memory
from afterword.runtime.resources import Runtime
from afterword.store.revision_log import ADD_TRIGGERS
from afterword.text.passages import abridge
from afterword.text.secrets import redact

BATCH = 30

_SHOWN_TOKENS = 150


@dataclass(frozen=True)
class TriggersTask:
    """The request for the triggers of at most `BATCH` memories of one scope."""

    runtime: Runtime
    memories: Sequence[Memory]

    @cached_property
    def request(self) -> ModelRequest:
        data = {label_of(x): redact(abridge(x.text, _SHOWN_TOKENS)) for x in self.memories}
        return ModelRequest(instructions.TRIGGERS, to_json(data))

    def store(self, answer: str) -> int:
        """Add the triggers to the memories that are unchanged, and return how many got some."""
        given = parse_answer(answer, "triggers", dict)["triggers"]
        assert isinstance(given, dict)
        count = 0
        settings = self.runtime.layers().resolve()
        with self.runtime.database.write() as tables:
            for asked in self.memories:
                # Each is a change of its own, so that undoing one leaves the others.
                txn = system_transaction(tables, asked.project, settings)
                # One that the model passes over is not asked about for ever.
                tables.flags.add(ADD_TRIGGERS, asked.id, asked.text)
                triggers = valid_triggers(given.get(label_of(asked)))
                if triggers and tables.memories.get(asked.id) == asked:
                    with suppress(Refused, InvalidInput), tables.savepoint():
                        txn.save(replace(asked, triggers=triggers), ADD_TRIGGERS)
                        count += 1
        return count


def tasks_for(runtime: Runtime, project: str, skip: Container[str] = ()) -> Iterator[TriggersTask]:
    """Yield the requests for the memories that the project recalls by a query, newest first."""
    with workspace_of(runtime, project, SYSTEM_HOST).read_unchecked() as txn:
        found = txn.tables.memories.without_triggers(txn.view) if txn.settings.captures else []
        memories = [
            x
            for x in found
            if not (x.pinned or x.kind is Kind.RULE or x.is_hand_off or x.id in skip)
            and not txn.tables.flags.has(ADD_TRIGGERS, x.id, x.text)
        ]
    for scope in (project, None):
        ours = [x for x in memories if x.project == scope]
        for start in range(0, len(ours), BATCH):
            yield TriggersTask(runtime, ours[start : start + BATCH])
