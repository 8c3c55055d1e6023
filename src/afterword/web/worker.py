"""A worker thread with its own connection to the library."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from afterword.api.connection import connect_beside
from afterword.api.library import Library

HERE = "here"
"""The URL segment for the project of the directory in which the command runs."""

_Result = TypeVar("_Result")


class LibraryWorker:
    """Runs jobs in order on one thread, which is the only user of its connection."""

    def __init__(self, library: Library) -> None:
        self._connection = connect_beside(library, "page")
        self._executor = ThreadPoolExecutor(1, "afterword-page")

    async def run(self, job: Callable[[], _Result]) -> _Result:
        """Run a job as one request."""

        def in_request() -> _Result:
            with self._connection.request():
                return job()

        return await asyncio.wrap_future(self._executor.submit(in_request))

    def library(self, project: str) -> Library:
        """Return the library for a project id or `HERE`. Call it in a job. Raises NotFound."""
        return self._connection.library(None if project == HERE else project)

    def run_blocking(self, job: Callable[[], object]) -> None:
        """Run a job and block until it ends. For use before the event loop starts."""
        self._executor.submit(job).result()

    def load_model(self, helper: "LibraryWorker") -> None:
        """Start loading the embedding model, and return at once.

        `helper` loads the vectors, so that this worker's views are not blocked.
        """

        def start() -> None:
            if load_vectors := self._connection.warm_up_model(helper._connection):
                helper._executor.submit(load_vectors)

        # The result is ignored: a search that needs the model gets the same error.
        self._executor.submit(start)

    def close(self, cleanup: Callable[[], None] = lambda: None) -> None:
        """Queue `cleanup` and the closing of the connection behind pending jobs. Does not wait."""
        self._executor.submit(cleanup)
        self._executor.submit(self._connection.close)
        self._executor.shutdown(wait=False)
