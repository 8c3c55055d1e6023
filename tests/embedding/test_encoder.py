"""The lifecycle of the worker subprocess, and every way in which it can fail."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from afterword.embedding import encoder as encoder_module
from afterword.embedding import worker_handle
from afterword.embedding.protocol import BATCH_SIZE
from afterword.errors import ModelError

# The real worker, with a hook for injecting a failure.
WORKER = """
import os, pathlib, sys, time
from afterword.embedding import inference, worker
from afterword.embedding.protocol import Frame, FrameKind
here = pathlib.Path({folder!r})
def hold(name):
    (here / (name + ".reached")).touch()
    while not (here / (name + ".released")).exists():
        time.sleep(0.005)
def before(method, action):
    real = getattr(inference.LoadedModel, method)
    setattr(inference.LoadedModel, method, lambda *args: [action(*args[1:]), real(*args)][1])
{fault}
worker.main()
"""


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    def install(fault):
        script = WORKER.format(folder=str(tmp_path), fault=fault)
        monkeypatch.setattr(worker_handle, "WORKER", ("-c", script))
        return worker_handle.WORKER

    return install


@pytest.fixture
def spawned(monkeypatch):
    """The processes that were started during the test."""
    processes, real = [], subprocess.Popen

    def record(*args, **options):
        processes.append(real(*args, **options))
        return processes[-1]

    monkeypatch.setattr(subprocess, "Popen", record)
    return processes


@pytest.fixture(scope="module")
def expected(tiny):
    encoder = encoder_module.Encoder(tiny)
    texts = ["first", "second"]
    vectors = encoder.encode(texts, max_tokens=32, timeout=60)
    encoder.close()
    return dict(zip(texts, vectors, strict=True))


def one(encoder, text, timeout=60):
    return encoder.submit(text, max_tokens=32, timeout=timeout)()


def test_one_child_runs_from_start_to_close(tiny, open_encoder, spawned, wait_until, expected):
    encoder = open_encoder(tiny)
    assert encoder.encode([], max_tokens=32, timeout=60) == []
    assert (encoder.ready, spawned) == (False, [])
    encoder.start()
    encoder.start()
    wait_until(lambda: encoder.ready)
    assert one(encoder, "first") == expected["first"]
    encoder.close()
    assert not encoder.ready
    assert [process.returncode is not None for process in spawned] == [True]
    assert one(encoder, "second") == expected["second"]


def test_the_child_has_no_secret_no_socket_and_no_pool(tiny, open_encoder, spawned, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "not for the child")
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY")
    one(open_encoder(tiny), "first")
    process = psutil.Process(spawned[0].pid)
    environment = process.environ()
    assert "DEEPSEEK_API_KEY" not in environment
    assert environment["ORT_DISABLE_TELEMETRY"] == environment["HF_HUB_DISABLE_TELEMETRY"] == "1"
    assert process.net_connections("all") == []
    if sys.platform == "linux":
        # For queries, for the watch on the parent, and for batches.
        assert process.num_threads() == 2 + min(2, psutil.cpu_count())


def test_stray_output_is_harmless(tiny, open_encoder, faulty, expected, capfd):
    faulty("""
print("at start-up\\nwith no line end", end="", flush=True)
before("encode", lambda *_: (print("stray", flush=True), os.write(1, b"x"), os.write(2, b"y")))
""")
    assert one(open_encoder(tiny), "first") == expected["first"]
    assert capfd.readouterr() == ("", "")


def test_an_idle_child_exits_and_is_replaced(tiny, open_encoder, spawned, wait_until, expected):
    encoder = open_encoder(tiny, idle_seconds=0.01)
    encoder.start()
    wait_until(lambda: spawned[0].returncode is not None)
    assert not encoder.ready
    assert one(encoder, "first") == expected["first"]
    assert encoder.last_failure is None


def test_an_idle_exit_that_races_a_request_is_no_error(
    tiny, open_encoder, faulty, tmp_path, wait_until, expected
):
    faulty("""
write = worker.write_frame
def slow_farewell(pipe, frame):
    if frame.kind is FrameKind.IDLE:
        hold("idle")
    write(pipe, frame)
worker.write_frame = slow_farewell
read = worker.read_frame
worker.read_frame = lambda pipe: [read(pipe), (here / "idle.released").touch()][0]
""")
    encoder = open_encoder(tiny, idle_seconds=0.01)
    encoder.start()
    wait_until((tmp_path / "idle.reached").exists)
    assert one(encoder, "first") == expected["first"]


def test_a_timeout_leaves_the_load_running_and_its_late_answer_is_dropped(
    tiny, open_encoder, faulty, spawned, tmp_path, expected
):
    faulty("""
before("__init__", lambda *_: hold("load"))
read = worker.read_frame
def release_at_second(pipe):
    frame = read(pipe)
    if frame and b"second" in frame.body:
        (here / "load.released").touch()
    return frame
