"""A library of its own, and the one thread that may use it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from afterword.api.library import Library
from afterword.projects import manage
from afterword.runtime import Runtime, Workspace

HERE = "here"
"""In an address, the project of the directory in which the command runs."""

_Result = TypeVar("_Result")


class Desk:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = replace(workspace, runtime=Runtime(workspace.runtime.locations))
        self._thread = ThreadPoolExecutor(1, "afterword-page")

    async def run(self, job: Callable[[], _Result]) -> _Result:
        return await asyncio.wrap_future(self._thread.submit(job))

    def library(self, project: str) -> Library:
        """For a job to call. Raises NotFound."""
        workspace = self._workspace
        return Library(workspace if project == HERE else manage.by_id(workspace, project))

    def wait_for(self, job: Callable[[], object]) -> None:
        """For before the server runs."""
        self._thread.submit(job).result()

    def load_model(self, helper: "Desk") -> None:
        """Returns at once. `helper` reads the vectors, so that this desk's views need not wait."""

        def start() -> None:
            runtime = self._workspace.runtime
            if runtime.database.exists() and (meaning := runtime.embedder()):
                meaning.warm_up()
                helper._thread.submit(meaning.load_vectors, helper._workspace.runtime.database)

        # Nobody reads its outcome: the search that needs the model meets the same fault.
        self._thread.submit(start)

    def close(self, first: Callable[[], None] = lambda: None) -> None:
        """Once the jobs before it are done."""
        self._thread.submit(first)
        self._thread.submit(self._workspace.runtime.close)
        self._thread.shutdown(wait=False)
