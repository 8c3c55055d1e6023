"""Runs the real DeepSeek Harness against a scripted model on loopback.

    with Harness(folder) as harness:
        harness.mount(settings={"strict": True})
        turn = harness.run("Which port?", [ToolCall("memory_recall", {"query": "port"}), "8443."])
        assert turn.summaries == ["Memory: no match"]

Telemetry, session upload, web tools and the title request are switched off.
"""

import json
import os
import subprocess
import sys
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from deepseek_harness import DeepSeekHarness
from deepseek_harness.errors import TransportClosedError
from support import harness_runtimes as runtimes
from support.harness_model import Json, MockModel, ModelRequest, ScriptStep, ToolCall
from support.harness_turn import CommandResult, HeadlessRun, Turn

from afterword.hosts.dsh.patch_file import PatchFile

__all__ = ["ENGINE", "Harness", "ModelRequest", "ToolCall", "Turn", "wait_until"]

T = TypeVar("T")

TIMEOUT_SECONDS = 90.0
ENGINE = (sys.executable, "-P", "-m", "afterword.hosts.dsh")
SHIM = Path(str(files("afterword.hosts.dsh") / "bundle" / "index.js"))
CONTROL = Path(__file__).with_name("harness_control.js")

# Rows that contact a service or make model requests of their own.
OFFLINE_ROWS = (
    "desktop-product-telemetry",
    "plugin-package-inventory-deepseek",
    "product-analytics",
    "session-log-deepseek",
    "session-title-llm",
    "tool-web",
    "web-deepseek-api",
    "web-fetch-http",
    "web-search-deepseek",
)


