"""A new home folder with one Git repository, and the installation of Afterword under test."""

import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks import sandbox
from benchmarks.sandbox import BenchmarkError

THIS_INSTALLATION = Path(sysconfig.get_path("scripts")) / "afterword"
_COMMAND_SECONDS = 3600


class Machine:
    """A simulated user's machine, which runs commands in its project."""

    def __init__(self, home: Path, afterword: Path) -> None:
        self.home, self.project = home, home / "project"
        self._afterword = afterword.absolute()
        for name in (".claude", ".codex", ".cache/afterword", "project"):
            (home / name).mkdir(parents=True)
        # Only the models are shared, so that no hook reaches the engine of another run.
        models = sandbox.MODELS_CACHE / "afterword" / "models"
        models.mkdir(parents=True, exist_ok=True)
        (home / ".cache/afterword/models").symlink_to(models)
        self.env = sandbox.environment(home) | {
            "XDG_CACHE_HOME": str(home / ".cache"),
            # A busy machine must not change what is recalled.
            "AFTERWORD_RECALL_TIMEOUT": "30",
        }
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.git("init", "-q", "-b", "main")
        self.git("remote", "add", "origin", "https://example.test/team/project.git")

    def run(self, command: str | Sequence[str], stdin: bytes = b"", **variables: str) -> str:
        """Run a command, through the shell if it is a string, and return its stdout."""
        done = subprocess.run(
            command,
            shell=isinstance(command, str),
            cwd=self.project,
            env=self.env | variables,
            input=stdin,
            capture_output=True,
            timeout=_COMMAND_SECONDS,
        )
        if done.returncode:
            raise BenchmarkError(f"{command} failed: {done.stderr.decode(errors='replace')[-500:]}")
        return done.stdout.decode(errors="replace")

    def git(self, *arguments: str, stdin: bytes = b"") -> str:
        return self.run(["git", *arguments], stdin)

    def install(self, host: str) -> None:
        self.run([str(self._afterword), "install", host])

    def catch_up(self) -> None:
        """Harvest the logs, and embed every record."""
        self.run([str(self._afterword), "harvest"])
        self.run([str(self._afterword), "model", "install"])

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
def new_machine(afterword: Path) -> Iterator[Machine]:
    with tempfile.TemporaryDirectory() as folder:
        yield Machine(Path(folder).resolve(), afterword)