worker.read_frame = release_at_second
""")
    encoder = open_encoder(tiny)
    with pytest.raises(ModelError, match="did not answer"):
        one(encoder, "first", timeout=0.2)
    assert not encoder.ready
    assert one(encoder, "second") == expected["second"]
    assert len(spawned) == 1


def test_a_hung_child_is_replaced(tiny, open_encoder, faulty, spawned, wait_until, expected):
    faulty("before('encode', lambda text, *_: text == 'hang' and hold('work'))")
    encoder = open_encoder(tiny)
    one(encoder, "first")
    with pytest.raises(ModelError, match="did not answer"):
        one(encoder, "hang", timeout=0.2)
    assert one(encoder, "second") == expected["second"]
    wait_until(lambda: spawned[0].returncode is not None)


def test_a_child_that_never_reads_or_loads_is_given_up(tiny, open_encoder, faulty, monkeypatch):
    faulty("hold('start')")
    encoder = open_encoder(tiny)
    with pytest.raises(ModelError, match="did not answer"):
        encoder.encode(["部" * 9000] * 8, max_tokens=512, timeout=0.2)  # More than a pipe holds.
    monkeypatch.setattr(encoder_module, "LOAD_SECONDS", 0)
    with pytest.raises(ModelError, match="did not load"):
        one(encoder, "first")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise ImportError('no such library')", "exited at start.*no such library"),
        ("before('__init__', lambda *_: 1 / 0)", "ZeroDivisionError"),
        ("before('encode', lambda *_: os._exit(7))", "status 7"),
        ("inference.LoadedModel.encode = lambda *_: b'short'", "garbage"),
        ("inference.LoadedModel.encode = lambda *_: b'\\xff' * 128", "garbage"),
        ("worker.write_frame = lambda pipe, _: (pipe.write(b'?' * 99), pipe.flush())", "garbage"),
    ],
)
def test_a_failure_is_explained_and_not_retried_at_once(
    fault, message, tiny, open_encoder, faulty, spawned, monkeypatch
):
    monkeypatch.setattr(encoder_module, "FIRST_BACKOFF_SECONDS", 300)
    faulty(fault)
    encoder = open_encoder(tiny)
    for _ in range(3):
        with pytest.raises(ModelError, match=f"{message}.*afterword model install"):
            one(encoder, "first")
        encoder.start()
    assert (encoder.ready, len(spawned)) == (False, 1)


def test_a_killed_child_is_replaced_after_the_backoff(
    tiny, open_encoder, spawned, wait_until, expected, monkeypatch
):
    monkeypatch.setattr(encoder_module, "FIRST_BACKOFF_SECONDS", 0.05)
    encoder = open_encoder(tiny)
    one(encoder, "first")
    spawned[0].kill()
    wait_until(lambda: not encoder.ready)
    wait_until(lambda: encoder.start() or encoder.ready)
    assert one(encoder, "second") == expected["second"]


def test_a_missing_interpreter_is_explained(tiny, open_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone"))
    encoder = open_encoder(tiny)
    encoder.start()
    with pytest.raises(ModelError, match="could not be started"):
        one(encoder, "first")


def test_a_query_does_not_wait_for_a_batch(
    tiny, open_encoder, faulty, tmp_path, wait_until, expected
):
    faulty("""
def pause(text, _, cancellation=None):
    if text == "second":
        hold("batch")
        with (here / "attempts").open("a") as attempts:
            print(cancellation.terminate, file=attempts)
before("encode", pause)
""")
    encoder = open_encoder(tiny)
    texts = ["second"] + ["first"] * BATCH_SIZE
    with ThreadPoolExecutor(1) as pool:
        backlog = pool.submit(encoder.encode, texts, max_tokens=32, timeout=60)
        wait_until((tmp_path / "batch.reached").exists)
        assert one(encoder, "first") == expected["first"]
        assert not backlog.done()
        (tmp_path / "batch.released").touch()
        assert backlog.result(60) == [expected[text] for text in texts]
    # The text in progress was interrupted, and embedded again.
    assert (tmp_path / "attempts").read_text(encoding="utf-8").split() == ["True", "False"]


def test_a_failure_in_a_batch_is_explained(tiny, open_encoder, faulty):
    faulty("before('encode', lambda *_: 1 / 0)")
    with pytest.raises(ModelError, match="ZeroDivisionError"):
        open_encoder(tiny).encode(["first"], max_tokens=32, timeout=60)


def test_threads_get_their_own_answers(tiny, open_encoder, expected):
    encoder = open_encoder(tiny)
    texts = ["first", "second"] * 100
    with ThreadPoolExecutor(6) as pool:
        vectors = list(pool.map(lambda text: one(encoder, text), texts))
    assert vectors == [expected[text] for text in texts]


def test_close_fails_a_call_in_progress_and_leaves_nothing(
    tiny, open_encoder, faulty, spawned, tmp_path, wait_until
):
    faulty("before('encode', lambda *_: hold('work'))")
    threads = set(threading.enumerate())
    encoder = open_encoder(tiny)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(one, encoder, "first")
        wait_until((tmp_path / "work.reached").exists)
        encoder.close()
        with pytest.raises(ModelError, match="closed"):
            call.result(60)
    assert [process.returncode is not None for process in spawned] == [True]
    assert set(threading.enumerate()) <= threads


def test_the_child_ends_with_a_killed_parent_even_while_loading(tiny, faulty, tmp_path, wait_until):
    script = f"""
import pathlib, sys
from afterword.embedding import Encoder, worker_handle, find_model
worker_handle.WORKER = {faulty("before('__init__', lambda *_: hold('load'))")!r}
Encoder(find_model("tiny", pathlib.Path(sys.argv[1]))).start()
sys.stdin.read()
"""
    command = [sys.executable, "-c", script, tiny.folder.parents[1]]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as parent:
        wait_until((tmp_path / "load.reached").exists)
        (worker,) = psutil.Process(parent.pid).children()
        parent.kill()

    def gone():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert wait_until(gone)
