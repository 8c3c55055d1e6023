"""One process serves the model, and the others connect to it."""

import json
import os
import socket
import stat
from contextlib import ExitStack, closing

import pytest

from afterword.embedding.protocol import BATCH_SIZE, Frame, FrameKind, write_frame
from afterword.embedding.shared import SharedEncoder
from afterword.embedding.socket_client import EmbeddingClient, ServerUnavailable, ServerUnresponsive
from afterword.embedding.socket_path import SocketAddress
from afterword.errors import ModelError
from afterword.files import try_lock
from afterword.recall import semantic

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows does not share the model")

TEXTS = [f"the thing {number}" for number in range(10)]


def encode(encoder, timeout=60):
    return encoder.encode(TEXTS, max_tokens=16, timeout=timeout)


def submit(encoder):
    return encoder.submit(TEXTS[0], max_tokens=16, timeout=60)


@pytest.fixture
def address(tiny, tmp_path):
    return SocketAddress.of(tiny, tmp_path / "sockets")


@pytest.fixture
def engine(tiny, address):
    with ExitStack() as stack:
        yield lambda at=address, idle=600: stack.enter_context(
            closing(SharedEncoder(tiny, at, idle_seconds=idle))
        )


@pytest.fixture
def hook(tiny, address):
    return EmbeddingClient(address, tiny.dimensions)


def test_all_get_the_vectors_of_one_loaded_model(engine, hook, address):
    first, second = engine(), engine()
    assert encode(second) == encode(hook) == encode(first)
    submit(hook)  # A search with nothing to rank never reads its vector.
    assert [submit(each)() for each in (first, second, hook)] == encode(first)[:1] * 3
    assert (first._local_encoder.ready, second._local_encoder.ready, second.ready) == (
        True,
        False,
        True,
    )
    modes = [stat.S_IMODE(x.stat().st_mode) for x in (address.socket.parent, address.socket)]
    assert modes == [0o700, 0o600]


def test_another_engine_takes_over_unasked(engine, hook, wait_until):
    first, _ = engine(), engine()
    vectors = encode(hook)
    first.close()
    wait_until(lambda: hook.ready)
    assert encode(hook) == vectors


def test_a_query_outlives_the_server_that_it_was_sent_to(engine):
    first, second = engine(), engine()
    pending = submit(second)
    first.close()
    assert pending() == encode(second)[0]


def test_a_deleted_socket_is_made_again(engine, hook, address, wait_until):
    engine()
    address.socket.unlink()
    wait_until(lambda: hook.ready)
    assert len(encode(hook)) == len(TEXTS)


def test_a_stale_socket_is_harmless(engine, hook, address):
    address.socket.parent.mkdir(mode=0o700)
    with socket.socket(socket.AF_UNIX) as dead, address.open_path() as name:
        dead.bind(name)
    with pytest.raises(ServerUnavailable):
        encode(hook)
    engine()
    assert len(encode(hook)) == len(TEXTS)


def test_a_hook_that_does_not_wait_for_the_load_leaves_it_going(engine, hook, wait_until):
    lender = engine()
    with pytest.raises(ModelError, match="in time"):
        encode(hook, timeout=0)
    wait_until(lambda: lender.ready)
    assert hook.wake()


def test_an_engines_first_query_waits_for_the_load(tiny, engine, monkeypatch):
    monkeypatch.setattr(semantic, "HOST_WAIT_SECONDS", 60)
    assert semantic.Embedder(tiny, engine(), "share").embed("the thing")


def test_a_load_that_is_too_slow_is_no_error(tiny, engine, monkeypatch, wait_until):
    monkeypatch.setattr(semantic, "HOST_WAIT_SECONDS", 0)
    embedder = semantic.Embedder(tiny, engine(), "share")
    assert embedder.embed("the thing") is None
    assert (embedder.is_available, embedder.last_error) == (False, None)
    embedder._wait_seconds = 60
    wait_until(lambda: embedder.embed("the thing"))
    assert embedder.is_available


def test_an_engine_loads_its_own_model_beside_a_suspended_server(engine, hook, address):
    address.socket.parent.mkdir(mode=0o700)
    with try_lock(address.lock), socket.socket(socket.AF_UNIX) as deaf, address.open_path() as name:
        deaf.bind(name)
        deaf.listen()
        with pytest.raises(ServerUnresponsive):
            encode(hook)
        assert submit(engine())() == encode(engine())[0]


def test_nothing_is_sent_into_a_folder_that_others_can_enter(engine, hook, address):
    engine()
    address.socket.parent.chmod(0o755)
    with pytest.raises(ServerUnavailable, match="open to other users"):
        encode(hook)
    assert len(encode(engine())) == len(TEXTS)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")  # noqa: PTH112
def test_a_path_too_long_for_a_socket_still_works(tiny, engine, tmp_path):
    deep = SocketAddress.of(tiny, tmp_path / ("deep" * 40) / "sockets")
    assert encode(engine(deep)) == encode(EmbeddingClient(deep, tiny.dimensions))


@pytest.mark.parametrize(
    "body", [b"{", b"[[1], 16]", json.dumps([["a"] * (BATCH_SIZE + 1), 9]).encode()]
)
def test_anything_but_a_request_is_hung_up_on(engine, hook, address, body):
    engine()
    with socket.socket(socket.AF_UNIX) as line, address.open_path() as name:
        line.settimeout(60)
        line.connect(name)
        with line.makefile("wb") as outgoing:
            write_frame(outgoing, Frame(FrameKind.BATCH, body=body))
        assert line.recv(1) == b""
    assert hook.wake() is False


def test_a_lock_has_one_holder_until_it_is_let_go(tmp_path):
    with try_lock(tmp_path / "lock") as first, try_lock(tmp_path / "lock") as second:
        assert (first, second) == (True, False)
    with try_lock(tmp_path / "lock") as third:
        assert third
