"""Background job that starts the distill worker when a session has gone idle, or a retry is due."""

from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from afterword.agent.jobs.periodic import JOB_ERRORS, PeriodicWorker
from afterword.runtime.resources import Runtime

POLL_SECONDS = 60.0
_MAX_FOLDERS = 64


class DistillJob:
    """Polls the queue for the projects in which this process serves its host."""

    def __init__(self, runtime: Runtime) -> None:
        self._engine_runtime = runtime
        self._watched: tuple[tuple[str, Path], ...] = ()
        self._worker = PeriodicWorker(
            "distill", self._poll, delay=POLL_SECONDS, interval=POLL_SECONDS
        )

    def watch(self, host: str, folders: Iterable[Path]) -> None:
        if added := [(host, x) for x in folders if (host, x) not in self._watched]:
            self._watched = (*self._watched, *added)[-_MAX_FOLDERS:]
            self._worker.wake()

    def stop(self) -> None:
        self._worker.stop()

    def _poll(self) -> None:
        with closing(Runtime(self._engine_runtime.locations)) as runtime:
            runtime.host_settings = self._engine_runtime.host_settings
            for host, folder in self._watched if runtime.layers().resolve().distill else ():
                from afterword.distill import schedule

                with suppress(*JOB_ERRORS):
                    schedule.start_worker_if_due(runtime, host, folder)
