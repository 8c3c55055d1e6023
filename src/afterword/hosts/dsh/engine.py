"""The Harness engine: translates the shim's requests into calls on the turn policy."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from afterword.agent.guard.calls import denial_message
from afterword.agent.jobs.manager import JobManager
from afterword.agent.notices import Notice
from afterword.agent.session_state import Session
from afterword.agent.tools.base import Question
from afterword.agent.turns import FileUse, HumanMessage, RecallOffer, Turns, TurnStep
from afterword.api.library import Library
from afterword.errors import AfterwordError, HostError
from afterword.history import distill
from afterword.hosts.dsh import brain_hub
from afterword.hosts.dsh.guard import NO_GUARD, protected_paths
from afterword.hosts.dsh.manifest import PROTOCOL, manifest
from afterword.hosts.dsh.params import (
    HOST,
    Params,
    header_of,
    input_of,
    replies_in,
    session_of,
    settings_of,
)
from afterword.records import Author, Caller, Message, State
from afterword.runtime.request import one_request
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.settings import Settings
from afterword.text.follow_ups import may_follow_up
from afterword.text.prompt_directives import PRIVATE_TURN_NOTICE, is_private

_MAX_UNANSWERED = 64

T = TypeVar("T")
Result = dict[str, Any]


class Engine:
    """Handles the shim's requests for all sessions of one Harness process."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._turns = Turns(runtime, HOST, interactive=False)
        self._jobs = JobManager(runtime, HOST)
        self._distilling: dict[object, tuple[Workspace, list[Message]]] = {}
        self._undelivered: dict[object, TurnStep] = {}
        self._offers: dict[object, RecallOffer] = {}
        self._in_turn: dict[str, Session] = {}
        self._is_scripted = False

    @one_request
    def handle(self, request_id: object, method: str, params: Params) -> Result:
        """Dispatch one request and return its result.

        Raises AfterwordError, or KeyError, TypeError or ValueError for a malformed request.
        """
        match method:
            case "hello":
                return self._hello(params)
            case "check":
                return self._check()
            case "step":
                return self._step(request_id, params)
            case "delivered":
                if step := self._undelivered.pop(params["request"], None):
                    self._turns.delivered(step)
                elif offer := self._offers.pop(params["request"], None):
                    self._turns.accepted(offer, brain_hub.hits_by_handle(offer, params["handles"]))
            case "offer":
                return self._offer(request_id, params)
            case "guard":
                protected = protected_paths(self._runtime.locations)
                cwd = Path(params["cwd"])
                return {
                    "denial": denial_message(
                        params["name"], params.get("arguments"), cwd, protected
                    )
                }
            case "hub_status":
                return {
                    "in_use": self._runtime.is_in_use(),
                    "count": brain_hub.count(self._workspace()),
                }
            case "stopping":
                due = self._turns.stopping(
                    session_of(params), params["turn"], used_tools=params["used_tools"]
                )
                return {"notices": [asdict(notice) for notice in due]}
            case "turn_end":
                # Held memories belong to the directory that the turn worked in.
                session = session_of(params)
                self._turns.turn_ended(self._in_turn.pop(session.id, session))
            case "compacted":
                self._jobs.catch_up()
                self._turns.compacted(session_of(params))
            case "event":
                header = header_of(params, is_scripted=self._is_scripted)
                self._jobs.capture.observe(header, session_of(params).cwd, params["event"])
                for reply in replies_in(params):
                    self._turns.usage.replied(session_of(params), reply)
            case "distill":
                return self._distill(request_id, params)
            case "distilled":
                if pending := self._distilling.pop(params["request"], None):
                    distill.queue_findings(*pending, params["text"])
            case "tool":
                self._jobs.catch_up()
                call = (self._enter(params), params["name"], params.get("arguments"))
                return _call_result(lambda: self._turns.call_tool(*call, params.get("approved")))
            case "command":
                self._jobs.catch_up()
                session, words = session_of(params), params["input"]
                return _call_result(lambda: self._turns.run_command(session, params["name"], words))
            case _:
                raise _protocol_mismatch()
        return {}

    @one_request
    def after_reply(self, method: str) -> None:
        """Do the work that no turn should wait for. Its errors surface in the next request."""
        self._jobs.capture.write_usage(self._turns.usage.take())
        with suppress(AfterwordError):
            if method in ("hello", "step"):
                self._runtime.record_capture_settings()
            if method == "hello" and self._runtime.is_in_use():
                self._jobs.harvest()
            if method in ("step", "tool", "command"):
                self._jobs.harvest_after_unlock()
            if method in ("hello", "step", "tool", "command") and self._runtime.is_in_use():
                self._jobs.embed()
                for session in self._in_turn.values():
                    self._jobs.follow_commits(session.start or session.cwd)

    def close(self) -> None:
        for session in self._in_turn.values():
            with suppress(AfterwordError):
                self._turns.turn_ended(session)
        self._jobs.capture.write_usage(self._turns.usage.take())
        self._jobs.close()

    def _hello(self, params: Params) -> Result:
        if params.get("protocol") != PROTOCOL:
            raise _protocol_mismatch()
        self._runtime.host_settings = settings_of(params)
        caveat = NO_GUARD if params.get("unguarded") else None
        self._is_scripted = bool(params.get("scripted"))
        interactive = bool(params.get("interactive"))
        self._turns = Turns(self._runtime, HOST, interactive=interactive, caveat=caveat)
        protected = protected_paths(self._runtime.locations)
        try:
            settings = self._runtime.layers().resolve()
            return manifest(settings, is_in_use=self._runtime.is_in_use(), protected=protected)
        except AfterwordError:
            # The first message reports the error, and the tools work once it is repaired.
            return manifest(Settings(), protected=protected)

    def _check(self) -> Result:
        status = Library(self._workspace()).status()
        return {"ok": status.fault is None, "detail": status.fault or status.library}

    def _step(self, request_id: object, params: Params) -> Result:
        inputs = [input_of(message) for message in params["messages"]]
        session = self._enter(params)
        if not all(isinstance(each, FileUse) for each in inputs):
            # Wait for this session's own last turn only if the prompt may be a follow-up to it.
            is_follow_up = any(
                isinstance(x, HumanMessage) and may_follow_up(x.text) for x in inputs
            )
            self._jobs.catch_up(without=None if is_follow_up else session.id)
        recall = params.get("recall", True)
        step = self._turns.step(session, params["turn"], inputs, recall=recall)
        if recall:
            _put_bounded(self._undelivered, request_id, step)
        notices = list(step.notices)
        if any(isinstance(each, HumanMessage) and is_private(each.text) for each in inputs):
            workspace = Workspace(
                self._runtime, session.start or session.cwd, Caller(Author.AGENT, HOST)
            )
            notices += [
                Notice.of("Memory: private turn", PRIVATE_TURN_NOTICE)
            ] * workspace.settings().captures
        return {"notices": [asdict(notice) for notice in notices]}

    def _offer(self, request_id: object, params: Params) -> Result:
        session = session_of(params)
        self._jobs.catch_up(without=session.id)
        offer = self._turns.offer(session, params["query"])
        _put_bounded(self._offers, request_id, offer)
        return {"items": brain_hub.items(offer)}

    def _distill(self, request_id: object, params: Params) -> Result:
        if not self._runtime.layers().resolve().distill:
            return {}
        header = header_of(params)
        self._jobs.catch_up()
        with self._runtime.database.read() as tables:
            # Read the messages again, since a purge may have run since they were captured.
            ids = [each.id for each in self._jobs.capture.latest_turn(header.session)]
            messages = [x for x in map(tables.messages.get, ids) if x and x.state is State.LIVE]
        if not messages:
            return {}
        caller = Caller(Author.AGENT, HOST, header.session)
        workspace = Workspace(self._runtime, Path(header.cwd or ""), caller)
        _put_bounded(self._distilling, request_id, (workspace, messages))
        return asdict(distill.request_for(messages))

    def _enter(self, params: Params) -> Session:
        """Return the request's session, and record that it has a turn in progress."""
        session = session_of(params)
        self._in_turn[session.id] = session
        return session

    def _workspace(self) -> Workspace:
        return Workspace(self._runtime, Path.home(), Caller(Author.AGENT, HOST))


def _put_bounded(unanswered: dict[object, T], request_id: object, value: T) -> None:
    """Keep `value` for the shim's follow-up request. That may never come, so evict the oldest."""
    unanswered[request_id] = value
    if len(unanswered) > _MAX_UNANSWERED:
        del unanswered[next(iter(unanswered))]


def _call_result(run: Callable[[], str | Question]) -> Result:
    try:
        answer = run()
    except AfterwordError as error:
        return {"text": str(error), "failed": True}
    if isinstance(answer, Question):
        ask = {"reason": answer.reason, "token": answer.token}
        return {"text": answer.declined, "failed": False, "ask": ask}
    return {"text": answer, "failed": False}


def _protocol_mismatch() -> HostError:
    return HostError(
        "The plugin is from another release. Run `afterword install dsh` again, "
        "or add the package of this release."
    )
