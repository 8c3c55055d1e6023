"""Installs a peer, and runs it offline with a home folder of its own."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import sandbox
from benchmarks.sandbox import BenchmarkError

MODEL = "Xenova/all-MiniLM-L6-v2"
FOLDER = sandbox.CACHE / "peers"
# Where Chroma looks for it, so that it never downloads its own copy.
MODEL_FOLDER = FOLDER / "home" / ".cache" / "chroma" / "onnx_models" / "all-MiniLM-L6-v2" / "onnx"

_MODEL_FILES = (
    "onnx/model.onnx",
    "config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.txt",
)
_MODEL_TOKENS = 256
_INSTALL_SECONDS = 900
_JOB_SECONDS = 3600
_SEARCH_SECONDS = 120

Ranking = Sequence[tuple[str, float]]


@dataclass(frozen=True)
class Peer:
    """Another memory product, at a pinned version."""

    name: str
    version: str
    adapter: str
    also_needs: tuple[str, ...]
    has_command: bool = False

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def folder(self) -> Path:
        return FOLDER / f"{self.name}-{self.version}"

    def rankings(
        self, texts: Mapping[str, str], queries: Sequence[str], limit: int, *, fresh: bool
    ) -> list[Ranking]:
        """Return the top `limit` refs and scores for each query. Cached on disk."""
        cached = self.folder / f"rankings-{sandbox.digest(texts, queries, limit)}.json"
        if fresh or not cached.exists():
            answer = self._work(self.store(texts, fresh=fresh), queries=queries, limit=limit)
            cached.write_text(json.dumps(answer["rankings"]), encoding="utf-8")
        return json.loads(cached.read_text(encoding="utf-8"))

    def store(self, texts: Mapping[str, str], *, fresh: bool) -> Path:
        """Return the folder of its store of `texts`, which are keyed by ref. Cached on disk."""
        store = self.folder / f"store-{sandbox.digest(texts)}"
        if fresh or not sandbox.is_built(store):
            sandbox.note(f"{self}: loading {len(texts):,} records")
            with sandbox.building(store):
                self._work(store, texts=texts)
        return store

    def warm_seconds(self, store: Path, queries: Sequence[str], limit: int) -> list[float]:
        """Each search's time, taken inside the peer's process."""
        return self._work(store, queries=queries, limit=limit, timed=True)["seconds"]

    def cold_seconds(self, store: Path, query: str, limit: int) -> float:
        """One search in a new process: by its command, or else by the smallest script."""
        started = time.perf_counter()
        if self.has_command:
            search = ["--palace", store, "search", "--results", str(limit), "--", query]
            self._run([self._program(self.name), *search], _SEARCH_SECONDS)
        else:
            self._work(store, queries=[query], limit=limit, timed=True)
        return time.perf_counter() - started

    def install(self) -> None:
        environment = self.folder / "environment"
        if not sandbox.is_built(environment):
            sandbox.note(f"{self}: installing")
            uv = [sys.executable, "-m", "uv", "--quiet"]
            packages = [f"{self.name}=={self.version}", *self.also_needs]
            # Compiled, as ours is, or its cold starts would be unfairly slow.
            install = ["pip", "install", "--compile-bytecode", "--python", environment, *packages]
            with sandbox.building(environment):
                for step in (["venv", "--python", sys.executable, environment], install):
                    _run_or_raise([*uv, *step], os.environ, _INSTALL_SECONDS)
        if not sandbox.is_built(MODEL_FOLDER):
            _fetch_model()

    def _work(self, store: Path, **job: object) -> dict[str, Any]:
        defaults = {"texts": {}, "queries": [], "timed": False}
        job = {"adapter": self.adapter, "store": str(store), **defaults, **job}
        with sandbox.scratch() as folder:
            files = folder / "job.json", folder / "answer.json"
            files[0].write_text(json.dumps(job), encoding="utf-8")
            driver = [self._program("python"), "-m", "benchmarks.peers.driver"]
            self._run([*driver, *files], _JOB_SECONDS)
            return json.loads(files[1].read_text(encoding="utf-8"))

    def _run(self, command: Sequence[str | Path], timeout: float) -> None:
        with _refusing_address() as nowhere:
            environment = {
                **{name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ},
                **sandbox.NO_TELEMETRY,
                **dict.fromkeys(("HOME", "USERPROFILE"), str(FOLDER / "home")),
                **dict.fromkeys(("http_proxy", "https_proxy", "OPENAI_BASE_URL"), nowhere),
                "BENCH_MODEL": str(MODEL_FOLDER),
                "FASTEMBED_CACHE_PATH": str(FOLDER / "home" / "fastembed"),
                "HF_HUB_OFFLINE": "1",
                "MEMPALACE_HUB_FORWARD": "0",
                # mem0 makes a client for a language model even if it never calls one.
                "OPENAI_API_KEY": "unused",
                "PYTHONUTF8": "1",
            }
            _run_or_raise(command, environment, timeout)

    def _program(self, name: str) -> Path:
        return self.folder / "environment" / ("Scripts" if os.name == "nt" else "bin") / name


PEERS = (
    Peer("mempalace", "3.11.0", "benchmarks.peers.mempalace_store", ("tokenizers<1",), True),
    Peer("mem0ai", "2.2.1", "benchmarks.peers.mem0_store", ("fastembed==0.10.0",)),
)


def _fetch_model() -> None:
    from huggingface_hub import hf_hub_download

    downloads = sandbox.MODELS_CACHE / "huggingface" / "hub"
    with sandbox.building(MODEL_FOLDER):
        for name in _MODEL_FILES:
            file = hf_hub_download(MODEL, name, cache_dir=downloads)
            shutil.copyfile(file, MODEL_FOLDER / Path(name).name)
        # This copy allows 512 tokens, but the model's own limit, which both peers name, is less.
        settings = MODEL_FOLDER / "tokenizer_config.json"
        values = json.loads(settings.read_text(encoding="utf-8"))
        values["model_max_length"] = _MODEL_TOKENS
        settings.write_text(json.dumps(values), encoding="utf-8")


@contextmanager
def _refusing_address() -> Iterator[str]:
    """A loopback address that is ours and refuses every connection."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


def _run_or_raise(
    command: Sequence[str | Path], environment: Mapping[str, str], timeout: float
) -> None:
    done = subprocess.run(
        command,
        env=environment,
        cwd=sandbox.ROOT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=timeout,
    )
    if done.returncode:
        output = (done.stdout + done.stderr).decode(errors="replace")
        raise BenchmarkError(f"{command[0]} failed:\n{output[-2000:]}")
