"""The transport and the commands, against real relays."""

import importlib.util
import json
import os
import subprocess
import sys
from contextlib import closing

import pytest
from starlette.responses import JSONResponse, RedirectResponse, Response
from support.cli import run, run_json
from support.relay import PASSWORD, on_both
from support.socks import Socks

from afterword.errors import InvalidInput, SyncError
from afterword.locations import Locations
from afterword.relay import blobs, tables
from afterword.sync import relay_client
from afterword.sync.relay_client import normalize_relay_url
from afterword.sync.relay_logins import LoginStore
from afterword.sync.relay_transport import RelayTransport
from afterword.sync.transport import MAX_BATCH_BYTES

TYPED = f"{PASSWORD}\n".encode()


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(relay_client, "_PAUSES", (0, 0))


@pytest.fixture
def faults():
    """Answers that take the place of the relay's next ones, after it has done the work."""
    return []


@pytest.fixture
def url(relay, faults):
    app = relay.app(open_registration=True)

    async def lose(_message):
        pass

    async def faulty(scope, receive, send):
        if not faults:
            return await app(scope, receive, send)
        await app(scope, receive, lose)
        return await faults.pop(0)(scope, receive, send)

    return relay.serve(faulty)


@pytest.fixture
def transport(url, library):
    LoginStore(Locations.find()).register(url, "ada", PASSWORD, "laptop")
    with closing(RelayTransport(url + "/", library.workspace)) as opened:
        yield opened


