"""Times calls and commands."""

import compileall
import math
import os
import re
import subprocess
import sysconfig
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import afterword
from benchmarks.libraries import PROJECT
from benchmarks.sandbox import BenchmarkError

_COMMAND_SECONDS = 120
_HEAVY_IMPORT = re.compile(r"\| +(numpy|onnx|onnxruntime|tokenizers)(?:\.|$)", re.MULTILINE)


def seconds(call: Callable[..., object], *arguments: Any) -> float:
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def milliseconds(samples: Sequence[float], percentile: int) -> float:
    """Return a percentile in ms, by nearest rank, so that it is one of the samples."""
    return 1000 * sorted(samples)[math.ceil(len(samples) * percentile / 100) - 1]


def cold_seconds(command: str, queries: Sequence[str]) -> list[float]:
    """Time the real command without the model, in a new process each, after a warm-up run."""
    compile_package()
    return [seconds(_run, command, query) for query in [queries[0], *queries]][1:]


def heavy_imports(command: str, query: str) -> set[str]:
    """The numeric libraries that a search by keyword loads."""
    log = _run(command, query, PYTHONPROFILEIMPORTTIME="1")
    if "afterword" not in log:
        raise BenchmarkError("Python did not report the command's imports.")
    return set(_HEAVY_IMPORT.findall(log))


@cache
def compile_package() -> None:
    compileall.compile_dir(Path(afterword.__file__).parent, quiet=1)


def _run(command: str, query: str, **variables: str) -> str:
    environment = {**os.environ, "AFTERWORD_MODEL": "none", **variables}
    # The first run is what compiles the dependencies.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    done = subprocess.run(
        [Path(sysconfig.get_path("scripts")) / "afterword", command, "--", query],
        cwd=PROJECT,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=_COMMAND_SECONDS,
    )
    if done.returncode:
        raise BenchmarkError(f"`afterword {command}` failed: {done.stderr[-2000:]}")
    return done.stderr
