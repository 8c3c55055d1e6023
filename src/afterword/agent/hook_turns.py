"""The turn policy for hosts with hooks.

Each event is a new process, which has only the persisted session state and the session log.
"""

import time
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from afterword.agent import notices
from afterword.agent.notices import Notice
from afterword.agent.session_state import PersistedSessionState, Session, TurnState
from afterword.agent.system_prompt import rules_text
from afterword.agent.turns import HumanMessage, Turns, TurnStep
from afterword.agent.usage_recorder import reassign_mcp_calls
from afterword.host_specs.hook_adapter import OutputCap
from afterword.maintenance import launcher
from afterword.recall.token_budget import Limit
from afterword.text.prompt_directives import is_private, parse_prompt

if TYPE_CHECKING:
    from afterword.history.logs.tail import Tail
    from afterword.history.turn import LoggedTurn

_ONLY_TURN = 0
_DERIVE_SECONDS = 0.05


def limit_of(cap: OutputCap) -> Limit:
    return Limit(bytes=cap.bytes, tokens=cap.tokens, code_units=cap.code_units)


def logged_folder(log: Path) -> str | None:
    """Return the folder in which a session began, according to its log."""
    from afterword.history.logs.reader import header_of

    return header.cwd if (header := header_of(log)) else None


class HookedTurns(Turns):
    """Handles the hook events: session start, prompt and stop.

    What only a start or a stop needs is imported there, since the person waits for a prompt's hook.
    """

    def started(self, session: Session, *, has_rules: bool) -> TurnStep:
        """Begin a session, and return its opening notices.

        `has_rules` is whether the host gives the model the rules in some other way.
        """
        from afterword.history import harvest
        from afterword.history.capture_off_messages import (
            record_action_capture,
            record_session_capture,
        )
        from afterword.history.hook_sessions import record_hook_session

        # The library records the other capture settings, but not one host's environment variables.
        variables = self._runtime.layers().environment
        is_off = variables.get("capture") == "off" or variables.get("mode", "on") != "on"
        record_session_capture(self._runtime.locations, session.id, is_off=is_off)
        record_action_capture(self._runtime.locations, session.id, self._runtime.layers())
        locations = self._runtime.locations
        if locations.library.exists() or self._runtime.layers().resolve().captures:
            record_hook_session(locations, self._host, session.id)

        step = TurnStep(session, [], deepcopy(self._sessions.state(session).persisted))
        settings = self._workspace(session).settings()
        if settings.mode == "off":
            return step
        step.persisted.read_until = step.persisted.read_until or time.time()
        if settings.captures:
            harvest.allow(self._runtime, self._host, time.time())
            self._runtime.record_capture_settings()
        if embedder := self._runtime.embedder():
            embedder.warm_up()
        if not (has_rules or step.persisted.has_rules):
            step.notices.append(Notice("Memory: rules", rules_text(settings)))
            step.persisted.has_rules = True
        if settings.auto_recall:
            if not step.persisted.greeted and (greeting := notices.greeting(self._reader(session))):
                step.notices.append(Notice.of("Memory: on", greeting))
            step.persisted.greeted = True
            self._inject_start_context(step)
        return step

    def compacted(self, session: Session) -> None:
        self._sessions.state(session).persisted.has_rules = False
        super().compacted(session)

    def cleared(self, session: Session) -> None:
        """Reset the session state after the host has cleared the conversation."""
        state = self._sessions.state(session)
        state.persisted = PersistedSessionState(read_until=state.persisted.read_until)
        self.compacted(session)

    def prompted(self, session: Session, prompt: str, typed: str) -> TurnStep:
        """Return the notices for a prompt. `prompt` is the part of `typed` that may be stored."""
        persisted = self._sessions.state(session).persisted
        if is_private(prompt):
            persisted.private_prompts += 1
            self._save_state(session)
        # The greeting and brief belong to the session's start. Here they would repeat on every
        # prompt whenever the session state cannot be saved.
        persisted.greeted = persisted.briefed = True
        step = self.step(session, _ONLY_TURN, [HumanMessage("", prompt, typed=typed)])
        if self._runtime.layers().resolve().labels != "all":
            # The person cannot see a bare status here, as they can in the Harness.
            step.notices[:] = [each for each in step.notices if each.text != each.summary]
        return step

    def forked(self, session: Session, log: Path) -> None:
        """Count what the parent session was shown as shown in its fork, which has a new id."""
        from afterword.agent.forks import inherited_revisions

        persisted = self._sessions.state(session).persisted
        with self._workspace(session).read_unchecked() as txn:
            persisted.shown = inherited_revisions(txn, log) | persisted.shown
        persisted.greeted = persisted.briefed = persisted.has_rules = bool(persisted.shown)
        self._save_state(session)

    def stopped(
        self, session: Session, log: Path | None, reply: str, *, is_continuation: bool
    ) -> list[Notice]:
        """Capture the turn, release held memories, and return the save reminder if one is due."""
        from afterword.history.excerpts.job import refresh_excerpts
        from afterword.history.hook_capture import TranscriptTail
        from afterword.history.logs.reader import header_of

        header = header_of(log) if log else None
        if header and header.is_subagent:
            return []
        state = self._sessions.state(session)
        persisted, before, due = state.persisted, deepcopy(state.persisted), []
        replies = [reply]
        if log and header:
            transcript = TranscriptTail(
                self._runtime, log, header, session.cwd, persisted.read_until
            )
            current = transcript.current_turn(reply, persisted.private_prompts)
            persisted.read_until = transcript.capture(current, reply)
            refresh_excerpts(self._runtime.database, _DERIVE_SECONDS)
            if current:
                persisted.private_prompts = 0
            self._release_logged_holds(session, transcript.tail)
            reassign_mcp_calls(self._runtime, self._host, session, transcript.tail.mentions)
            replies += (
                [x.text for x in current.messages if x.role == "assistant"] if current else []
            )
            if current and not is_continuation:
                due = self._reminder(session, current, transcript.tail.tools)
        for text in dict.fromkeys(replies):
            self.usage.replied(session, text)
        if self._workspace(session).settings().mode == "on":
            self.turn_ended(session)
        if persisted != before:
            self._save_state(session)
        return due

    def flush_usage(self) -> None:
        """Write the usage events and start due maintenance. Call it after answering the host."""
        self.usage.flush(self._runtime)
        launcher.start_if_due(self._runtime)

    def _reminder(self, session: Session, turn: "LoggedTurn", tools: list[str]) -> list[Notice]:
        from afterword.agent.tools.default import DEFAULT_TOOLS
        from afterword.agent.tools.optional import OPTIONAL_TOOLS

        prompts = [message.text for message in turn.messages if message.role == "user"]
        if not prompts:
            return []
        storing_tools = tuple(tool.name for tool in DEFAULT_TOOLS + OPTIONAL_TOOLS if tool.stores)
        has_saved = any(name.endswith(storing_tools) for name in tools) or any(
            parse_prompt(prompt).fact is not None for prompt in prompts
        )
        state = self._sessions.state(session)
        state.turn = TurnState(_ONLY_TURN, has_saved=has_saved)
        state.turns_since_save = state.persisted.turns_since_save + 1
        # A host may log the reply to a reminder as a turn of its own, which would not be private.
        may_remind = self._host_is_interactive and not turn.is_excluded
        due = self.stopping(session, _ONLY_TURN, used_tools=bool(tools)) if may_remind else []
        state.persisted.turns_since_save = 0 if has_saved else state.turns_since_save
        return due

    def _release_logged_holds(self, session: Session, tail: "Tail") -> None:
        """Release the held memories whose ids appear in this session's log.

        The MCP server may know the session by another id, but its tool results are in the log.
        """
        with self._workspace(session).read_unchecked() as txn:
            held = txn.tables.memories.held() if txn.settings.mode == "on" else []
            logged = [each for each in held if tail.mentions(txn.tables.short_id(each.id))]
        for session_id in {each.provenance.session for each in logged}:
            if session_id and session_id != session.id:
                self.turn_ended(replace(session, id=session_id))

    def _save_state(self, session: Session) -> None:
        # Also in read-only mode: the state has no content, and without it each prompt would repeat
        # the previous prompt's hits.
        if self._workspace(session).settings().mode != "off":
            self._sessions.save(session)
