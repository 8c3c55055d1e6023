"""The turn policy: what memory does at each point of a conversation, in any host."""

import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import astuple, dataclass, field
from typing import TYPE_CHECKING

from afterword.agent import notices, private_turns
from afterword.agent.notices import Notice
from afterword.agent.session_state import (
    PersistedSessionState,
    Session,
    SessionStateCache,
    TurnState,
)
from afterword.agent.system_prompt import REMINDER
from afterword.agent.usage_recorder import HitSources, UsageRecorder, hit_sources
from afterword.api.reader import Reader
from afterword.errors import LibraryDamaged
from afterword.recall.pinned import OVER_BUDGET, pin_and_rule_hits
from afterword.recall.render import hit_line
from afterword.recall.token_budget import NO_LIMIT, Budget, Limit
from afterword.records import Author, Caller, Context, Hit
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.settings import Settings
from afterword.text.prompt_directives import is_private, parse_prompt, storable_text

# Write-path modules are imported where they are used, since a prompt's hook pays for each import.
if TYPE_CHECKING:
    from afterword.agent.tools.base import Question, Tool
    from afterword.api.library import Library

DEFAULT_REMIND_EVERY = 3
TYPICAL_SESSION_PROMPTS = 8
"""The session length, in prompts, that the `session_tokens` budget is sized for."""

# The share of a host's cap that a save notice's hits may use, so that its instructions and the
# recall still fit.
_SAVE_SHARE = 0.5


@dataclass(frozen=True)
class HumanMessage:
    """A message from the person."""

    id: str
    text: str
    identity: tuple[str, ...] = ()
    """The key that will identify it in history, so that a memory can link back to it."""
    typed: str = ""
    """The text including `<private>` sections, where `text` has them removed."""


@dataclass(frozen=True)
class GoalRound:
    """One round of a goal that the host pursues without a message from the person."""

    id: str
    goal: str
    """Identifies the goal and its revision."""
    round: int
    objective: str


@dataclass(frozen=True)
class FileUse:
    """A file that the agent has just read, edited or written."""

    id: str
    path: str


@dataclass(frozen=True)
class TurnStep:
    """The notices for the next model request. They count as shown once `delivered` is called."""

    session: Session
    notices: list[Notice]
    persisted: PersistedSessionState
    hits: list[Hit] = field(default_factory=list)
    sources: HitSources = field(default_factory=dict)

    def add(
        self, notice: Notice, hits: Sequence[Hit] = (), sources: HitSources | None = None
    ) -> None:
        self.notices.append(notice)
        self.hits.extend(hits)
        self.sources.update(sources or {})
        self.persisted.record_shown(hits, self.sources, notice.text)


@dataclass(frozen=True)
class RecallOffer:
    """Recall results for a host that selects among them. Only `accepted` hits count as shown."""

    session: Session
    hits: Sequence[Hit]
    sources: HitSources
    failure: str
    """The failure message if a source could not be searched, or else empty."""