async def hang_up(_scope, _receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": []})


@on_both
def test_batches_come_back_whole_across_pages(transport, monkeypatch):
    monkeypatch.setattr(blobs, "PAGE_BATCHES", 2)
    sent = list(enumerate([b"1", os.urandom(MAX_BATCH_BYTES), b"3", b"4", b"5"], 1))
    for number, batch in sent:
        transport.put("a", number, batch)
    transport.put_keyring("k", b"old")
    transport.put_keyring("k", b"\0new")
    assert (transport.heads(), transport.keyrings()) == ({"a": 5}, {"k": b"\0new"})
    assert list(transport.get("a", 1)) == sent
    assert list(transport.get("a", 5)) == sent[4:]
    assert list(transport.get("a", 6)) == list(transport.get("b", 1)) == []
    with pytest.raises(SyncError, match="other content"):
        transport.put("a", 1, b"other")


def test_a_push_whose_answer_is_lost_is_repeated_and_stored_once(transport, relay, faults):
    faults += [hang_up, Response(status_code=502)]
    transport.put("a", 1, b"x")
    assert (faults, len(relay.rows(tables.batches))) == ([], 1)
    faults += [Response(status_code=503)] * 3
    with pytest.raises(SyncError, match="503"):
        transport.put("a", 2, b"x")


def test_a_login_whose_answer_is_lost_is_not_repeated(url, relay, faults):
    relay.issue_token()
    faults.append(hang_up)
    assert "did not answer" in run("relay", "login", url, "ada", stdin=TYPED).err
    assert len(relay.rows(tables.logins)) == 2


def test_a_redirect_is_not_followed(transport, url, faults):
    faults.append(RedirectResponse(f"{url}/v1/streams"))
    with pytest.raises(SyncError, match="redirects"):
        transport.heads()


@pytest.mark.parametrize(
    ("reply", "call"),
    [
        (Response("<html>"), lambda t: t.put("a", 1, b"x")),
        (JSONResponse({"../a": 1}), lambda t: t.heads()),
        (JSONResponse({"batches": [], "more": True}), lambda t: list(t.get("a", 1))),
    ],
)
def test_an_answer_that_is_not_a_relays_is_an_error(transport, faults, reply, call):
    faults.append(reply)
    with pytest.raises(SyncError, match="did not answer as a relay"):
        call(transport)


@pytest.mark.parametrize(
    "given",
    ["http://relay.invalid", "relay.invalid", "https://", "https://a:hunter2@relay.invalid", ""],
)
def test_only_https_or_loopback_is_accepted(given):
    with pytest.raises(InvalidInput) as refusal:
        normalize_relay_url(given)
    assert "hunter2" not in str(refusal.value)


def test_a_relay_has_one_spelling():
    assert normalize_relay_url("https://Relay.invalid:443/aw/") == "https://relay.invalid/aw"
    assert normalize_relay_url("http://[::1]:8750") == "http://[::1]:8750"


def test_a_person_registers_lists_revokes_and_logs_out(relay, tmp_path, monkeypatch):
    url = relay.replica()
    code = run_json("relay", "invite", "--database", relay.place)["invitation"]
    assert "--invitation" in run("relay", "register", url, "ada", stdin=TYPED).err
    run_json("relay", "register", url, "Ada", "--invitation", code, "--name", "lost", stdin=TYPED)
    (file,) = Locations.find().key.parent.glob("relay-*.json")
    assert os.name != "posix" or file.stat().st_mode & 0o077 == 0
    assert PASSWORD.encode() not in file.read_bytes()

    with monkeypatch.context() as second:
        second.setenv("AFTERWORD_HOME", str(tmp_path / "second"))
        for _ in range(2):
            run_json("relay", "login", url, "ada", "--name", "desk", stdin=TYPED)
        listed = run_json("relay", "devices")["devices"]
        assert {(x["name"], x["is_this"]) for x in listed} == {("desk", True), ("lost", False)}
        assert len(listed) == 2
        assert "desk (this device)" in run("relay", "devices").out
        assert "No device" in run("relay", "revoke", "phone").err
        assert run_json("relay", "revoke", "lost")["status"] == "revoked"
        run_json("relay", "logout")
        assert "not logged in" in run("relay", "devices").err

    assert relay.rows(tables.logins) == []
    assert f"afterword relay login {url}" in run("relay", "devices").err
    assert (run("relay", "logout").code, file.exists()) == (0, False)


def test_a_logout_that_is_not_confirmed_keeps_the_token(transport, faults):
    faults += [hang_up] * 3
    assert "still logged in" in run("relay", "logout").err
    assert run_json("relay", "logout")["status"] == "logged out"


def test_each_relay_has_its_own_login(relay, url):
    relay.issue_token()
    for each in (url, relay.replica()):
        run_json("relay", "login", each, "ada", stdin=TYPED)
    assert "--url" in run("relay", "logout").err
    run_json("relay", "logout", "--url", url)
    assert len(run_json("relay", "devices")["devices"]) == 2


def test_an_agent_manages_neither_logins_nor_a_relay(monkeypatch):
    monkeypatch.setenv("CLAUDECODE", "1")
    assert {run_json("relay", x, code=1)["type"] for x in ("logout", "invite")} == {"Refused"}


def test_a_missing_extra_is_named(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda x: None if x == "fastapi" else find(x))
    assert "relay extra" in run("relay", "serve").err


def test_a_database_that_cannot_be_used_is_reported_without_its_password(tmp_path):
    for place in (f"postgresql://ada:hunter2@/x?host={tmp_path}", "mysql://ada:hunter2@/x"):
        result = run("relay", "invite", "--database", place)
        assert (result.code, "--database" in result.err, "hunter2" in result.err) == (1, 1, 0)


def test_serve_listens_on_loopback_with_sqlite_by_default(relay):
    command = [sys.executable, "-m", "afterword", "relay", "serve", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(b"".join(server.stdout.readline() for _ in range(3)))["url"]
            assert url.startswith("http://127.0.0.1:")
            assert relay.client(url).get("/health").status_code == 200
        finally:
            server.terminate()
    assert (Locations.find().data_dir / "relay" / "relay.db").exists()


@pytest.mark.parametrize("scheme", ["socks5", "socks"])
def test_a_relay_is_asked_for_through_a_socks_proxy(monkeypatch, scheme):
    with Socks() as proxy:
        for name, value in proxy.variables(scheme).items():
            monkeypatch.setenv(name, value)
        port = proxy.server_address[1]
        result = run("relay", "login", f"https://127.0.0.1:{port}", "ada", stdin=TYPED)
    assert (result.code, "did not answer" in result.err) == (1, True)
    assert set(proxy.destinations) == {("127.0.0.1", port)}
