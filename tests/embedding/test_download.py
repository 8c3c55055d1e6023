"""Downloads from a scripted hub on loopback."""

import hashlib
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import close_session
from support.models import write_tiny_model
from support.socks import Socks

from afterword.embedding import find_model, install_model
from afterword.errors import ModelError

# The hub client opens its own bookkeeping files without naming an encoding.
pytestmark = pytest.mark.filterwarnings("ignore::EncodingWarning:huggingface_hub")

NAME = "team/tiny"
WEIGHTS = "model.safetensors"


class Hub(ThreadingHTTPServer):
    def __init__(self, source):
        super().__init__(("127.0.0.1", 0), Handler)
        self.source = source
        self.requests = []
        self.fault = None
        self.stalled = threading.Event()
        self.finished = threading.Event()

    def fetched(self):
        return [file for method, file in self.requests if method == "GET"]


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        name, _, rest = self.path[1:].partition("/resolve/")
        file = rest.partition("/")[2]
        hub.requests.append((self.command, file))
        if hub.fault == "silent":
            hub.finished.wait(60)
        elif hub.fault == "down":
            self.answer(500, {})
        elif name != NAME:
            self.answer(404, {"X-Error-Code": "RepoNotFound"})
        elif not (hub.source / file).is_file():
            self.answer(404, {"X-Error-Code": "EntryNotFound"})
        else:
            self.send_file((hub.source / file).read_bytes(), hub.fault if file == WEIGHTS else None)

    do_GET = do_HEAD

    def send_file(self, body, fault):
        headers = {"ETag": f'"{hashlib.sha256(body).hexdigest()}"', "X-Repo-Commit": "c" * 40}
        if fault == "xet":
            route = f"http://127.0.0.1:{self.server.server_port}/{NAME}/resolve/main/xet-token"
            headers |= {"X-Xet-Hash": "a" * 64, "X-Xet-Refresh-Route": route}
        if self.command == "HEAD":
            self.answer(200, headers, len(body))
        elif fault == "stall":
            self.answer(200, headers, len(body))
            self.wfile.write(body[:1000])
            self.server.stalled.set()
            self.server.finished.wait(60)
        else:
            body = {"short": body[:-9], "altered": body[:-9] + bytes(9)}.get(fault, body)
            self.answer(200, headers, len(body))
            self.wfile.write(body)

    def answer(self, status, headers, length=0):
        self.send_response(status)
        for header in {**headers, "Content-Length": str(length)}.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub(write_tiny_model(tmp_path / "source", 1)) as server:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("HF_TOKEN", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


@pytest.fixture
def models(tmp_path):
    return tmp_path / "models"


def test_a_download_reports_bytes_and_happens_once(hub, models, tiny, capfd):
    reports = []
    model = install_model(NAME, models, progress=lambda *report: reports.append(report))
    assert model.id == tiny.id
    total = sum(file.stat().st_size for file in hub.source.iterdir())
    downloading = reports[:-2]
    assert downloading == sorted(downloading)
    assert (downloading[0], downloading[-1]) == (("download", 0, total), ("download", total, total))
    assert reports[-2:] == [("build", 0, 1), ("build", 1, 1)]
    assert not list(models.rglob(WEIGHTS))
    assert capfd.readouterr() == ("", "")
    hub.requests.clear()
    assert install_model(NAME, models) == model
    assert hub.requests == []


def test_the_hubs_pooling_file_is_used(hub, models, tmp_path):
    (hub.source / "1_Pooling").mkdir()
    (hub.source / "1_Pooling/config.json").write_bytes(b'{"pooling_mode": "mean"}')
    mean = write_tiny_model(tmp_path / "mean", 1, classifier_pooling="mean")
    assert install_model(NAME, models).id == install_model("mean", models, source=mean).id


def test_racing_installs_download_once(hub, models):
    with ThreadPoolExecutor(3) as pool:
        results = set(pool.map(lambda _: install_model(NAME, models), range(3)))
    assert results == {find_model(NAME, models)}
    assert hub.fetched().count(WEIGHTS) == 1


@pytest.mark.parametrize("name", ["team/absent", "not/a/valid name"])
def test_an_unknown_model_is_named(name, hub, models):
    with pytest.raises(ModelError, match=f"no public model named '{name}'"):
        install_model(name, models)


def test_a_model_without_safetensors_is_refused(hub, models):
    (hub.source / WEIGHTS).unlink()
    with pytest.raises(ModelError, match=f"has no {WEIGHTS}"):
        install_model(NAME, models)


def test_the_wrong_kind_of_model_is_refused_before_its_weights(hub, models):
    write_tiny_model(hub.source, 1, model_type="bert")
    with pytest.raises(ModelError, match="not a ModernBERT"):
        install_model(NAME, models)
    assert hub.fetched() == ["config.json"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [("down", "Cannot download.*500"), ("short", "Cannot download.*size"), ("altered", "checksum")],
)
def test_a_failed_download_installs_nothing_and_can_be_repeated(fault, message, hub, models, tiny):
    hub.fault = fault
    with pytest.raises(ModelError, match=message):
        install_model(NAME, models)
    assert find_model(NAME, models) is None
    hub.fault = None
    assert install_model(NAME, models).id == tiny.id


def test_a_silent_hub_times_out(hub, models, monkeypatch):
    monkeypatch.setattr("afterword.embedding.download._MAX_METADATA_SECONDS", 0.05)
    hub.fault = "silent"
    with pytest.raises(ModelError, match=r"timed out.*network"):
        install_model(NAME, models)


def test_no_network_is_explained(hub, models, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(
            ModelError, match=r"Cannot download.*network.*local folder.*HF_ENDPOINT"
        ):
            install_model(NAME, models)


def test_the_weights_come_from_the_endpoint_even_if_it_offers_xet(hub, models, tiny, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", False)
    hub.fault = "xet"
    assert install_model(NAME, models).id == tiny.id
    assert hub.fetched() == ["config.json", "tokenizer.json", WEIGHTS]


@pytest.mark.parametrize("scheme", ["socks5", "socks"])
def test_a_download_goes_through_a_socks_proxy(hub, models, tiny, monkeypatch, scheme):
    with Socks(hub.server_port) as proxy:
        for name, value in proxy.variables(scheme).items():
            monkeypatch.setenv(name, value)
        # The client keeps one session, with the proxies that it first saw.
        close_session()
        try:
            assert install_model(NAME, models).id == tiny.id
        finally:
            close_session()
    assert set(proxy.destinations) == {("127.0.0.1", hub.server_port)}


def test_a_killed_download_keeps_its_finished_files(hub, models, tiny):
    hub.fault = "stall"
    script = f"""
import pathlib, sys
from afterword.embedding import install_model
install_model({NAME!r}, pathlib.Path(sys.argv[1]))
"""
    with subprocess.Popen([sys.executable, "-c", script, models]) as process:
        stalled = hub.stalled.wait(60)
        process.kill()
    assert stalled
    assert find_model(NAME, models) is None
    hub.fault = None
    hub.requests.clear()
    assert install_model(NAME, models).id == tiny.id
    assert hub.fetched() == [WEIGHTS]
    assert not list(models.rglob("*.incomplete"))
