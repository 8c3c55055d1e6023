"""What `afterword harvest && afterword model install` does, with far less embedding."""

import os
from pathlib import Path
from unittest import mock

import numpy as np

import afterword
from afterword.recall.semantic import RECORD_TOKENS
from benchmarks import libraries, recorded_notes, vectors


def catch_up() -> None:
    """Harvest, and embed from the cache. Messages get stand-ins, which only a search would use."""
    dimensions = vectors.model().dimensions
    with afterword.open() as library:
        library.history.allow(library.history.unread_logs())
        library.history.harvest()
        with vectors.remembered(), mock.patch.dict(RECORD_TOKENS) as corpora:
            del corpora["message"]
            if answers := os.environ.get(recorded_notes.ANSWERS_VARIABLE):
                still_open = os.environ.get(recorded_notes.OPEN_VARIABLE, "").split()
                recorded_notes.distill(library.workspace.runtime, Path(answers), still_open)
            library.model.embed_backlog()
        # Left without vectors, they would be embedded by the next server.
        with vectors.Mixer(np.eye(dimensions)).standing_in():
            library.model.embed_backlog()
        libraries.require_vectors(library)
