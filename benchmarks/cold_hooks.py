"""How long a host waits for a hook that no running server answers, in a large library."""

import json
import os
import subprocess
import sys
import time
import uuid
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import afterword
from benchmarks import engine, libraries, sandbox, timing
from benchmarks.libraries import PROJECT
from benchmarks.sandbox import BenchmarkError, Record
from benchmarks.speed import ENCODER
from benchmarks.timing import milliseconds, seconds
from benchmarks.workload import FULL, Workload

PROMPTS = 30
TRANSCRIPT_BYTES = 50 * 2**20
_IDLE_SECONDS = 1
_HOOK_SECONDS = 60


def measure(workload: Workload, scale: float, *, fresh: bool) -> Record:
    size = FULL.times(scale)
    built = libraries.synthetic(workload, size, fresh=fresh)
    prompts = workload.short_prompts(size, PROMPTS, "hooks")
    timing.compile_package()
    with libraries.copy_of(built, model=True):
        home = Path(os.environ["HOME"])
        _isolate_sockets(home)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        samples = {
            "keyword": _prompts(prompts, "keyword"),
            "codex": _prompts(prompts, "codex", host="codex"),
            "idle": _with_an_idle_model(prompts[:3]),
            "stop": _stops(prompts[:9], home / "transcript.jsonl", round(TRANSCRIPT_BYTES * scale)),
        }
        megabytes = (home / "transcript.jsonl").stat().st_size / 2**20
    spread = {f"{x}_p{p}": milliseconds(each, p) for x, each in samples.items() for p in (50, 95)}
    return {"size": str(size), "transcript_mb": megabytes, **spread}


def _isolate_sockets(home: Path) -> None:
    """Use a private cache folder, so that no other run shares an embedding socket."""
    cache = home / "cache" / "afterword"
    cache.mkdir(parents=True)
    (cache / "models").symlink_to(sandbox.MODELS_CACHE / "afterword" / "models")
    os.environ["XDG_CACHE_HOME"] = str(cache.parent)


def _with_an_idle_model(prompts: Sequence[str]) -> list[float]:
    with engine.running(AFTERWORD_MODEL_IDLE_SECONDS=str(_IDLE_SECONDS)) as started:
        started.hello()
        started.turn(prompts[0])
        idle = []
        for prompt in prompts:
            time.sleep(_IDLE_SECONDS)
            started.wait_for_end_of(ENCODER, 10)
            idle += _prompts([prompt], "idle")
    return idle


def _prompts(prompts: Iterable[str], name: str, host: str = "claude-code") -> list[float]:
    return [
        seconds(_hook, "UserPromptSubmit", f"{name}-{n // engine.TURNS_PER_SESSION}", x, host)
        for n, x in enumerate(prompts)
    ]


def _stops(prompts: Sequence[str], log: Path, size: int) -> list[float]:
    def say(role: str, content: object) -> None:
        row = {"type": role, "uuid": str(uuid.uuid4()), "sessionId": "long", "cwd": str(PROJECT)}
        row |= {"timestamp": datetime.now(UTC).isoformat(), "message": {"content": content}}
        with log.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def turn(prompt: str) -> None:
        say("user", prompt)
        say("user", [{"type": "tool_result", "content": "a line of output\n" * 3000}])
        say("assistant", [{"type": "text", "text": f"Done: {prompt}"}])

    turn("An earlier turn")
    while log.stat().st_size < size:
        turn("An earlier turn")
    _hook("SessionStart", "long")
    before, waits = _messages(), []
    for prompt in prompts:
        turn(prompt)
        waits.append(seconds(_hook, "Stop", "long", "", "claude-code", log))
    if _messages() - before < 2 * len(prompts):
        raise BenchmarkError("The stops did not capture their turns.")
    return waits


def _messages() -> int:
    with afterword.open(PROJECT) as library:
        return library.status().messages


def _hook(
    name: str,
    session: str,
    prompt: str = "",
    host: str = "claude-code",
    log: Path | None = None,
) -> None:
    event = {"hook_event_name": name, "session_id": session, "cwd": str(PROJECT), "prompt": prompt}
    done = subprocess.run(
        [sys.executable, "-P", "-m", "afterword.hosts.hooks", host],
        input=json.dumps(event | {"transcript_path": log and str(log)}),
        capture_output=True,
        encoding="utf-8",
        timeout=_HOOK_SECONDS,
    )
    if done.returncode or "afterword: " in done.stderr:
        raise BenchmarkError(f"The {name} hook failed: {done.stderr[-2000:]}")
