"""CPU time and memory of a harvest, on generated logs in the three hosts' formats and real ones."""

import json
import os
import random
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import zstandard

from benchmarks.replay.repository import Repository

MESSAGES = Path(__file__).parent / "data" / "candidates" / "development.jsonl"

LOG_BYTES = 500_000_000
CONVERSATION_SHARE = 0.1
PROJECTS = 12
# How many messages state something worth keeping, each of which costs a look at the queue.
NOTABLE_SHARE = 0.05

Turn = tuple[str, list[str], str, datetime]
"""The prompt, the tools' output, the reply and the time."""


class Writer:
    """Generates text: labelled messages, varied with words and code from Python's library."""

    def __init__(self) -> None:
        self.random = random.Random(1)
        files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        self._source = "".join(x.read_text(encoding="utf-8", errors="replace") for x in files)
        self._words = re.findall(r"[A-Za-z_]{5,30}", self._source)
        self._texts: dict[tuple[str, bool], list[str]] = {}
        for row in map(json.loads, MESSAGES.read_text(encoding="utf-8").splitlines()):
            self._texts.setdefault((row["role"], bool(row["keep"])), []).append(row["text"])

    def message(self, role: str) -> str:
        paragraphs = self.random.choice([1, 1, 2, 4] if role == "user" else [1, 3, 8, 20])
        parts = [self.random.choice(self._texts[role, False]) for _ in range(paragraphs)]
        if self.random.random() < NOTABLE_SHARE:
            parts[-1] = self.random.choice(self._texts[role, True])
        parts = [re.sub(r"[a-z]{6,}|\d+", self._varied, part) for part in parts]
        if self.random.random() < 0.25:
            parts.append(f"```python\n{self.code(self.random.randrange(200, 1500))}\n```")
        return "\n\n".join([f"`{self._word()}/{self._word()}.py`", *parts])

    def code(self, size: int) -> str:
        start = self.random.randrange(len(self._source) - size)
        return self._source[start : start + size]

    def id(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def _word(self) -> str:
        return self.random.choice(self._words)

    def _varied(self, match: re.Match[str]) -> str:
        if match[0].isdigit():
            return str(self.random.randrange(10 ** len(match[0])))
        return self._word() if self.random.random() < 0.4 else match[0]


def _blocks(text: str, kind: str = "text") -> list[dict]:
    return [{"type": kind, "text": text}]


def _harness(writer: Writer, session: str, cwd: str, turns: list[Turn]) -> Iterator[dict]:
    yield {"type": "session", "version": 4, "id": session, "cwd": cwd}
    numbers = count()

    def message(source: str, text: str) -> dict:
        return {"id": writer.id(), "source": {"kind": source}, "content": _blocks(text)}

    for prompt, outputs, reply, moment in turns:
        for kind, data in [
            ("turn/start", {}),
            ("user/message", message("user", prompt)),
            *(("tool/result", {"message": message("tool", output)}) for output in outputs),
            ("assistant/message", {"message": message("model", reply)}),
            ("turn/end", {}),
        ]:
            milliseconds = round(moment.timestamp() * 1000)
            yield {"type": kind, "seq": next(numbers), "time": milliseconds, "data": data}


def _claude_code(writer: Writer, session: str, cwd: str, turns: list[Turn]) -> Iterator[dict]:
    for prompt, outputs, reply, moment in turns:
        for role, content in [
            ("user", prompt),
            *(("user", [{"type": "tool_result", "content": output}]) for output in outputs),
            ("assistant", _blocks(reply)),
        ]:
            row = {"type": role, "uuid": writer.id(), "sessionId": session, "cwd": cwd}
            yield row | {"timestamp": moment.isoformat(), "message": {"content": content}}


def _codex(writer: Writer, session: str, cwd: str, turns: list[Turn]) -> Iterator[dict]:
    yield {"type": "session_meta", "payload": {"id": session, "cwd": cwd}}
    for prompt, outputs, reply, moment in turns:
        for kind, payload in [
            ("event_msg", {"type": "task_started", "turn_id": writer.id()}),
            ("event_msg", {"type": "user_message", "message": prompt}),
            *(("response_item", {"type": "function_call_output", "output": x}) for x in outputs),
            ("event_msg", {"type": "agent_message", "message": reply}),
            ("event_msg", {"type": "task_complete"}),
        ]:
            yield {"timestamp": moment.isoformat(), "type": kind, "payload": payload}


_FORMATS = (
    (".dsh/sessions/work/{}/session.v4.jsonl.zstd", _harness),
    (".claude/projects/work/{}.jsonl", _claude_code),
    (".codex/sessions/rollout-{}.jsonl", _codex),
)


def generate(home: Path, log_bytes: int) -> dict:
    """Write the logs, and return their counts. Sizes are before the Harness's compression."""
    writer, compressor = Writer(), zstandard.ZstdCompressor()
    moment = datetime.now(UTC) - timedelta(days=365)
    written = conversation_bytes = messages = files = 0
    while written < log_bytes:
        turns, expected = [], written
        for _ in range(writer.random.choice([3, 10, 30, 150])):
            prompt, reply = writer.message("user"), writer.message("assistant")
            conversation_bytes += len(prompt.encode()) + len(reply.encode())
            outputs = []
            while expected < conversation_bytes / CONVERSATION_SHARE:
                outputs.append(writer.code(writer.random.choice([200, 800, 2000, 8000])))
                expected += len(outputs[-1]) + 300
            expected += len(prompt.encode()) + len(reply.encode()) + 600
            moment += timedelta(minutes=10)
            turns.append((prompt, outputs, reply, moment))
        name, rows = _FORMATS[files % len(_FORMATS)]
        session, cwd = writer.id(), home / f"project-{writer.random.randrange(PROJECTS)}"
        path = home / name.format(session)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            for row in rows(writer, session, str(cwd), turns):
                line = json.dumps(row, ensure_ascii=False).encode() + b"\n"
                file.write(compressor.compress(line) if path.suffix == ".zstd" else line)
                written += len(line)
        files, messages = files + 1, messages + 2 * len(turns)
    return {
        "files": files,
        "messages": messages,
        "log_mb": written / 1e6,
        "conversation_mb": conversation_bytes / 1e6,
    }


def copy_real(home: Path, repositories: Sequence[Path]) -> dict:
    """Copy each repository's sessions to an empty project, so that no commits are read."""
    files = written = 0
    for number, folder in enumerate(repositories):
        project = home / f"project-{number}"
        project.mkdir()
        for log in Repository(folder).logs():
            path = log.path(home, project)
            written += path.write_bytes(log.moved("".join(log.lines), project).encode())
            files += 1
    return {"files": files, "log_mb": written / 1e6}


def _harvest(home: Path) -> dict:
    environment = {"HOME": str(home), "PATH": os.environ["PATH"], "AFTERWORD_MODEL": "none"}
    command = [sys.executable, "-m", "afterword", "harvest", "--yes", "--json"]
    start = time.perf_counter()
    with subprocess.Popen(command, env=environment, cwd=home, stdout=subprocess.PIPE) as child:
        report = json.loads(child.stdout.read())
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"The harvest failed: {report}")
    return report | {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_mb": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
    }


