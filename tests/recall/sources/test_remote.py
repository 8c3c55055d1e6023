import asyncio
import json
import socket
import threading
import traceback
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import uvicorn
from mcp.server import MCPServer
from support.cli import run, run_json
from support.harness_chat import Chat
from support.library import configure

import afterword
from afterword.agent.backend import Backend
from afterword.errors import RemoteError
from afterword.hosts.dsh.engine import Engine
from afterword.locations import Locations
from afterword.recall.sources import remote_client
from afterword.recall.sources.remote_client import search_remote
from afterword.runtime.resources import Runtime

TOKEN = "plum-orchard-lantern"
PATIENCE = 30


class Handler(BaseHTTPRequestHandler):
    """A small bridge. `server.on_call` answers `tools/call`; `server.on_any` comes before all."""

    def do_POST(self):
        self.message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.message, self.headers))
        with suppress(ConnectionError):
            if self.server.on_any:
                self.server.on_any(self)
            elif self.message["method"] == "initialize":
                info = {"name": "bridge", "version": "1"}
                result = {"protocolVersion": "2025-03-26", "capabilities": {}, "serverInfo": info}
                self.answer(result=result)
            elif self.message["method"] == "tools/call":
                self.server.on_call(self)
            else:
                self.send(202)

    def do_DELETE(self):
        self.server.on_delete(self)

    def answer(self, **reply):
        body = json.dumps({"jsonrpc": "2.0", "id": self.message["id"], **reply})
        if self.server.sse:
            self.send(200, f"event: message\ndata: {body}\n\n", "text/event-stream")
        else:
            self.send(200, body)

    def send(self, status, body="", kind="application/json", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Mcp-Session-Id": "s1", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def texts(*some, **more):
    content = [{"type": "text", "text": text} for text in some]
    return lambda handler: handler.answer(result={"content": content, **more})


def hang(handler):
    handler.server.over.wait(PATIENCE)


def drip(handler):
    handler.send(200)
    while not handler.server.over.wait(0.02):
        handler.wfile.write(b" ")


@pytest.fixture
def serve():
    started = []

    def start(on_call=None, *, on_any=None, on_delete=lambda h: h.send(200), sse=False):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        vars(server).update(on_call=on_call, on_any=on_any, on_delete=on_delete, sse=sse)
        server.seen, server.over = [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/mcp"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        started.append(server)
        return server

    yield start
    for server in started:
        server.over.set()
        server.shutdown()
        server.server_close()
    for thread in threading.enumerate():
        if thread.name == "afterword-remote":
            thread.join(PATIENCE)
            assert not thread.is_alive()


def search(url, token=TOKEN, timeout=PATIENCE):
    return search_remote(url, token, "honcho_search", "部署 rules", timeout)


def failure(url, **options):
    with pytest.raises(RemoteError) as caught:
        search(url, **options)
    assert TOKEN not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize("sse", [False, True])
def test_a_search(serve, sse):
    server = serve(texts("first", " ", "第二"), sse=sse)
    assert search(server.url) == ["first", "第二"]
    methods = [message["method"] for message, _ in server.seen]
    assert methods == ["initialize", "notifications/initialized", "tools/call"]
    call, headers = server.seen[-1]
    assert call["params"]["name"] == "honcho_search"
    assert call["params"]["arguments"] == {"query": "部署 rules"}
    assert (headers["Authorization"], headers["Mcp-Session-Id"]) == (f"Bearer {TOKEN}", "s1")


def test_no_token_and_no_hits(serve):
    server = serve(texts())
    assert search(server.url, token=None) == []
    assert "Authorization" not in server.seen[-1][1]


def test_inside_a_running_event_loop(serve):
    async def ask():
        return search(serve(texts("hit")).url)

    assert asyncio.run(ask()) == ["hit"]


def test_hits_are_bounded(serve):
    hits = search(serve(texts(*["x" * 5000] * 30)).url)
    assert hits == ["x" * remote_client.MAX_HIT_CHARACTERS] * remote_client.MAX_HITS


@pytest.mark.parametrize("sse", [False, True])
def test_a_reply_is_bounded(serve, sse):
    assert "more than 4 MB" in failure(serve(texts("x" * 5_000_000), sse=sse).url)


@pytest.mark.parametrize(
    ("on_call", "expected"),
    [
        (texts(f"index down for {TOKEN}", isError=True), "index down"),
        (lambda h: h.answer(error={"code": -32602, "message": f"no tool {TOKEN}"}), "no tool"),
        (lambda h: h.answer(result={"content": TOKEN}), "did not answer in MCP"),
        (lambda h: h.send(200, f"not json {TOKEN}"), "did not answer in MCP"),
        (lambda h: h.send(200, "<html>", "text/html"), "text/html"),
        (lambda h: h.send(401), "Check the token"),
        (lambda h: h.send(500), "HTTP 500"),
        (lambda h: None, "failed"),
    ],
)
def test_failures(serve, caplog, on_call, expected):
    assert expected in failure(serve(on_call).url)
    assert TOKEN not in caplog.text


def test_nothing_listens():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        assert address in failure(f"http://{address}/mcp?key={TOKEN}", timeout=5)


@pytest.mark.parametrize("script", [{"on_any": hang}, {"on_call": hang}, {"on_call": drip}])
def test_the_deadline(serve, script):
    assert "within 0.4 s" in failure(serve(**script).url, timeout=0.4)


def test_a_session_that_will_not_close_keeps_its_answer(serve):
    assert search(serve(texts("hit"), on_delete=hang).url) == ["hit"]


def test_a_redirect_to_another_origin_is_not_followed(serve):
    other = serve(texts("hit"))
    server = serve(on_any=lambda handler: handler.send(307, Location=other.url))
    assert "redirects" in failure(server.url)
    assert other.seen == []


def test_loopback_does_not_go_through_a_proxy(serve, monkeypatch):
    proxy = serve(texts("proxied"))
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/mcp"))
    monkeypatch.setenv("no_proxy", "")
    assert search(serve(texts("direct")).url) == ["direct"]


def test_no_token_over_plain_http_beyond_loopback(serve, monkeypatch):
    server = serve(texts("hit"))
    monkeypatch.setattr(remote_client, "is_loopback", lambda host: False)
    assert "unencrypted" in failure(server.url)
    assert "unencrypted" in failure(server.url.replace("//", f"//me:{TOKEN}@"), token=None)
    assert server.seen == []


def test_what_counts_as_loopback():
    hosts = ["localhost", "127.0.0.1", "::1", "localhost.invalid", "127.0.0.1.invalid", "192.0.2.1"]
    assert list(filter(remote_client.is_loopback, hosts)) == hosts[:3]


@pytest.mark.parametrize("url", ["", "localhost/mcp", "http://", "http://[", "http://localhost:x"])
def test_a_bad_url(url):
    assert "URL is not valid" in failure(url)


def test_a_bad_token(serve):
    assert "Copy it again" in failure(serve().url, token=f"{TOKEN}\nmore")


@pytest.mark.parametrize("json_response", [False, True])
def test_against_the_sdk_server(json_response):
    bridge = MCPServer("bridge")

    @bridge.tool()
    def honcho_search(query: str) -> list[str]:
        return [f"about {query}", "second"]

    app = bridge.streamable_http_app(json_response=json_response)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            assert search(url) == ["about 部署 rules", "second"]
            with pytest.raises(RemoteError, match="missing"):
                search_remote(url, None, "missing", "query", PATIENCE)
        finally:
            server.should_exit = True
            thread.join(PATIENCE)


SECRET = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
LOCAL = "Staging uses port 8443"


@pytest.fixture
def bridge(serve, library, monkeypatch):
    server = serve(texts(f"Staging signs in with {SECRET}", LOCAL))
    monkeypatch.setenv("DSH_HONCHO_MCP_URL", server.url)
    monkeypatch.setenv("DSH_HONCHO_MCP_TOKEN", TOKEN)
    monkeypatch.setenv("AFTERWORD_REMOTE_TIMEOUT", "12")
    configure(library, remote_url=server.url)
    library.remember(LOCAL)
    return server


def test_the_variable_alone_gets_no_search(library, bridge, project, tmp_path, monkeypatch):
    monkeypatch.chdir(project)
    configure(library, remote_url=None)
    assert library.recall("staging") and bridge.seen == []
    assert "config set remote_url" in run_json("status")["remote_hint"]
    assert "DSH_HONCHO_MCP_URL" in run("status").out

    run_json("config", "set", "remote_url", bridge.url, "--project")
    assert run_json("status")["remote_hint"] is None
    with afterword.open(tmp_path) as other:
        other.recall("staging")
    assert bridge.seen == []
    library.recall("staging")
    assert bridge.seen[0][1]["Authorization"] == f"Bearer {TOKEN}"


def test_only_a_plain_explicit_search_asks_it(library, bridge):
    assert library.context("staging port").hits
    assert library.recall("staging", scope="project") and library.recall("staging", date="today")
    assert bridge.seen == []
    assert [(hit.trust, hit.text) for hit in library.recall("staging")] == [
        ("confirmed", LOCAL),
        ("external", "Staging signs in with [redacted]"),
    ]
    assert bridge.seen[0][1]["Authorization"] == f"Bearer {TOKEN}"


@pytest.mark.parametrize("before", ["", "x = " + "1 " * 186])
def test_no_part_of_a_secret_is_sent(library, bridge, before):
    library.recall(f"why does staging refuse this\n{before}{SECRET}\ny = 2")
    sent = json.dumps([message for message, _ in bridge.seen])
    assert "why does staging" in sent and SECRET[:10] not in sent


def test_a_value_from_the_vault_is_not_sent(library, bridge):
    library.vault.set("db", "correct horse battery")
    library.recall("why does staging refuse correct horse battery")
    sent = json.dumps([message for message, _ in bridge.seen])
    assert "why does staging" in sent and "horse" not in sent


def test_the_token_goes_only_to_its_own_endpoint(library, bridge, serve, monkeypatch):
    other = serve(texts("found"))
    monkeypatch.setenv("AFTERWORD_REMOTE_URL", other.url)
    library.recall("staging")
    assert {headers["Authorization"] for _, headers in other.seen} == {None}


def test_a_failure_is_reported_and_leaves_the_local_hits(library, bridge, project):
    bridge.on_any = lambda handler: handler.send(500)
    hits = library.recall("staging")
    assert hits[0].text == LOCAL and "remote search was left out" in hits.faults[0]
    with (
        closing(Runtime(Locations.find(), mode="engine")) as runtime,
        closing(Engine(Backend(runtime))) as engine,
    ):
        chat = Chat(engine, project)
        chat.hello(False, {})
        answer = chat.tool("memory_recall", query="staging")
    assert LOCAL in answer and "remote search was left out" in answer
