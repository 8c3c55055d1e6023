"""Asks for the triggers of memories that have none, and adds them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from afterword.distill import instructions
from afterword.distill.findings import valid_triggers
from afterword.distill.request import ModelRequest, label_of, parse_answer, to_json
from afterword.errors import InvalidInput, Refused
from afterword.memory.write_transaction import system_transaction
from afterword.records import Memory
from afterword.runtime.resources import Runtime
from afterword.text.passages import abridge
from afterword.text.secrets import redact

ACTION = "add triggers"
BATCH = 30

_SHOWN_TOKENS = 150
_MAX_ANSWER_TOKENS = 4096


@dataclass(frozen=True)
class TriggersTask:
    """The request for the triggers of at most `BATCH` memories of one scope."""

    runtime: Runtime
    memories: Sequence[Memory]

    @cached_property
    def request(self) -> ModelRequest:
        data = {label_of(x): redact(abridge(x.text, _SHOWN_TOKENS)) for x in self.memories}
        return ModelRequest(instructions.TRIGGERS, to_json(data), _MAX_ANSWER_TOKENS)

    def store(self, answer: str) -> int:
        """Add the triggers to the memories that are unchanged, and return how many got some."""
        given = parse_answer(answer, "triggers")["triggers"]
        phrases, count = given if isinstance(given, dict) else {}, 0
        settings = self.runtime.layers().resolve()
        with self.runtime.database.write() as tables:
            txn = system_transaction(tables, self.memories[0].project, settings)
            for asked in self.memories:
                triggers = valid_triggers(phrases.get(label_of(asked)))
                if triggers and tables.memories.get(asked.id) == asked:
                    with suppress(Refused, InvalidInput), tables.savepoint():
                        txn.save(replace(asked, triggers=triggers), ACTION)
                        count += 1
        return count
