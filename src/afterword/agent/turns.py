"""The turn policy: what memory does at each point of a conversation, in any host."""

import math
import time
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from afterword.agent import (
    activity,
    auto_recall,
    log_capture,
    privacy_markers,
    remember_prefix,
    tool_events,
)
from afterword.agent.distill_scheduler import DistillScheduler
from afterword.agent.host_profile import HostProfile
from afterword.agent.injection import Injection
from afterword.agent.inputs import (
    AgentAction,
    GoalRound,
    HumanMessage,
    Inputs,
    Request,
    Session,
    ToolCall,
)
from afterword.agent.notices import Notice, failure_line
from afterword.agent.session_state import OpenSessions, PersistedSessionState, TurnState
from afterword.agent.system_prompt import rules_text
from afterword.agent.usage_recorder import HitSources, UsageRecorder, reassign_mcp_calls
from afterword.errors import LibraryDamaged
from afterword.recall.render import hit_line
from afterword.records import Hit
from afterword.runtime.resources import Runtime
from afterword.text.prompt_directives import is_private, parse_prompt

# What a prompt does not need is imported where it is used, since its hook pays for each import.
if TYPE_CHECKING:
    from afterword.agent.reported_turns import ReportedTurns
    from afterword.agent.tools.dispatch import Dispatcher


class RecallOffer(NamedTuple):
    """Recall results for a host that selects among them. Only `accepted` hits count as shown."""

    session: Session
    hits: Sequence[Hit]
    lines: Mapping[str, str]
    """Each hit as the model would be shown it, by id."""
    sources: HitSources
    triggers: Mapping[str, str]
    failure: str
    """The failure message if a source could not be searched, or else empty."""


