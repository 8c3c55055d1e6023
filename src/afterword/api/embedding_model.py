"""The API for the embedding model: its state, its installation and the backfill of vectors."""

import os
from pathlib import Path

from afterword.api.access import Facade, open_to_agents
from afterword.api.status import ModelStatus, model_status
from afterword.embedding import InstalledModel
from afterword.maintenance import model_setup
from afterword.records import Progress


class Model(Facade):
    """The embedding model that the setting `model` names."""

    @open_to_agents
    def status(self) -> ModelStatus:
        return model_status(self._workspace.runtime)

    @open_to_agents
    def install(
        self, folder: str | os.PathLike[str] | None = None, *, progress: Progress | None = None
    ) -> InstalledModel:
        """Download the model or copy it from `folder`, and embed the library. Raises ModelError."""
        source = None if folder is None else Path(folder)
        return model_setup.install(self._workspace.runtime, source, progress)

    @open_to_agents
    def embed_backlog(self, *, progress: Progress | None = None) -> None:
        """Embed the records that have no vector yet, as after a sync. Raises ModelError."""
        model_setup.embed_backlog(self._workspace.runtime, progress)
