"""The worker subprocess: `python -m afterword.embedding.worker FOLDER IDLE_SECONDS`."""

import json
import os
import queue
import signal
import sys
import threading
from pathlib import Path
from typing import IO, NoReturn

from afterword.embedding.dependencies import NO_TELEMETRY
from afterword.embedding.protocol import (
    GREETING,
    Frame,
    FrameKind,
    failure_frame,
    read_frame,
    write_frame,
)

# The longest that a query waits for the GIL while a batch's text is tokenized.
_SWITCH_SECONDS = 0.0003


def main() -> NoReturn:
    os.environ.update(NO_TELEMETRY)
    # Ctrl-C reaches the whole process group; what it means is for the parent to decide.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.setswitchinterval(_SWITCH_SECONDS)
    incoming, outgoing = _private_pipes()
    requests: queue.SimpleQueue[Frame] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(incoming, requests), daemon=True).start()
    try:
        outgoing.write(GREETING)
        outgoing.flush()
        _serve(Path(sys.argv[1]), float(sys.argv[2]), requests, outgoing)
    except Exception as error:  # noqa: BLE001 - top level; onnxruntime's errors share no base
        write_frame(outgoing, failure_frame(error))
    finally:
        # A normal exit would wait for the lock of the pipe that the other thread is reading.
        os._exit(0)


def _private_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Move the protocol off the standard streams, where any library may print."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    devnull = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1, 2):
        os.dup2(devnull, standard)
    os.close(devnull)
    return pipes


def _receive(pipe: IO[bytes], requests: queue.SimpleQueue[Frame]) -> NoReturn:
    """Queue requests, and exit when the parent closes the pipe, even in the middle of a load."""
    try:
        while frame := read_frame(pipe):
            requests.put(frame)
    finally:
        os._exit(0)


def _serve(
    folder: Path, idle_seconds: float, inbox: queue.SimpleQueue[Frame], pipe: IO[bytes]
) -> None:
    """Answer queries and pass on the batches' responses, which arrive in `inbox` too."""
    # Imported late: the pipes, the environment and the watch on the parent come first.
    from afterword.embedding.batch_runner import BatchRunner
    from afterword.embedding.inference import LoadedModel

    model = LoadedModel(folder)
    runner, unfinished = BatchRunner(model, inbox.put), 0
    write_frame(pipe, Frame(FrameKind.READY))
    while True:
        try:
            frame = inbox.get(
                timeout=min(idle_seconds, threading.TIMEOUT_MAX) if not unfinished else None
            )
        except queue.Empty:
            frame = Frame(FrameKind.IDLE)
        match frame.kind:
            case FrameKind.QUERY:
                if unfinished:
                    runner.give_way()
                (text,), max_tokens = json.loads(frame.body)
                vector = model.encode(text, max_tokens)
                write_frame(pipe, Frame(FrameKind.VECTORS, frame.serial, vector))
            case FrameKind.BATCH:
                unfinished += 1
                runner.add(frame.serial, *json.loads(frame.body))
            case FrameKind.VECTORS:
                unfinished -= 1
                write_frame(pipe, frame)
            case _:
                write_frame(pipe, frame)
                return


if __name__ == "__main__":
    main()