def measure(log_bytes: int = LOG_BYTES) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        # A child's peak memory starts at its parent's, so the generator runs apart.
        with ProcessPoolExecutor(1) as pool:
            logs = pool.submit(generate, home, log_bytes).result()
        first, second = _harvest(home), _harvest(home)
        library_bytes = sum(path.stat().st_size for path in home.rglob("library.db*"))
    if (first["messages"], first["gaps"], second["files"]) != (logs["messages"], 0, 0):
        raise RuntimeError(f"The harvests did not read what was written: {logs} {first} {second}")
    return {
        **logs,
        **{name: first[name] for name in ("candidates", "seconds", "cpu_seconds", "peak_mb")},
        "library_mb": library_bytes / 1e6,
        "second_run_seconds": second["seconds"],
    }


def measure_real(repositories: Sequence[Path]) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as pool:
            logs = pool.submit(copy_real, Path(folder), repositories).result()
        run = _harvest(Path(folder))
    if not run["messages"]:
        raise RuntimeError(f"The harvest read nothing: {logs} {run}")
    return {
        **logs,
        **{name: run[name] for name in ("messages", "cpu_seconds")},
        "cpu_seconds_for_200_mb": run["cpu_seconds"] * 200 / logs["log_mb"],
        # Not scaled: logs are read one at a time, so it does not grow with their number.
        "peak_mib": run["peak_mb"] * 1e6 / 2**20,
    }


def main() -> None:
    """Measure a harvest. The arguments are the bytes to generate, and any real repositories."""
    size, *repositories = sys.argv[1:] or [LOG_BYTES]
    figures = {"generated": measure(int(size))}
    if repositories:
        figures["real"] = measure_real([*map(Path, repositories)])
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