class Turns:
    """The turn policy for one host's sessions.

    Every method can raise AfterwordError, which the host reports as memory being unavailable.
    """

    def __init__(
        self,
        runtime: Runtime,
        host: str,
        *,
        interactive: bool,
        caveat: Notice | None = None,
        cap: Limit = NO_LIMIT,
    ) -> None:
        """A `caveat` about the host is each session's first notice. `cap` bounds each step."""
        self._cap = cap
        self._caveat = caveat
        self._runtime = runtime
        self._host = host
        self._host_is_interactive = interactive
        self._sessions = SessionStateCache(runtime.database)
        self.usage = UsageRecorder(host)

    def step(
        self,
        session: Session,
        number: int,
        inputs: Sequence[HumanMessage | GoalRound | FileUse],
        *,
        recall: bool = True,
    ) -> TurnStep:
        """Process new inputs, and return the notices for the next model request.

        `recall` is off for a host that gets its recall through `offer`.
        """
        try:
            return self._step(session, number, inputs, recall=recall)
        except LibraryDamaged as error:
            # Any read can hit the damage before the save is reached.
            from afterword.maintenance.queued_saves import queue

            seen = self._sessions.state(session).turn.seen_messages
            typed = (x for x in inputs if isinstance(x, HumanMessage) and x.id not in seen)
            facts = [fact for x in typed if (fact := parse_prompt(x.text).fact)]
            if session.subagent or not facts:
                raise
            for fact in facts:
                queue(self._workspace(session, Author.PERSON), fact, error)
            raise LibraryDamaged(f"{error} That also stores the fact, which is queued.") from error

    def _step(
        self,
        session: Session,
        number: int,
        inputs: Sequence[HumanMessage | GoalRound | FileUse],
        *,
        recall: bool,
    ) -> TurnStep:
        state = self._sessions.state(session)
        is_new = state.turn.number != number
        if is_new:
            state.turn = TurnState(number)
            state.turns_since_save += 1
        typed = [x.typed or x.text for x in inputs if isinstance(x, HumanMessage)]
        if (typed or is_new) and not session.subagent:
            state.turn.is_private |= any(is_private(storable_text(x)) for x in typed)
            workspace = self._workspace(session)
            private_turns.record_prompt(workspace, typed, is_private_turn=state.turn.is_private)
        step = TurnStep(session, [], deepcopy(state.persisted))
        for each in inputs:
            if session.subagent or each.id in state.turn.seen_messages:
                continue
            if isinstance(each, HumanMessage):
                self._on_message(step, state.turn, each, recall=recall)
            elif recall and isinstance(each, GoalRound):
                self._on_goal_round(step, state.turn, each)
            # Marked last, so that a message whose handling failed can be sent again.
            state.turn.seen_messages.add(each.id)
        paths = [each.path for each in inputs if isinstance(each, FileUse)]
        if paths and recall and not session.subagent:
            self._on_files(step, state.turn, paths)
        return step

    def offer(self, session: Session, prompt: str) -> RecallOffer:
        """Return the hits that `step` would recall for the prompt, without counting them shown."""
        step = TurnStep(session, [], deepcopy(self._sessions.state(session).persisted))
        context = self._recall(step, prompt)
        self.usage.prompted(session, context, prompt)
        return RecallOffer(session, step.hits, step.sources, notices.failure_line(context))

    def accepted(self, offer: RecallOffer, hits: Sequence[Hit]) -> None:
        """Record the hits that the host selected from an offer as shown."""
        text = "\n".join(map(hit_line, hits))
        self.usage.delivered(offer.session, text, hits, offer.sources)
        persisted = self._sessions.state(offer.session).persisted
        persisted.record_shown(hits, offer.sources, text)
        persisted.briefed = True
        persisted.prompts += 1
        self._save_state(offer.session)

    def delivered(self, step: TurnStep) -> None:
        """Commit a step's session state, once its notices have reached the host."""
        self.usage.delivered(
            step.session, notices.join_notices(step.notices), step.hits, step.sources
        )
        state = self._sessions.state(step.session)
        if state.persisted != step.persisted:
            state.persisted = step.persisted
            self._save_state(step.session)

    def stopping(self, session: Session, number: int, *, used_tools: bool) -> list[Notice]:
        """Return the save reminder, if one is due."""
        state = self._sessions.state(session)
        turn = state.turn
        if turn.number != number or turn.has_reminded:
            return []
        settings = self._workspace(session).settings()
        if turn.goal_round is not None:
            every = settings.goal_remind_every
            is_due = every > 0 and turn.goal_round % every == 0
        else:
            every = self._remind_every(settings)
            is_due = 0 < every <= state.turns_since_save and used_tools and not turn.has_saved
        if not is_due or settings.mode != "on":
            return []
        turn.has_reminded, state.turns_since_save = True, 0
        return [Notice("Memory: save check", REMINDER)]

    def turn_ended(self, session: Session) -> None:
        """Reset the turn state, update the privacy markers and release held memories."""
        state = self._sessions.state(session)
        if state.turn.has_saved:
            state.turns_since_save = 0
        state.turn = TurnState()
        private_turns.record_stop(self._workspace(session))
        self._library(session).release_holds()

    def compacted(self, session: Session) -> None:
        """Forget what was injected, since a compaction may have removed it from the context."""
        persisted = self._sessions.state(session).persisted
        persisted.shown.clear()
        persisted.goals.clear()
        persisted.briefed, persisted.prompts, persisted.tokens = False, 0, 0
        persisted.compacted_at = time.time()
        self._save_state(session)

    def call_tool(
        self, session: Session, name: str, arguments: object, approved: str | None = None
    ) -> "str | Question":
        """Run a tool by name.

        If it returns a Question, the host asks the person. If they agree, call again with its token
        as `approved`.
        """
        from afterword.agent.tools.default import find_tool

        tool = find_tool(name, self._runtime.layers().resolve())
        return self.run_tool(session, tool, arguments, approved)

    def run_tool(
        self, session: Session, tool: "Tool", arguments: object, approved: str | None = None
    ) -> "str | Question":
        """Like `call_tool`, for a tool that the host chose and need not have offered the model."""
        library = self._library(session)
        values = tool.validate(arguments)
        shown: Mapping[str, str] = {}
        if tool.question is not None:
            library.workspace.require_mode_on()
            library = self._library(session, Author.PERSON)
            question = tool.question(library, **values)
            if approved != question.token:
                return question
            shown = question.shown
        with library.as_shown(shown):
            answer = tool.handler(library, **values)
        self._sessions.state(session).turn.has_saved |= tool.stores
        self._record_tool_usage(session, answer)
        return answer

    def run_command(self, session: Session, name: str, words: str) -> str:
        from afterword.agent.slash_commands import find_command

        return find_command(name).run(self._library(session, Author.PERSON), words)

    def _record_tool_usage(self, session: Session, answer: str) -> None:
        from afterword.agent.tools.base import Answer

        if not isinstance(answer, Answer):
            self.usage.answered(session, answer)
        elif answer.found is None:
            self.usage.answered(session, answer, opened=answer.opened)
        else:
            self.usage.searched(session, answer, answer.found)

    def _on_message(
        self, step: TurnStep, turn: TurnState, message: HumanMessage, *, recall: bool
    ) -> None:
        text = message.text
        prompt = parse_prompt(text)
        if not prompt.query and prompt.fact is None and not prompt.skips_recall:
            return
        turn.message, turn.message_identity = text, message.identity
        save_index = len(step.notices)
        if prompt.fact is not None:
            person_library = self._library(step.session, Author.PERSON)
            share = Limit(*(each * _SAVE_SHARE for each in astuple(self._cap)))
            notice, hits = notices.hold_fact(person_library, prompt.fact, share)
            turn.has_saved |= bool(hits)
            # Added before recall, so that recall skips these hits. It is moved to the end below.
            step.add(notice, hits, {hit.id: ("save",) for hit in hits})
        if recall:
            self.usage.prompted(step.session, self._recall(step, text), text, message.identity)
        elif not prompt.skips_recall:
            self._warn_if_over_budget(step)
        if prompt.fact is not None:
            step.notices.append(step.notices.pop(save_index))

    def _on_goal_round(self, step: TurnStep, turn: TurnState, goal: GoalRound) -> None:
        turn.goal_round = goal.round
        settings = self._workspace(step.session).settings()
        is_first = goal.goal not in step.persisted.goals
        is_scheduled = goal.round == 1 or goal.round % settings.goal_recall_every == 0
        if {"first": is_first, "every": is_scheduled, "off": False}[settings.goal_recall]:
            step.persisted.goals.extend([goal.goal] * is_first)
            self.usage.prompted(step.session, self._recall(step, goal.objective))

    def _on_files(self, step: TurnStep, turn: TurnState, paths: Sequence[str]) -> None:
        if turn.message is not None and parse_prompt(turn.message).skips_recall:
            return
        context = self._reader(step.session).context_at(
            "files", paths=paths, shown=step.persisted.shown, budget=self._budget(step)
        )
        if context.hits:
            files = "this file" if len(set(paths)) == 1 else "these files"
            summary = f"Memory: {len(context.hits)} about {files}"
            self._show(step, Notice.of(summary, context.text), context)

    def _recall(self, step: TurnStep, prompt: str) -> Context:
        library, persisted = self._reader(step.session), step.persisted
        persisted.prompts += 1
        context = library.context(prompt, shown=persisted.shown, budget=self._budget(step))
        if context.status != "off":
            if self._caveat and not persisted.greeted:
                step.add(self._caveat)
            greeting = "" if persisted.greeted else notices.greeting(library)
            self._show(step, notices.recall_notice(context, greeting), context)
            persisted.greeted = True
        if context.status in ("found", "no match"):
            self._inject_start_context(step)
        return context

    def _inject_start_context(self, step: TurnStep) -> None:
        """Inject the session-start context: once, and again after each compaction."""
        if not step.persisted.briefed:
            step.persisted.briefed = True
            context = self._reader(step.session).context_at(
                "start", shown=step.persisted.shown, budget=self._budget(step)
            )
            if context.text:
                self._show(step, notices.start_notice(context), context)

    def _show(self, step: TurnStep, notice: Notice, context: Context) -> None:
        step.add(notice, context.hits, hit_sources(context))
        if context.warning:
            step.persisted.shown[OVER_BUDGET] = context.warning

    def _budget(self, step: TurnStep) -> Budget:
        allowance = self._workspace(step.session).settings().session_tokens
        remaining_tokens = (
            allowance * max(1, step.persisted.prompts / TYPICAL_SESSION_PROMPTS)
            - step.persisted.tokens
        )
        return Budget(self._cap.minus(notices.join_notices(step.notices)), remaining_tokens)

    def _warn_if_over_budget(self, step: TurnStep) -> None:
        """Add the over-budget warning as a notice of its own, since an offer carries only hits."""
        with self._workspace(step.session).read_unchecked() as txn:
            if not txn.settings.recalls:
                return
            _, warning = pin_and_rule_hits(txn.tables, txn.view, txn.settings, step.persisted.shown)
        if warning and step.persisted.shown.get(OVER_BUDGET) != warning:
            step.notices.append(Notice.of("Memory: over budget", warning))
            step.persisted.shown[OVER_BUDGET] = warning

    def _save_state(self, session: Session) -> None:
        if self._workspace(session).settings().mode == "on":
            self._sessions.save(session)

    def _reader(self, session: Session) -> Reader:
        return Reader(self._workspace(session))

    def _library(self, session: Session, author: Author = Author.AGENT) -> "Library":
        from afterword.api.library import Library

        return Library(self._workspace(session, author))

    def _workspace(self, session: Session, author: Author = Author.AGENT) -> Workspace:
        is_interactive = self._is_interactive(self._runtime.layers().resolve())
        state = self._sessions.state(session)
        message_text = state.turn.message if is_interactive else None
        prompt, compacted_at = state.turn.message_identity, state.persisted.compacted_at
        caller = Caller(
            author, self._host, session.id, message_text, prompt, compacted_at, session.acts_for
        )
        return Workspace(self._runtime, session.cwd, caller, session.at, session.start)

    def _is_interactive(self, settings: Settings) -> bool:
        return self._host_is_interactive if settings.interactive is None else settings.interactive

    def _remind_every(self, settings: Settings) -> int:
        if settings.remind_every is not None:
            return settings.remind_every
        # Where a program takes the last reply as the answer, a reply to the reminder would be it.
        is_read_by_person = self._host_is_interactive and self._is_interactive(settings)
        return DEFAULT_REMIND_EVERY if is_read_by_person else 0