class Turns:
    """The turn policy for one host's sessions: a method for each event, in the order they occur.

    Every method can raise AfterwordError, which the host reports as memory being unavailable.
    """

    def __init__(self, runtime: Runtime, host: HostProfile) -> None:
        self._runtime = runtime
        self._host = host
        self.sessions = OpenSessions(runtime, host)
        self.usage = UsageRecorder(host.name)
        self.distill = DistillScheduler(self.sessions)

    @cached_property
    def tools(self) -> "Dispatcher":
        from afterword.agent.tools.dispatch import Dispatcher

        return Dispatcher(self.sessions, self.usage)

    @cached_property
    def reported(self) -> "ReportedTurns":
        from afterword.agent.reported_turns import ReportedTurns

        return ReportedTurns(self.sessions)

    def started(self, session: Session, *, has_rules: bool) -> Injection:
        """Return a session's opening notices, for a host that reports its start.

        `has_rules` is whether the host gives the model the rules in some other way.
        """
        log_capture.record_session(self.sessions, session)
        injection = self._new_injection(session)
        settings = self.sessions.settings(session)
        if settings.mode == "off":
            return injection
        log_capture.begin(self.sessions, injection.persisted, settings)
        if embedder := self._runtime.embedder():
            embedder.warm_up()
        if not (has_rules or injection.persisted.has_rules):
            injection.add(Notice("Memory: rules", rules_text(settings), has_heading=False))
            injection.persisted.has_rules = True
        if settings.auto_recall:
            auto_recall.at_session_start(self.sessions, injection)
        self.usage.fired(injection)
        return injection

    def without_context(self, start: Injection) -> Injection:
        """Return an empty injection in place of a session's start, which is then still due."""
        injection = self._new_injection(start.session)
        injection.persisted.read_until = start.persisted.read_until
        return injection

    def step(
        self, session: Session, number: int | None, inputs: Inputs, *, recall: bool = True
    ) -> Injection:
        """Process new inputs, and return the injection for the next model request.

        `number` identifies the turn. Without one, a `Request` begins a turn. `recall` is off for a
        host that gets its recall through `offer`.
        """
        if self._host.captures_from_log:
            privacy_markers.count_for_log(self.sessions, session, inputs)
        try:
            return self._step(session, number, inputs, recall=recall)
        except LibraryDamaged as error:
            # Any read can hit the damage before the save is reached.
            if session.subagent or not remember_prefix.queue_facts(
                self.sessions, session, inputs, error
            ):
                raise
            raise LibraryDamaged(f"{error} That also stores the fact, which is queued.") from error

    def awaits_first_call(self, session: Session) -> bool:
        """Whether the next `ToolCall` is its turn's first, and so needs what the agent said."""
        return not self.sessions.state(session).turn.has_called

    def with_logged_words(self, session: Session, log: Path | None, inputs: Inputs) -> Inputs:
        """Add to a tool call's inputs what the agent said before its first call, from the log.

        A log that lags is read again at the next few events.
        """
        state = self.sessions.state(session)
        turn = state.turn
        if not (log and turn.log_reads_left) or session.subagent or state.persisted.skips_recall:
            return inputs
        logged = log_capture.turn_so_far(log, state.persisted.read_until)
        turn.log_reads_left = 0 if logged.said or logged.has_call else turn.log_reads_left - 1
        # Another process may have had the prompt.
        turn.request = turn.request or parse_prompt(logged.prompt).query
        if not logged.said:
            return inputs
        if not turn.has_called and isinstance(first := inputs[0], ToolCall):
            return [replace(first, said=logged.said), *inputs[1:]]
        said = logged.said[-tool_events.MAX_SUBJECT_CHARACTERS :]
        return [AgentAction("first call", said), *inputs]

    def question(self, session: Session, command: str) -> str:
        """Return what to ask the person before a command that they have forbidden, or "".

        Each prohibition is asked about once a session, and only if a person can answer.
        """
        settings = self._runtime.layers().resolve()
        if not (self._host.is_interactive and self._host.has_person(settings)):
            return ""
        text = tool_events.command_text(command)
        hit = auto_recall.prohibition_to_ask(self.sessions, session, text)
        if hit is None:
            return ""
        self.usage.asked(session, hit)
        return f"Memory: this command may be one that you ruled out. {hit_line(hit)}"

    def withdraw_question(self, session: Session) -> None:
        """Count the latest question as not asked, since it did not reach the host in time."""
        owner = self.sessions.top_level(session)
        state = self.sessions.state(owner)
        state.persisted.asked = [x for x in state.persisted.asked if x not in state.last_asked]
        self.sessions.save(owner, can_defer=True)

    def announces_privacy(self, session: Session, inputs: Inputs) -> bool:
        """Whether to tell the person that these inputs keep the turn out of history."""
        is_marked = any(isinstance(x, HumanMessage) and is_private(x.text) for x in inputs)
        return is_marked and self.sessions.settings(session).captures

    def activity_of(self, injection: Injection) -> list[activity.Activity]:
        """Return the lines that tell the person what was saved, refused and recalled."""
        hits = injection.recalled
        if (
            hits
            and not self._host.is_scripted
            and self.sessions.settings(injection.session).show_recall
        ):
            return [*injection.saves, activity.recalled(hits)]
        return injection.saves

    def delivered(self, injection: Injection) -> None:
        """Commit an injection's session state, once its notices have reached the host."""
        session = injection.session
        self.usage.delivered(injection)
        state = self.sessions.state(session)
        if state.persisted != injection.persisted:
            state.persisted = injection.persisted
            self.sessions.save(session, can_defer=True)

    def offer(self, session: Session, prompt: str) -> RecallOffer:
        """Return the hits that `step` would recall for the prompt, without counting them shown."""
        injection = self._new_injection(session)
        context = auto_recall.for_prompt(self.sessions, injection, prompt)
        self.usage.fired(injection)
        self.usage.prompted(session, context, prompt)
        lines = {hit.id: hit_line(hit) for hit in injection.hits}
        origins = injection.sources, injection.triggers
        return RecallOffer(session, injection.hits, lines, *origins, failure_line(context))

    def accepted(self, offer: RecallOffer, ids: Container[str]) -> Injection:
        """Deliver the hits that the host selected from an offer, and return them."""
        hits = [hit for hit in offer.hits if hit.id in ids]
        # A new injection, since the session's state may have changed since the offer.
        injection = self._new_injection(offer.session)
        lines = "\n".join(offer.lines[hit.id] for hit in hits)
        injection.add(Notice("", lines, has_heading=False), hits, offer.sources)
        injection.triggers |= offer.triggers
        injection.persisted.briefed = True
        injection.persisted.prompts += 1
        self.delivered(injection)
        return injection

    def stopping(self, session: Session, number: int, *, used_tools: bool) -> list[Notice]:
        """Return the save reminder, if one is due."""
        from afterword.agent import save_reminder

        return save_reminder.for_live_turn(self.sessions, session, number, used_tools=used_tools)

    def stopped(
        self,
        session: Session,
        log: Path | None,
        reply: str,
        answer: Callable[[list[Notice]], None],
        *,
        is_continuation: bool,
    ) -> None:
        """Capture a turn from the session log and end it.

        `answer` gets the save reminder, or no notice, as soon as it is known whether one is due.
        """
        from afterword.agent import save_reminder
        from afterword.history.logs.fields import message_text

        # Only a server answers before it has read the log.
        stopped_at = time.time() if self._runtime.mode == "engine" else math.inf
        may_remind = not is_continuation and save_reminder.may_be_due(self.sessions, session)
        if not may_remind:
            answer([])
        reply = message_text([reply], "assistant")
        header = log_capture.await_header(self.sessions, session, log) if log else None
        if header and header.is_subagent:
            return
        persisted = self.sessions.state(session).persisted
        replies = [reply]
        if log and header:
            transcript, turn = log_capture.read(
                self.sessions, session, log, header, reply, stopped_at
            )
            due = []
            if turn and not is_continuation:
                tools = transcript.tail.tools
                due = save_reminder.for_logged_turn(self.sessions, session, turn, tools)
            if may_remind:
                answer(due)
            transcript, turn = log_capture.caught_up(
                self.sessions, session, transcript, turn, reply
            )
            tail = transcript.tail
            log_capture.capture(self.sessions, session, transcript, turn, reply)
            for other in log_capture.other_ids_with_holds(self.sessions, session, tail):
                self.turn_ended(replace(session, id=other))
            reassign_mcp_calls(self._runtime, self._host.name, session, tail.mentions)
            if turn:
                replies += [each.text for each in turn.messages if each.role == "assistant"]
        for text in dict.fromkeys(replies):
            self.usage.replied(session, text)
        if self.sessions.settings(session).mode == "on":
            self.turn_ended(session)
            self.distill.turn_ended(session)
        if persisted != self.sessions.state(session).stored:
            self.sessions.save(session)

    def turn_ended(self, session: Session) -> None:
        """Reset the turn state, update the privacy markers and release held memories."""
        state = self.sessions.state(session)
        if state.turn.has_saved:
            state.turns_since_save = 0
        state.turn = TurnState()
        self.usage.turn_ended(session)
        if state.persisted != state.stored:
            self.sessions.save(session)
        privacy_markers.record_stop(self.sessions.workspace(session))
        self.sessions.library(session).release_holds()

    def compacted(self, session: Session) -> None:
        """Forget what was injected before a compaction."""
        state = self.sessions.state(session)
        state.persisted.record_compaction()
        state.fired.clear()
        self.sessions.save(session)

    def cleared(self, session: Session) -> None:
        """Reset the session state after the host has cleared the conversation."""
        state = self.sessions.state(session)
        state.persisted = PersistedSessionState(read_until=state.persisted.read_until)
        self.compacted(session)

    def forked(self, session: Session, log: Path) -> None:
        """Count what the parent session was shown as shown in its fork, which has a new id."""
        from afterword.agent.forked_sessions import inherited_revisions

        persisted = self.sessions.state(session).persisted
        with self.sessions.workspace(session).read_unchecked() as txn:
            persisted.shown = inherited_revisions(txn, log) | persisted.shown
        persisted.greeted = persisted.briefed = persisted.has_rules = bool(persisted.shown)
        self.sessions.save(session)

    def _new_injection(self, session: Session) -> Injection:
        return Injection(session, self.sessions.state(session).persisted, self._host.cap)

    def _step(
        self, session: Session, number: int | None, inputs: Inputs, *, recall: bool
    ) -> Injection:
        state = self.sessions.state(session)
        requests = [each for each in inputs if isinstance(each, Request)]
        is_new_turn = bool(requests) if number is None else number != state.turn.number
        if is_new_turn:
            state.turn = TurnState(number)
            state.turns_since_save += 1
        if session.subagent:
            injection = self._new_injection(session)
            if recall and not self.sessions.skips_recall(session):
                # Whatever the host calls its task, the person did not type it.
                tasks = [x.text for x in requests if not isinstance(x, GoalRound)]
                auto_recall.for_subagent(self.sessions, injection, tasks)
        else:
            injection = self._on_requests(session, requests, is_new_turn=is_new_turn, recall=recall)
        if recall and not self.sessions.skips_recall(session):
            actions = tool_events.actions_of(inputs, state, session.cwd)
            auto_recall.for_actions(self.sessions, injection, actions)
        self.usage.fired(injection)
        # With `labels = "all"` the model repeats the status, so the person does see it.
        if not self._host.shows_status and self._runtime.layers().resolve().labels != "all":
            injection.notices = [notice for notice in injection.notices if notice.body]
        return injection

    def _on_requests(
        self, session: Session, requests: Sequence[Request], *, is_new_turn: bool, recall: bool
    ) -> Injection:
        state = self.sessions.state(session)
        turn, messages = state.turn, [x for x in requests if isinstance(x, HumanMessage)]
        if messages or is_new_turn:
            privacy_markers.record_prompt(self.sessions, session, messages)
            skips_recall = bool(messages) and parse_prompt(messages[-1].text).skips_recall
            if skips_recall != state.persisted.skips_recall:
                state.persisted.skips_recall = skips_recall
                # The turn's tool calls may be served by another process.
                self.sessions.save(session)
        injection = self._new_injection(session)
        for each in requests:
            if each.id in turn.seen_messages:
                continue
            if isinstance(each, HumanMessage):
                self._on_message(injection, turn, each, recall=recall)
            elif recall and isinstance(each, GoalRound):
                self._on_goal_round(injection, turn, each)
            # Marked last, so that a message whose handling failed can be sent again.
            turn.seen_messages.add(each.id)
        return injection

    def _on_message(
        self, injection: Injection, turn: TurnState, message: HumanMessage, *, recall: bool
    ) -> None:
        prompt = parse_prompt(message.text)
        if not prompt.query and prompt.fact is None and not prompt.skips_recall:
            return
        turn.message, turn.message_identity = message.text, message.identity
        turn.request = prompt.query
        save_index = len(injection.notices)
        if prompt.fact is not None:
            # Before recall, so that recall skips its hits. Its notice is moved to the end below.
            remember_prefix.hold_fact(self.sessions, injection, prompt.fact)
        if recall:
            context = auto_recall.for_prompt(self.sessions, injection, message.text)
            self.usage.prompted(injection.session, context, message.text, message.identity)
        elif not prompt.skips_recall:
            auto_recall.warn_if_over_budget(self.sessions, injection)
        if prompt.fact is not None:
            injection.notices.append(injection.notices.pop(save_index))

    def _on_goal_round(self, injection: Injection, turn: TurnState, goal: GoalRound) -> None:
        turn.goal_round, turn.request = goal.round, goal.objective
        if context := auto_recall.for_goal(self.sessions, injection, goal):
            self.usage.prompted(injection.session, context)
