"""Batches on the worker's threads, with the real model in this process."""

from queue import Queue

import pytest

from afterword.embedding import find_model
from afterword.embedding.batch_runner import BatchRunner
from afterword.embedding.inference import Cancellation, Cancelled, LoadedModel
from afterword.embedding.protocol import FrameKind
from afterword.settings import DEFAULT_MODEL

TEXTS = [f"Invoice {number} " + "is rounded per line, " * number for number in range(1, 9)]


@pytest.fixture(scope="module")
def model(models_dir):
    return LoadedModel(find_model(DEFAULT_MODEL, models_dir).folder)


def test_interrupted_batches_give_the_same_vectors_in_order(model):
    frames = Queue()
    runner = BatchRunner(model, frames.put)
    runner.add(7, TEXTS, 64)
    runner.add(8, TEXTS[:1], 64)
    for _ in range(3):
        runner.give_way()
        model.encode("a query", 16)
    answers = {x.serial: x.body for x in (frames.get(timeout=60), frames.get(timeout=60))}
    alone = [model.encode(text, 64) for text in TEXTS]
    assert answers == {7: b"".join(alone), 8: alone[0]}


def test_a_cancelled_run_gives_no_vector(model):
    cancellation = Cancellation()
    cancellation.terminate = True
    with pytest.raises(Cancelled):
        model.encode(TEXTS[0], 64, cancellation)


def test_a_text_that_fails_is_reported(model):
    frames = Queue()
    BatchRunner(model, frames.put).add(1, [["not", "text"]], 64)
    assert frames.get(timeout=60).kind is FrameKind.FAILED
