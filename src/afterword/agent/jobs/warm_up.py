"""Background job that pays for an engine's imports and regular expressions ahead of its events."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import timedelta
from functools import partial
from importlib import import_module

from afterword.agent.jobs.periodic import JOB_ERRORS
from afterword.agent.tool_events import command_text
from afterword.recall.excerpts.reversal_job import MAX_INSTRUCTIONS
from afterword.recall.hits import build_hits
from afterword.recall.query import Query
from afterword.recall.query_adapter import load_adapter
from afterword.runtime.resources import Runtime
from afterword.store.database import Database
from afterword.store.visibility import Visibility
from afterword.text.discourse import Marker, has_marker
from afterword.text.follow_ups import may_follow_up
from afterword.text.prompt_directives import parse_prompt
from afterword.text.sentences import is_question
from afterword.text.similarity import term_set
from afterword.text.small_talk import is_small_talk

_PAUSE_SECONDS = 0.005
_MAX_PAUSES = 400
_STOP_WAIT_SECONDS = 1.0

# It has the cues of the common secret rules, and something of each kind that a prompt pastes.
_SAMPLE = """From now on, always run `make test` first. Why did the login fail for now?

$ curl -H "Authorization: Bearer $TOKEN" https://user@example.com/api/v1?key=name
Error: password is required, see src/auth/sessionStore.ts:12 at 3f9a1c7e5b2d4f60
    api_key = load_secret("task-runner"); token: string; const pass = this.secret_name
Decided on 2026-01-15: we use PostgreSQL 16 instead of MySQL, because it doesn't lock — 好的。"""

# What the events import where they use it, in the order in which a session needs it.
_MODULES = (
    "api.status",
    "agent.start_hints",
    "history.capture_off",
    "history.hook_sessions",
    "text.open_items",
    "text.statements.reversals",
    "recall.shell_warnings",
    "history.logs.tail",
    "agent.save_reminder",
    "agent.tools.dispatch",
    "history.capture_from_hooks",
    "text.citations",
)


class WarmUpJob:
    """Runs once, in small steps, and only while the engine has no request to answer."""

    def __init__(self, engine: Runtime) -> None:
        self._engine = engine
        self._thread: threading.Thread | None = None
        self._is_stopping = False

    def start(self, *, has_model: bool) -> None:
        if self._thread is None:
            run = partial(self.run, has_model=has_model)
            self._thread = threading.Thread(target=run, name="warm-up", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._is_stopping = True
        if self._thread:
            self._thread.join(_STOP_WAIT_SECONDS)

    def run(self, *, has_model: bool) -> None:
        with suppress(*JOB_ERRORS):
            for _ in self._steps(has_model=has_model):
                for _ in range(_MAX_PAUSES):
                    if self._is_stopping or not self._engine.is_in_request:
                        break
                    time.sleep(_PAUSE_SECONDS)
                if self._is_stopping:
                    return

    def _steps(self, *, has_model: bool) -> Iterator[object]:
        from afterword.history.logs.parser import all_parsers
        from afterword.text.bans import bans_in
        from afterword.text.command_words import simple_commands
        from afterword.text.exit_status import failure_lines
        from afterword.text.expiry import drop_expired_sentences
        from afterword.text.instructions import find_instructions
        from afterword.text.statements import find_statements

        yield None
        yield drop_expired_sentences(_SAMPLE, timedelta(days=30), is_report=False)
        yield Query.of(_SAMPLE, None).concept_terms
        yield from self._scan_start_context()
        yield parse_prompt(_SAMPLE), may_follow_up("ok"), is_small_talk("ok"), is_question(_SAMPLE)
        yield has_model and load_adapter()
        yield from (has_marker(each, _SAMPLE) for each in Marker)
        yield from (import_module(f"afterword.{name}") for name in _MODULES)
        yield bans_in(_SAMPLE), simple_commands(command_text(_SAMPLE))
        yield failure_lines("make test | tail", _SAMPLE, has_failed=True)
        yield all_parsers()
        yield find_statements(_SAMPLE), find_instructions(_SAMPLE)

    def _scan_start_context(self) -> Iterator[object]:
        """Tokenize and redact what the most recently used project shows at a session's start."""
        with closing(Database(self._engine.locations, scans=True)) as database:
            if not database.exists():
                return
            with database.read() as tables:
                view = Visibility(tables.sessions.latest_project())
                found = [*tables.excerpts.instructions(view, MAX_INSTRUCTIONS).values()]
                found += filter(None, [tables.excerpts.hand_off(view, None)])
                hits = build_hits(tables, found)
        yield [term_set(hit.text) for hit in hits]