def wait_until(condition: Callable[[], T], what: str) -> T:
    """Poll `condition`, and return its first true value. Raises TimeoutError."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)
    return value


class Harness:
    """Owns a scripted model and a Harness process, which starts on first use.

    `dsh_home` is its home and `cwd` is where new sessions start. The plugin gets there by the
    installer, before the start, or by `mount`, at any time.
    """

    def __init__(
        self,
        folder: Path,
        *,
        version: str = runtimes.CURRENT,
        profile: str = "sdk",
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.folder = folder.resolve()
        self.dsh_home = self.folder / "dsh"
        self.cwd = self.folder / "project"
        self.version = version
        self.profile = profile
        self.extra_env = dict(env or {})
        self._executable = str(runtimes.executable(version))
        self._cleanup = ExitStack()
        self._running = ExitStack()
        self._sdk: DeepSeekHarness | None = None
        self._events: dict[str, list[Json]] = defaultdict(list)

    def __enter__(self) -> Self:
        self.dsh_home.mkdir(parents=True, exist_ok=True)
        self.cwd.mkdir(exist_ok=True)
        self.model = self._cleanup.enter_context(MockModel())
        self._cleanup.callback(self.stop)
        return self

    def __exit__(self, *_exception: object) -> None:
        self._cleanup.close()

    # The process

    def start(self) -> DeepSeekHarness:
        """Start the Harness unless it runs already, and return the SDK's handle to it."""
        if self._sdk is None:
            sdk = DeepSeekHarness(
                _launch_args=self._sdk_arguments(),
                cwd=str(self.cwd),
                runtime_cwd=str(self.folder),
                env=self.env,
                initialize_timeout_seconds=TIMEOUT_SECONDS,
                request_timeout_seconds=TIMEOUT_SECONDS,
                shutdown_timeout_seconds=10.0,
            )
            sdk.client.start()
            # The SDK leaves these pipes open, which pytest reports as an error.
            self.process = sdk.client._proc
            self._running.callback(self.process.stdout.close)
            self._running.callback(self.process.stderr.close)
            self._running.callback(sdk.close)
            self._events = defaultdict(list)
            subscription = sdk.client.subscribe_notifications()
            threading.Thread(target=self._record, args=(subscription,), daemon=True).start()
            sdk.start()
            self._sdk = sdk
            # Every session's header names this folder, so its history belongs there.
            self.began_in = self.cwd
        return self._sdk

    def stop(self) -> None:
        """Shut the Harness down. The next use starts a new one, with nothing mounted."""
        self._sdk = None
        self._running.close()

    def mount(
        self,
        *,
        settings: Json | None = None,
        interactive: bool = False,
        command: Sequence[str] = ENGINE,
        module: Path = SHIM,
        **config: object,
    ) -> None:
        """Load the plugin with a new engine, in place of any mounted before.

        The engine gets the test's present HOME and AFTERWORD_ and XDG_ variables.
        With `interactive` the shim finds itself in what looks like the web profile.
        """
        self.reset()
        names = {*os.environ, *self._inherited_variables}
        wanted = ("HOME", "USERPROFILE", "AFTERWORD_", "XDG_")
        self._control(
            "mount",
            module=module.as_uri(),
            config={"command": list(command), "settings": settings or {}, **config},
            variables={name: os.environ.get(name) for name in names if name.startswith(wanted)},
            interactive=interactive,
        )

    def reset(self) -> None:
        """Unload what `mount` and `intercept` added, and wait for the engine to exit."""
        if self._sdk is not None and self.process.poll() is not None:
            self.stop()
        self._control("reset")

    # Sessions

    def run(
        self,
        prompt: str,
        script: Iterable[ScriptStep] = (),
        *,
        session_id: str | None = None,
        cwd: Path | None = None,
    ) -> Turn:
        """Send a prompt, and wait until the agent is idle. Each model request takes one step of
        the script. Pass `session_id` to continue a session, and `cwd` to work in that folder.
        """
        sdk = self.start()
        if session_id is None:
            session_id = self.new_session(cwd)
        elif cwd is not None:
            self.move(session_id, cwd)
        self.model.load(script)
        first = len(self.model.requests)
        # The SDK's request timeout does not cover the wait for the turn to end.
        watchdog = threading.Timer(TIMEOUT_SECONDS, self.process.kill)
        watchdog.start()
        try:
            events = sdk.run(prompt, session_id=session_id).events
        finally:
            watchdog.cancel()
        return Turn(session_id, self._requests(session_id, first), events)

    def new_session(self, cwd: Path | None = None) -> str:
        """Return the id of a new session. Older releases create it at its first prompt."""
        session_id = f"session-{uuid.uuid4().hex}"
        if self.version == runtimes.CURRENT:
            self.move(session_id, cwd or self.cwd)
        return session_id

    def move(self, session_id: str, cwd: Path) -> None:
        """Change the session's working directory."""
        self.start().client.set_working_directory(session_id, str(cwd))

    def resume(self, session_id: str) -> None:
        """Load a session from its log, after `stop`."""
        self.start().resume_session(session_id)

    def command(self, line: str, session_id: str | None = None) -> CommandResult:
        """Run a slash command as a person would, in a new session unless one is given."""
        result = self._control("command", session=session_id or self.new_session(), line=line)
        if result is None:
            raise LookupError(f"the Harness has no command for {line!r}")
        return CommandResult(result.get("text", ""), result["kind"] == "error")

    def compact(self, session_id: str) -> None:
        """Swap the session's messages for a summary."""
        self.model.load(["Summary."])
        result = self.command("/compact", session_id)
        if result.failed or not result.text.startswith("Compacted"):
            raise RuntimeError(f"nothing was compacted: {result.text}")

    def play_goal(
        self, objective: str, rounds: int, script: Iterable[ScriptStep] = ()
    ) -> list[Turn]:
        """Have the model set a goal in a new session. Returns the turn of each round.

        The script starts with round 1, and may complete the goal only in the last round.
        """
        goal = ToolCall("create_goal", {"objective": objective, "max_goal_rounds": rounds})
        session_id = self.run("Set a goal.", [goal, "The goal is set.", *script]).session_id
        return self.turns(session_id, 1 + rounds)[1:]

    def turns(self, session_id: str, count: int) -> list[Turn]:
        """Wait until the session has ended `count` turns since the start, and return them.

        For turns that no prompt starts, such as goal rounds and those of subagents.
        """
        events = self._events[session_id]

        def ends() -> list[int]:
            return [i + 1 for i, event in enumerate(events) if event["type"] == "turn/end"]

        wait_until(lambda: len(ends()) >= count, f"turn {count} of {session_id}")
        requests, turns = self._requests(session_id), []
        for start, end in zip([0, *ends()], ends()[:count], strict=False):
            steps = sum(event["type"] == "assistant/message" for event in events[start:end])
            turns.append(Turn(session_id, requests[:steps], events[start:end]))
            del requests[:steps]
        return turns

    # What other plugins and the person can do to a turn

    def intercept(
        self,
        action: Literal["reject", "cancel"],
        *,
        outermost: bool = False,
        after_others: bool = False,
    ) -> None:
        """Have another plugin stop the next step, before or after the rest of the chain."""
        self._control("intercept", action=action, outermost=outermost, afterOthers=after_others)

    def cancel(self, session_id: str) -> None:
        """Press stop. Call it from a script step or another thread."""
        self._control("cancel", session=session_id)

    def steer(
        self, session_id: str, text: str, *, kind: str = "user", message_id: str | None = None
    ) -> None:
        """Add a message to the running turn, from a script step. `kind` may be `plugin:other`."""
        message = {
            "id": message_id or str(uuid.uuid4()),
            "role": "user",
            "content": [{"type": "text", "text": text}],
            "source": {"kind": kind},
        }
        self._control("steer", session=session_id, message=message)

    def answer_approvals(self, verdict: Literal["allowed-once", "rejected"]) -> None:
        """Play the person at the approval prompt. `logs` gets what they were asked."""
        self._control("approvals", verdict=verdict)

    def manage(self, method: str, *arguments: object) -> Any:
        """Call the plugin manager, as the toggles in Settings → Plugins do."""
        return self._control("manage", method=method, args=arguments)

    def logs(self) -> list[str]:
        """Return what plugins have logged since the last `mount` or `reset`."""
        return self._control("logs")

    # Other profiles, each in a process of its own. They see only an installed plugin.

    def run_headless(
        self, prompt: str, script: Iterable[ScriptStep] = (), *, profile: str = "headless"
    ) -> HeadlessRun:
        self.model.load(script)
        first = len(self.model.requests)
        done = self.cli(*self._profile_arguments(profile), prompt)
        if done.returncode != 0:
            raise RuntimeError(f"dsh exited with {done.returncode}: {done.stderr}")
        return HeadlessRun(done.stdout.strip(), done.stderr, self.model.requests[first:])

    @contextmanager
    def web(self) -> Iterator[None]:
        """Run the web profile, without a browser."""
        with subprocess.Popen(
            self.web_command(),
            cwd=self.cwd,
            env={**os.environ, **self.env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process:
            try:
                yield
            finally:
                process.kill()

    def web_command(self, *options: str) -> list[str]:
        profile = self._profile_arguments("web")
        return [self._executable, *profile, *options, "--no-open", "--port", "0"]

    def cli(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Run `dsh` in this home, as in `cli("--profile", "sdk", "--dump-config")`."""
        return subprocess.run(
            [self._executable, *arguments],
            cwd=self.cwd,
            env={**os.environ, **self.env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
            check=False,
        )

    @property
    def env(self) -> dict[str, str]:
        """The variables that the Harness gets on top of this process's environment."""
        return {
            "DSH_HOME": str(self.dsh_home),
            "DSH_AGENTS_HOME": str(self.dsh_home / "agents-home"),
            "DSH_TELEMETRY_DISABLED": "1",
            "DEEPSEEK_API_KEY": "mock-key",
            "DEEPSEEK_BASE_URL": self.model.url,
            "DEEPSEEK_SEARCH_BASE_URL": self.model.url,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
            **self.extra_env,
        }

    def _profile_arguments(self, profile: str) -> tuple[str, ...]:
        offline = [{"id": row, "disabled": True} for row in OFFLINE_ROWS]
        return ("--profile", profile, "--patch", self._write("offline.yml", offline))

    def _sdk_arguments(self) -> tuple[str, ...]:
        self._inherited_variables = set(os.environ)
        config = {"portFile": str(self.folder / "control-port")}
        control = {"id": "test-control", "name": CONTROL.as_uri(), "config": config}
        if self.version != runtimes.WITHOUT_PROFILES:
            patch = self._write("control.yml", [{"insert": [control]}])
            return (self._executable, *self._profile_arguments(self.profile), "--patch", patch)
        # What its users do by hand: copy the installed row into their own list.
        commands = {"id": "commands", "name": "@deepseek-ai/dsh-commands"}
        installed = PatchFile.read(self.dsh_home / "cordis.patch.yml").inserted
        stock = Path(self._executable).with_name("cordis.yml").read_text(encoding="utf-8")
        added = "".join(f"- {json.dumps(row)}\n" for row in [commands, control, *installed])
        (self.folder / "cordis.yml").write_text(stock + added, encoding="utf-8")
        return (self._executable, str(self.folder / "cordis.yml"))

    def _write(self, name: str, patches: list[Json]) -> str:
        (self.folder / name).write_text(json.dumps(patches), encoding="utf-8")
        return str(self.folder / name)

    def _control(self, action_name: str, /, **arguments: object) -> Any:
        self.start()
        port = int((self.folder / "control-port").read_text(encoding="utf-8"))
        with closing(HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request("POST", f"/{action_name}", json.dumps(arguments))
            reply = json.load(connection.getresponse())
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply["result"]

    def _requests(self, session_id: str, first: int = 0) -> list[ModelRequest]:
        return [r for r in self.model.requests[first:] if r.session_id in (session_id, None)]

    def _record(self, subscription: Any) -> None:
        events = self._events
        with suppress(TransportClosedError):
            while True:
                notification = subscription.next()
                if notification.method == "session.event":
                    events[notification.payload["sessionId"]].append(notification.payload["event"])
