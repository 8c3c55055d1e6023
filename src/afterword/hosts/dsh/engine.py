"""The Harness engine: translates the shim's requests into calls on the turn policy."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from afterword.agent import event_capture
from afterword.agent.activity import Activity, in_second_person
from afterword.agent.backend import Backend
from afterword.agent.guard.calls import denial_message
from afterword.agent.host_profile import HostProfile
from afterword.agent.injection import Injection
from afterword.agent.inputs import HumanMessage, Request, Session
from afterword.agent.notices import Notice
from afterword.agent.session_state import MAX_OPEN_SESSIONS
from afterword.agent.start_hints import StartHints
from afterword.agent.tools.base import Question, ToolResult
from afterword.agent.turns import RecallOffer
from afterword.errors import AfterwordError, HostError, cause_of
from afterword.host_specs.dsh import HOST
from afterword.hosts.dsh import brain_hub
from afterword.hosts.dsh.manifest import PROTOCOL, manifest
from afterword.hosts.dsh.params import Params, inputs_of, session_of, settings_of
from afterword.hosts.dsh.protected_paths import NO_GUARD, protected_paths
from afterword.settings import Settings
from afterword.text.caches import put_bounded
from afterword.text.follow_ups import may_follow_up
from afterword.text.prompt_directives import PRIVATE_TURN_NOTICE

if TYPE_CHECKING:
    from afterword.agent.side_requests import SideRequests

# The shim's follow-up to a request may never come.
_MAX_UNANSWERED = 64
_PRIVATE_TURN = Notice("Memory: private turn", PRIVATE_TURN_NOTICE)

Result = dict[str, Any]


class Engine:
    """Handles the shim's requests for all sessions of one Harness process."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._turns = backend.turns(HostProfile(HOST))
        self._jobs = backend.start_jobs(HOST)
        self._undelivered: dict[object, Injection] = {}
        self._offers: dict[object, RecallOffer] = {}
        self._in_turn: dict[str, Session] = {}
        self._hinted: dict[str, None] = {}
        self._is_scripted = False
        self._had_only_calls = False

    def handle(self, request_id: object, method: str, params: Params) -> Result:
        """Dispatch one request and return its result.

        Raises AfterwordError, or KeyError, TypeError or ValueError for a malformed request.
        """
        with self._backend.request():
            return self._dispatch(request_id, method, params)

    def after_reply(self, method: str) -> None:
        """Do the work that no turn should wait for. Its errors surface in the next request."""
        self._jobs.capture.write_usage(self._turns.usage.take())
        if method == "question" or (method == "step" and self._had_only_calls):
            return
        with suppress(AfterwordError), self._backend.request():
            if method in ("hello", "step"):
                self._backend.record_capture_settings()
            if method == "hello" and self._backend.is_in_use():
                self._jobs.harvest()
            if method in ("step", "tool", "command"):
                self._jobs.harvest_after_unlock()
            if method in ("hello", "step", "tool", "command") and self._backend.is_in_use():
                self._jobs.embed()
                for session in self._in_turn.values():
                    self._jobs.follow_commits(session.start or session.cwd)

    def close(self) -> None:
        for session in self._in_turn.values():
            with suppress(AfterwordError):
                self._turns.turn_ended(session)
        self._jobs.capture.write_usage(self._turns.usage.take_all())
        self._jobs.close()
        # Last, when the turns are stored.
        self._turns.distill.close()

    def _dispatch(self, request_id: object, method: str, params: Params) -> Result:
        match method:
            case "hello":
                return self._hello(params)
            case "check":
                return self._check()
            case "step":
                return self._step(request_id, params)
            case "delivered":
                if injection := self._undelivered.pop(params["request"], None):
                    self._turns.delivered(injection)
                elif offer := self._offers.pop(params["request"], None):
                    injection = self._turns.accepted(offer, params["handles"])
                    return self._activity_result(injection, params)
            case "offer":
                return self._offer(request_id, params)
            case "question":
                return {"reason": self._turns.question(session_of(params), params["command"])}
            case "guard":
                protected = protected_paths(self._backend.locations)
                cwd = Path(params["cwd"])
                return {
                    "denial": denial_message(
                        params["name"], params.get("arguments"), cwd, protected
                    )
                }
            case "hub_status":
                return {
                    "in_use": self._backend.is_in_use(),
                    # Of all projects, since the Hub's request names none.
                    "count": self._backend.count_memories(HOST),
                }
            case "stopping":
                due = self._turns.stopping(
                    session_of(params), params["turn"], used_tools=params["used_tools"]
                )
                return _notices_result(due)
            case "turn_end":
                # Held memories belong to the directory that the turn worked in.
                session = session_of(params)
                session = self._in_turn.pop(session.id, session)
                self._turns.distill.turn_ended(session, params.get("provider"), params.get("model"))
                self._jobs.distill.watch(HOST, self._turns.distill.folders)
                self._turns.turn_ended(session)
            case "compacted":
                self._jobs.catch_up()
                self._turns.compacted(session_of(params))
            case "event":
                self._event(params)
            case "side_request":
                return self._side_request(request_id, params)
            case "side_answer":
                self._side_requests.answered(params["request"], params)
            case "tool":
                self._jobs.catch_up()
                call = (self._enter(params), params["name"], params.get("arguments"))
                approved = params.get("approved")
                self._turns.tools.unreported.clear()
                result = _call_result(lambda: self._turns.tools.call_tool(*call, approved))
                return result | _lines_result(self._turns.tools.unreported, params)
            case "command":
                self._jobs.catch_up()
                command = (session_of(params), params["name"], params["input"])
                result = _call_result(lambda: self._turns.tools.run_command(*command))
                if result["failed"]:
                    result["text"] = in_second_person(result["text"])
                return result
            case _:
                raise _protocol_mismatch()
        return {}

    def _hello(self, params: Params) -> Result:
        if params.get("protocol") != PROTOCOL:
            raise _protocol_mismatch()
        self._backend.set_host_settings(settings_of(params))
        caveat = NO_GUARD if params.get("unguarded") else None
        self._is_scripted = bool(params.get("scripted"))
        interactive = bool(params.get("interactive"))
        self._turns = self._backend.turns(HostProfile(HOST, interactive, caveat=caveat))
        protected = protected_paths(self._backend.locations)
        try:
            settings, is_in_use = self._backend.settings(), self._backend.is_in_use()
        except AfterwordError:
            # The first message reports the error, and the tools work once it is repaired.
            settings, is_in_use = Settings(), True
        return manifest(
            settings, is_in_use=is_in_use, is_interactive=interactive, protected=protected
        )

    def _check(self) -> Result:
        status = self._backend.library(HOST).status()
        return {"ok": status.fault is None, "detail": status.fault or status.library}

    def _step(self, request_id: object, params: Params) -> Result:
        session = self._enter(params)
        inputs = [each for message in params["messages"] for each in inputs_of(message, session)]
        self._had_only_calls = not any(isinstance(each, Request) for each in inputs)
        if not self._had_only_calls:
            # Wait for this session's own last turn only if the prompt may be a follow-up to it.
            is_follow_up = any(
                isinstance(x, HumanMessage) and may_follow_up(x.text) for x in inputs
            )
            self._jobs.catch_up(without=None if is_follow_up else session.id)
        recall = params.get("recall", True)
        # Calls begin no turn, or an engine that was replaced in the middle of one would forget its
        # `/nomem` and `#private`.
        number = None if self._had_only_calls else params["turn"]
        try:
            injection = self._turns.step(session, number, inputs, recall=recall)
        except Exception as error:
            if prompts := [each.text for each in inputs if isinstance(each, HumanMessage)]:
                notice = f"Memory: unavailable. {cause_of(error)}"
                self._turns.usage.failed(session, notice, prompts[-1])
            raise
        if recall and injection.notices:
            put_bounded(self._undelivered, request_id, injection, _MAX_UNANSWERED)
        elif recall:
            # The shim confirms only notices.
            self._turns.delivered(injection)
        is_private = self._turns.announces_privacy(session, inputs)
        notices = [*injection.notices, *[_PRIVATE_TURN] * is_private]
        return _notices_result(notices) | self._activity_result(injection, params, is_private)

    def _activity_result(
        self, injection: Injection, params: Params, is_private: bool = False
    ) -> Result:
        """Return the person's lines, with the one-time hints that are due, if a page shows them."""
        if not params.get("watched"):
            return {}
        session = injection.session
        lines = [*self._turns.activity_of(injection)]
        lines += [Activity("", PRIVATE_TURN_NOTICE)] * is_private
        # A pull may have brought the team's rule since the session began.
        if not session.subagent and (session.id not in self._hinted or injection.has_team_rule):
            put_bounded(self._hinted, session.id, None, MAX_OPEN_SESSIONS)
            # The step has its result, which a hint must not cost.
            with suppress(AfterwordError):
                if self._turns.sessions.settings(session).mode != "off":
                    hints = StartHints(self._turns.sessions, session)
                    lines += [Activity("", hints.text)] if hints.text else []
                    hints.record_shown()
        return _lines_result(lines, params)

    def _event(self, params: Params) -> None:
        session, event = session_of(params), params["event"]
        header = event_capture.header_of(
            HOST, session, params["session"], is_scripted=self._is_scripted
        )
        self._jobs.capture.observe(header, session.cwd, event)
        for reply in event_capture.replies_in(event):
            self._turns.usage.replied(session, reply)

    def _offer(self, request_id: object, params: Params) -> Result:
        session = session_of(params)
        self._jobs.catch_up(without=session.id)
        offer = self._turns.offer(session, params["query"])
        put_bounded(self._offers, request_id, offer, _MAX_UNANSWERED)
        return {"items": brain_hub.items(offer)}

    def _side_request(self, request_id: object, params: Params) -> Result:
        result = self._side_requests.poll(request_id, has_default=bool(params.get("has_default")))
        if isinstance(result, float):
            return {"wait_ms": round(result * 1000)}
        return result._asdict() if result else {}

    @cached_property
    def _side_requests(self) -> "SideRequests":
        return self._jobs.side_requests()

    def _enter(self, params: Params) -> Session:
        """Return the request's session, and record that it has a turn in progress."""
        session = session_of(params)
        self._in_turn[session.id] = session
        return session


def _notices_result(notices: Sequence[Notice]) -> Result:
    return {"notices": [{"summary": each.summary, "text": each.text} for each in notices]}


def _lines_result(lines: Iterable[Activity], params: Params) -> Result:
    return {"activity": [each._asdict() for each in lines]} if params.get("watched") else {}


def _call_result(run: Callable[[], ToolResult | Question]) -> Result:
    try:
        answer = run()
    except AfterwordError as error:
        return {"text": str(error), "failed": True}
    if isinstance(answer, Question):
        ask = {"reason": answer.reason, "token": answer.token}
        return {"text": answer.declined, "failed": False, "ask": ask}
    return {"text": answer.text, "failed": False}


def _protocol_mismatch() -> HostError:
    return HostError(
        "The plugin is from another release. Run `afterword install dsh` again, "
        "or add the package of this release."
    )
