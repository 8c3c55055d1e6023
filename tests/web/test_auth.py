"""The page's authentication, and the `ui` command."""

import re
import socket
from pathlib import Path
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

import httpx2
import psutil
import pytest
from support.cli import run
from support.harness import wait_until
from support.library import texts
from support.page import client_of, serving

from afterword.web.app import MAX_REQUEST_BYTES


@pytest.fixture
def link(project):
    with serving(project, "--no-open") as printed:
        yield printed


def test_the_link_works_once_and_nothing_else_does(link, library):
    library.remember("The quokka is on call")
    with httpx2.Client(trust_env=False, follow_redirects=True) as first:
        for address in ("/", "here/memories", "here/export", "?token=", "?token=é", "?token=x"):
            answer = first.get(urljoin(link, address))
            assert (answer.status_code, "quokka" in answer.text) == (403, False)
        assert first.get(urljoin(link, "static/../here/memories")).status_code == 403
        assert "quokka" not in first.get(urljoin(link, "static/%2e%2e/here/memories")).text
        welcome = first.get(link)
        assert "token" not in str(welcome.url)
        cookie = welcome.history[0].headers["set-cookie"]
        assert "HttpOnly" in cookie and f"Path={urlsplit(link).path}" in cookie
        assert "quokka" in first.get(urljoin(link, "here/memories")).text
        assert first.get(link).status_code == 200
    assert httpx2.get(link, trust_env=False).status_code == 403


def test_another_host_or_origin_is_refused(client, library):
    note = {"text": "Planted"}
    for headers in ({"Origin": "http://127.0.0.1:9"}, {"Origin": "null"}, {"Host": "a.example"}):
        assert client.post("act/remember", json=note, headers=headers).status_code == 403
        assert client.get("memories", headers=headers).status_code == 403
    assert client.get("act/remember", params=note).status_code == 405
    assert client.post("act/remember", json={"text": "Meant"}).status_code == 200
    del client.headers["Origin"]
    assert client.post("act/remember", json=note).status_code == 403
    assert texts(library.memories()) == ["Meant"]


def test_every_response_has_the_security_headers(client):
    for address in ("review", "nothing", "../static/page.js", "/"):
        headers = client.get(address).headers
        policy = headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert not re.search(r"unsafe|\*|http|data:", policy)
        assert headers["cache-control"] == "no-store"


def test_bad_input_is_named(client, library):
    library.remember("Something")
    for address, status, cause in (
        ("memories?page=x", 400, "whole number"),
        ("memories?page=0", 400, "no page 0"),
        ("memories?kind=poem", 400, "kind must be"),
        ("health?days=9999", 400, "days must be"),
        ("memory?id=ffff", 404, "No record"),
        ("session", 404, "no session"),
        ("../ffff/review", 404, "no such project"),
        ("../ffff/export", 404, "no such project"),
    ):
        answer = client.get(address)
        assert (answer.status_code, cause in answer.text) == (status, True), address
    for body, cause in (
        (b"[]", "not a JSON object"),
        (b"\xff", "not a JSON object"),
        (b'{"text": 5}', "must be text"),
        (b" " * (MAX_REQUEST_BYTES + 1), "1 MiB"),
    ):
        assert cause in client.post("act/remember", content=body).json()["error"]


def test_it_listens_on_loopback_and_only_while_it_runs(project):
    with serving(project, "--no-open") as link:
        port = urlsplit(link).port
        own = (x for child in psutil.Process().children() for x in child.net_connections())
        assert [x.laddr.ip for x in own if x.laddr.port == port] == ["127.0.0.1"]
        taken = run("ui", "--no-open", "--port", port)
        assert (taken.code, f"Port {port} cannot be used" in taken.err) == (1, True)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port), timeout=5)


def test_the_browser_gets_the_link_in_a_private_file(project, tmp_path, monkeypatch):
    opened, script = tmp_path / "opened", tmp_path / "browser"
    script.write_text(f'#!/bin/sh\necho "$1" > {opened}.new; mv {opened}.new {opened}', "utf-8")
    script.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(script))
    with serving(project) as link:
        wait_until(opened.exists, "the browser")
        argument = opened.read_text(encoding="utf-8").strip()
        file = Path(url2pathname(urlsplit(argument).path))
        assert link.partition("token=")[2] not in argument
        assert file.stat().st_mode & 0o777 == 0o600
        assert f'content="0;url={link}"' in file.read_text(encoding="utf-8")
    assert not file.exists()


def test_the_model_loads_when_the_recall_view_is_opened(library, with_model, link):
    def models():
        (server,) = (x for x in psutil.Process().children() if "ui" in x.cmdline())
        return server.children()

    library.remember("Staging listens on port 8443")
    with client_of(link) as client:
        client.get("memories")
        assert models() == []
        client.get("recall")
        wait_until(models, "the model's process")
        assert "port 8443" in client.post("trial", json={"prompt": "Which port has staging?"}).text


def test_an_agent_gets_no_link(monkeypatch):
    monkeypatch.setenv("CLAUDECODE", "1")
    result = run("ui", "--no-open")
    assert (result.code, result.out) == (1, "")
