"""The turn policy where each event is a new process, which has only the notes and the log."""

import time
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from afterword.agent import notices
from afterword.agent.notices import Notice
from afterword.agent.session_state import PersistedSessionState, Session, Turn
from afterword.agent.system_prompt import rules_text
from afterword.agent.turns import HumanMessage, Step, Turns
from afterword.agent.usage_recorder import adopt_calls
from afterword.maintenance import launcher
from afterword.text.prompt_directives import is_private, read_prompt

if TYPE_CHECKING:
    from afterword.history.logs.tail import Tail
    from afterword.history.turn import Exchange

_ONLY_TURN = 0
_DERIVE_SECONDS = 0.05


class HookedTurns(Turns):
    """What only a start or a stop needs is imported there, since the person waits for a prompt."""

    def started(self, session: Session, *, has_rules: bool) -> Step:
        """`has_rules` is whether the host gives the model the rules in some other way."""
        from afterword.history import harvest
        from afterword.history.capture_off_messages import mark_actions, mark_session
        from afterword.history.hook_sessions import note_session

        # The library has the other switches on record, but not a variable of this one host.
        variables = self._runtime.layers().environment
        is_off = variables.get("capture") == "off" or variables.get("mode", "on") != "on"
        mark_session(self._runtime.locations, session.id, is_off=is_off)
        mark_actions(self._runtime.locations, session.id, self._runtime.layers())
        locations = self._runtime.locations
        if locations.library.exists() or self._runtime.layers().resolve().captures:
            note_session(locations, self._host, session.id)

        step = Step(session, [], deepcopy(self._sessions.state(session).notes))
        settings = self._workspace(session).settings()
        if settings.mode == "off":
            return step
        step.notes.read_until = step.notes.read_until or time.time()
        if settings.captures:
            harvest.allow(self._runtime, self._host, time.time())
            self._runtime.note_switches()
        if meaning := self._runtime.embedder():
            meaning.warm_up()
        if not (has_rules or step.notes.has_rules):
            step.notices.append(Notice("Memory: rules", rules_text(settings)))
            step.notes.has_rules = True
        if settings.auto_recall:
            if not step.notes.greeted and (greeting := notices.greeting(self._reader(session))):
                step.notices.append(Notice.of("Memory: on", greeting))
            step.notes.greeted = True
            self._start(step)
        return step

    def compacted(self, session: Session) -> None:
        self._sessions.state(session).notes.has_rules = False
        super().compacted(session)

    def cleared(self, session: Session) -> None:
        state = self._sessions.state(session)
        state.notes = PersistedSessionState(read_until=state.notes.read_until)
        self.compacted(session)

    def prompted(self, session: Session, prompt: str, typed: str) -> Step:
        """`prompt` is what may be kept of `typed`."""
        notes = self._sessions.state(session).notes
        if is_private(prompt):
            notes.private_prompts += 1
            self._save_notes(session)
        # Those are for the start. Here they would come every time that notes cannot be kept.
        notes.greeted = notes.briefed = True
        step = self.step(session, _ONLY_TURN, [HumanMessage("", prompt, typed=typed)])
        if self._runtime.layers().resolve().labels != "all":
            # The person cannot see a bare status here, as they can in the Harness.
            step.notices[:] = [each for each in step.notices if each.text != each.summary]
        return step

    def forked(self, session: Session, log: Path) -> None:
        """A fork has a new id, but the model still has what its parent was shown."""
        from afterword.agent.forks import inherited

        notes = self._sessions.state(session).notes
        with self._workspace(session).read_unchecked() as txn:
            notes.shown = inherited(txn, log) | notes.shown
        notes.greeted = notes.briefed = notes.has_rules = bool(notes.shown)
        self._save_notes(session)

    def stopped(
        self, session: Session, log: Path | None, reply: str, *, is_continuation: bool
    ) -> list[Notice]:
        """Capture, settle the holds, and return the reminder to save if one is due."""
        from afterword.history.excerpts.job import catch_up
        from afterword.history.hook_capture import Transcript
        from afterword.history.logs.reader import header_of

        header = header_of(log) if log else None
        if header and header.is_subagent:
            return []
        state = self._sessions.state(session)
        notes, before, due = state.notes, deepcopy(state.notes), []
        replies = [reply]
        if log and header:
            transcript = Transcript(self._runtime, log, header, session.cwd, notes.read_until)
            current = transcript.current_turn(reply, notes.private_prompts)
            notes.read_until = transcript.capture(current, reply)
            catch_up(self._runtime.database, _DERIVE_SECONDS)
            if current:
                notes.private_prompts = 0
            self._release_holds_in(session, transcript.tail)
            adopt_calls(self._runtime, self._host, session, transcript.tail.mentions)
            replies += [x.text for x in current.said if x.role == "assistant"] if current else []
            if current and not is_continuation:
                due = self._reminder(session, current, transcript.tail.tools)
        for text in dict.fromkeys(replies):
            self.trail.replied(session, text)
        if self._workspace(session).settings().mode == "on":
            self.turn_ended(session)
        if notes != before:
            self._save_notes(session)
        return due

    def write_trail(self) -> None:
        """Once the host has its answer."""
        self.trail.write_now(self._runtime)
        launcher.start_if_due(self._runtime)

    def _reminder(self, session: Session, turn: "Exchange", tools: list[str]) -> list[Notice]:
        from afterword.agent.tools.default import TOOLS
        from afterword.agent.tools.optional import EXTRA_TOOLS

        prompts = [said.text for said in turn.said if said.role == "user"]
        if not prompts:
            return []
        storing = tuple(tool.name for tool in TOOLS + EXTRA_TOOLS if tool.stores)
        has_saved = any(name.endswith(storing) for name in tools) or any(
            read_prompt(prompt).fact is not None for prompt in prompts
        )
        state = self._sessions.state(session)
        state.turn = Turn(_ONLY_TURN, has_saved=has_saved)
        state.turns_since_save = state.notes.turns_since_save + 1
        # A host may log the reply to a reminder as a turn of its own, which would not be private.
        may_remind = self._host_is_interactive and not turn.is_left_out
        due = self.stopping(session, _ONLY_TURN, used_tools=bool(tools)) if may_remind else []
        state.notes.turns_since_save = 0 if has_saved else state.turns_since_save
        return due

    def _release_holds_in(self, session: Session, tail: "Tail") -> None:
        """The MCP server may know the session by another name, but its answers are in the log."""
        with self._workspace(session).read_unchecked() as txn:
            held = txn.tables.memories.held() if txn.settings.mode == "on" else []
            ours = [each for each in held if tail.mentions(txn.tables.short_id(each.id))]
        for name in {each.provenance.session for each in ours}:
            if name and name != session.id:
                self.turn_ended(replace(session, id=name))

    def _save_notes(self, session: Session) -> None:
        # Also when read-only: they hold no content, and each prompt would repeat the last's hits.
        if self._workspace(session).settings().mode != "off":
            self._sessions.save(session)
