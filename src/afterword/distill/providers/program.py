"""Runs a host's program without a terminal, under a deadline."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from afterword.errors import DistillError, NotSent
from afterword.host_specs.registry import HOST_SPECS
from afterword.host_specs.shell_caller import agent_variables

_COLOR = re.compile(r"\x1b\[[\d;]*m")
_MENTION_SIGNS = str.maketrans({"@": r"\u0040", "$": r"\u0024"})


class Program:
    """A host's program. All its runs share one deadline.

    `cause` is a regex with one group, which captures the cause of a failure in its error output.
    """

    def __init__(self, host: str, name: str, seconds: float, cause: str | None = None) -> None:
        self.title = HOST_SPECS[host].title
        if not (path := shutil.which(name)):
            raise NotSent(f"`{name}` is not on the PATH. Add it, or set distill_url.")
        self._path = path
        self._seconds = seconds
        self._cause = cause
        self._deadline = time.monotonic() + seconds

    def run(
        self, arguments: Sequence[str], folder: Path, stdin: str = "", /, **variables: str
    ) -> subprocess.CompletedProcess[str]:
        """Run it to its end, whatever its exit status. Raises DistillError."""
        # Not a pipe, to which a JavaScript program may not finish writing before it exits.
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
            done = self._run([self._path, *arguments], folder, stdin, variables, output)
            output.seek(0)
            done.stdout = output.read()
        return done

    def _run(
        self,
        command: Sequence[str],
        folder: Path,
        stdin: str,
        variables: dict[str, str],
        output: IO[str],
    ) -> subprocess.CompletedProcess[str]:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=_environment() | variables,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except (OSError, ValueError) as error:
            raise NotSent(f"{self._path} cannot be started: {error}.") from error
        try:
            _, errors = process.communicate(stdin, self._deadline - time.monotonic())
        except subprocess.TimeoutExpired as error:
            # It may have been retrying all along, as after a rate limit.
            cause = self._cause_in((error.stderr or b"").decode(errors="replace"))
            raise DistillError(
                f"{self.title} gave no answer within {self._seconds:g} s (distill_timeout)."
                + (f" It says: {cause}" if cause else "")
            ) from None
        finally:
            _stop(process)
        return subprocess.CompletedProcess(process.args, process.returncode, "", errors)

    def query(self, arguments: Sequence[str], folder: Path, **variables: str) -> Any:
        """Run a command that prints JSON, and parse it. Raises DistillError."""
        done = self.run(arguments, folder, **variables)
        try:
            return json.loads(done.stdout)
        except ValueError:
            raise self.failure(done) from None

    def failure(self, done: subprocess.CompletedProcess[str], cause: object = None) -> NotSent:
        """Return the error for a run that gave no answer."""
        lines = done.stderr.strip().splitlines() or [f"It exited with status {done.returncode}."]
        first_error = next((x for x in lines if x.lower().startswith("error")), lines[-1])
        return NotSent(f"{self.title} says: {cause or self._cause_in(done.stderr) or first_error}")

    def _cause_in(self, errors: str) -> str | None:
        found = self._cause and re.search(self._cause, _COLOR.sub("", errors))
        return found[1].strip() if found else None


def without_mentions(prompt: str) -> str:
    """Escape the signs by which a host would attach a file or a skill. `prompt` is JSON."""
    return prompt.translate(_MENTION_SIGNS)


def json_objects(text: str) -> list[dict[str, Any]]:
    """Return the objects in lines of JSON, where a line can also be a list of them."""
    found: list[object] = []
    for line in text.split("\n"):
        with suppress(ValueError, RecursionError):
            found += value if isinstance(value := json.loads(line), list) else [value]
    return [each for each in found if isinstance(each, dict)]


def _environment() -> dict[str, str]:
    # With these, a host takes itself for a child of the session that started this process.
    inherited = agent_variables()
    kept: Mapping[str, str] = {x: y for x, y in os.environ.items() if x not in inherited}
    # An administrator's policy can keep hooks on.
    return {**kept, "AFTERWORD_MODE": "off"}


def _stop(process: subprocess.Popen[str]) -> None:
    if process.poll() is None:
        # npm's launcher starts the real program as its child.
        if sys.platform != "win32":
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
    for pipe in filter(None, (process.stdin, process.stderr)):
        with suppress(OSError):
            pipe.close()
