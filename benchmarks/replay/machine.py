"""A new home folder with one Git repository, and the product under test."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from benchmarks import sandbox
from benchmarks.replay.product import Product
from benchmarks.replay.watchdog import killed_after
from benchmarks.sandbox import BenchmarkError

_COMMAND_SECONDS = 3600


class Machine:
    """A simulated user's machine, which runs commands in its project."""

    def __init__(self, home: Path, product: Product, project: Path | None = None) -> None:
        """Creates whatever is missing. Several machines may be given the same `project`."""
        self.home, self.product, self.project = home, product, project or home / "project"
        for folder in (".claude", ".codex", ".cache/afterword", self.project):
            (home / folder).mkdir(parents=True, exist_ok=True)
        # Only the models are shared, so that no hook reaches the engine of another run.
        models = sandbox.MODELS_CACHE / "afterword" / "models"
        models.mkdir(parents=True, exist_ok=True)
        (home / ".cache/afterword/models").unlink(missing_ok=True)
        (home / ".cache/afterword/models").symlink_to(models)
        self.env = sandbox.environment(home) | {
            "XDG_CACHE_HOME": str(home / ".cache"),
            # A busy machine must not change what is recalled.
            "AFTERWORD_RECALL_TIMEOUT": "30",
        }
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        if not (self.project / ".git").exists():
            self.git("init", "-q", "-b", "main")
            self.git("remote", "add", "origin", "https://example.test/team/project.git")

    def run(self, command: str | Sequence[str], stdin: bytes = b"", **variables: str) -> str:
        """Run a command, through the shell if it is a string, and return its stdout."""
        with (
            subprocess.Popen(
                command,
                shell=isinstance(command, str),
                cwd=self.project,
                env=self.env | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            ) as process,
            killed_after(_COMMAND_SECONDS, process),
        ):
            output, errors = process.communicate(stdin)
        if process.returncode:
            raise BenchmarkError(f"{command} failed: {errors.decode(errors='replace')[-500:]}")
        return output.decode(errors="replace")

    def git(self, *arguments: str, stdin: bytes = b"") -> str:
        return self.run(["git", *arguments], stdin)

    def install(self, *hosts: str) -> None:
        for command in dict.fromkeys(self.product.install.replace("{host}", x) for x in hosts):
            self.run(command)

    def catch_up(self) -> None:
        self.run(self.product.catch_up)

    @contextmanager
    def entered(self, **variables: str) -> Iterator[None]:
        """Give this process the machine's environment within the block."""
        with mock.patch.dict(os.environ, self.env | variables, clear=True):
            yield

    def set_clock(self, moment: float) -> None:
        """Set the clock of Afterword's processes. It runs on from there."""
        file = self.home / "clock"
        file.touch()
        # One write of a fixed width, since a server may be reading.
        with file.open("r+b") as offset:
            offset.write(b"%32.6f" % (moment - time.time()))
        self.env |= {
            "PYTHONPATH": str(Path(__file__).with_name("clock")),
            "REPLAY_CLOCK": str(file),
        }


@contextmanager
def new_machine(product: Product) -> Iterator[Machine]:
    with tempfile.TemporaryDirectory() as folder:
        yield Machine(Path(folder).resolve(), product)
