"""Translates the shim's requests into calls on the turn policy."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from afterword.agent.background import Embedder, Harvester, Scribe
from afterword.agent.sessions import Session
from afterword.agent.tool import Question
from afterword.agent.turns import GoalRound, HumanMessage, Step, Turns
from afterword.errors import AfterwordError, HostError
from afterword.history import distill, harvest, logs
from afterword.history.recorder import identity_of
from afterword.hosts.dsh.manifest import PROTOCOL, manifest
from afterword.library import Library
from afterword.records import Author, Caller, Message
from afterword.runtime import Runtime, Workspace
from afterword.settings import Settings

HOST = "dsh"
_MAX_UNDELIVERED = 64

Params = Mapping[str, Any]
Result = dict[str, Any]


class Engine:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._turns = Turns(runtime, HOST, interactive=False)
        self._embedder = Embedder(runtime.locations)
        self._scribe = Scribe(runtime, self._embedder.wake)
        self._harvester = Harvester()
        self._distilling: dict[str, list[Message]] = {}
        self._undelivered: dict[object, Step] = {}
        self._in_turn: dict[str, Session] = {}

    def handle(self, request_id: object, method: str, params: Params) -> Result:
        """Raises AfterwordError, or KeyError, TypeError or ValueError for a malformed request."""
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
            case "stopping":
                due = self._turns.stopping(
                    _session(params), params["turn"], used_tools=params["used_tools"]
                )
                return {"notices": [asdict(notice) for notice in due]}
            case "turn_end":
                # The holds belong to the directory that the turn worked in.
                session = _session(params)
                self._turns.turn_ended(self._in_turn.pop(session.id, session))
            case "compacted":
                self._turns.compacted(_session(params))
            case "event":
                self._scribe.observe(_header(params), _session(params).cwd, params["event"])
            case "distill":
                return self._distill(params)
            case "distilled":
                messages = self._distilling.pop(params["session"]["id"], [])
                distill.take_answer(self._home_of(params), messages, params["text"])
            case "tool":
                call = (self._enter(params), params["name"], params.get("arguments"))
                return _answer(lambda: self._turns.call_tool(*call, params.get("approved")))
            case "command":
                session, words = _session(params), params["input"]
                return _answer(lambda: self._turns.run_command(session, params["name"], words))
            case _:
                raise _out_of_step()
        return {}

    def after_reply(self, method: str) -> None:
        """Work that no turn should wait for. Its faults show up in the next request."""
        with suppress(AfterwordError):
            if method in ("hello", "step"):
                self._runtime.note_switches()
            if method == "hello" and self._is_in_use() and self._runtime.database.exists():
                if self._runtime.layers().resolve().captures:
                    harvest.allow(self._runtime, HOST, time.time())
                self._harvester.start(self._runtime.host_settings)
            if method in ("hello", "step", "tool", "command") and self._is_in_use():
                meaning = self._runtime.meaning()
                if meaning and self._runtime.database.exists():
                    meaning.warm_up()
                    self._embedder.wake(meaning)

    def close(self) -> None:
        for session in self._in_turn.values():
            with suppress(AfterwordError):
                self._turns.turn_ended(session)
        self._harvester.stop()
        self._scribe.stop()
        self._embedder.stop()

    def _hello(self, params: Params) -> Result:
        if params.get("protocol") != PROTOCOL:
            raise _out_of_step()
        self._runtime.host_settings = params.get("settings") or {}
        self._turns = Turns(self._runtime, HOST, interactive=bool(params.get("interactive")))
        try:
            return manifest(self._runtime.layers().resolve(), is_in_use=self._is_in_use())
        except AfterwordError:
            # The first message reports the fault, and the tools work once it is mended.
            return manifest(Settings())

    def _check(self) -> Result:
        status = Library(self._workspace()).status()
        return {"ok": status.fault is None, "detail": status.fault or status.library}

    def _step(self, request_id: object, params: Params) -> Result:
        inputs = [_input(message) for message in params["messages"]]
        step = self._turns.step(self._enter(params), params["turn"], inputs)
        self._undelivered[request_id] = step
        if len(self._undelivered) > _MAX_UNDELIVERED:
            del self._undelivered[next(iter(self._undelivered))]
        return {"notices": [asdict(notice) for notice in step.notices]}

    def _distill(self, params: Params) -> Result:
        session = _session(params)
        messages = self._scribe.take_latest_turn(session.id)
        if not messages or not self._runtime.layers().resolve().distill:
            return {}
        self._distilling[session.id] = messages
        return asdict(distill.request_for(messages))

    def _home_of(self, params: Params) -> Workspace:
        header = _header(params)
        caller = Caller(Author.AGENT, HOST, header.session)
        return Workspace(self._runtime, Path(header.cwd or ""), caller)

    def _enter(self, params: Params) -> Session:
        session = _session(params)
        self._in_turn[session.id] = session
        return session

    def _is_in_use(self) -> bool:
        layers = self._runtime.layers()
        if layers.resolve().mode != "off":
            return True
        with self._runtime.database.reading() as tables:
            return "mode" not in layers.environment and tables.switches.any_project_is_on()

    def _workspace(self) -> Workspace:
        return Workspace(self._runtime, Path.home(), Caller(Author.AGENT, HOST))


def _session(params: Params) -> Session:
    session = params["session"]
    return Session(str(session["id"]), Path(session["cwd"]), bool(session.get("subagent")))


def _header(params: Params) -> logs.Header:
    session = params["session"]
    began_in = session.get("home") or session["cwd"]
    is_subagent = bool(session.get("subagent"))
    return logs.Header("dsh", str(session["id"]), began_in, is_subagent, session.get("parent"))


def _input(message: Params) -> HumanMessage | GoalRound:
    if message["kind"] == "user":
        # The same translation as capture will make of the message's event.
        data = {"id": message["id"], "source": {"kind": "user"}, "content": message["text"]}
        items = logs.harness_items({"type": "user/message", "time": time.time(), "data": data})
        said = next((item for item in items if isinstance(item, logs.Said)), None)
        return HumanMessage(message["id"], message["text"], identity_of(HOST, said) if said else ())
    goal = message["goal"]
    name = f"{goal['id']}/{goal['revision']}"
    return GoalRound(message["id"], name, goal["round"], goal.get("objective") or "")


def _answer(run: Callable[[], str | Question]) -> Result:
    try:
        answer = run()
    except AfterwordError as error:
        return {"text": str(error), "failed": True}
    if isinstance(answer, Question):
        queued = "The person did not agree through a prompt, so it stays queued for their review."
        return {"text": queued, "failed": False, "ask": asdict(answer)}
    return {"text": answer, "failed": False}


def _out_of_step() -> HostError:
    return HostError("The plugin is from another release. Run `afterword install dsh` again.")
