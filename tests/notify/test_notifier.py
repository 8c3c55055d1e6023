"""Messages to a chat, against a local server."""

import subprocess
import sys
import threading

import pytest
from support.cli import run, run_json
from support.history import is_anywhere, log_bytes, sql
from support.lark import APP_ID, APP_SECRET, CHAT, Lark
from support.library import configure
from support.socks import Socks

import afterword
from afterword.agent.jobs import periodic
from afterword.api.vault import Vault
from afterword.errors import InvalidInput, Refused
from afterword.notify.config import base_url

TEXT = "The wombat migration is done"
LIMITED = (429, 99991400, {"x-ogw-ratelimit-reset": "600"})


@pytest.fixture(autouse=True)
def lark(library, project, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("LARK_APP_ID", APP_ID)
    monkeypatch.setenv("LARK_APP_SECRET", APP_SECRET)
    with Lark() as server:
        configure(library, notify_base=server.url, notify_chat=CHAT)
        yield server
        server.shutdown()


def time_passes(library, seconds):
    columns = ("created", "due", "claimed_until", "paused_until", "doubted")
    sql(library, "UPDATE outbox SET " + ", ".join(f"{x} = {x} - {seconds}" for x in columns))


def states(receipts):
    return [receipt.status for receipt in receipts]


def test_a_sent_message_leaves_no_text_behind(library, lark):
    assert library.notify.send(TEXT).status == "sent"
    assert lark.texts == [TEXT]
    assert log_bytes(library) == 0
    assert not is_anywhere(library, "wombat")


@pytest.mark.parametrize("scheme", ["socks5", "socks"])
def test_a_message_goes_through_a_socks_proxy(library, lark, monkeypatch, scheme):
    monkeypatch.setattr("afterword.notify.lark.is_loopback", lambda host: False)
    with Socks(lark.server_port) as proxy:
        for name, value in proxy.variables(scheme).items():
            monkeypatch.setenv(name, value)
        assert library.notify.send(TEXT).status == "sent"
    assert (lark.texts, len(proxy.destinations)) == ([TEXT], 2)


def test_the_text_is_redacted_bounded_and_stays_text(library, lark):
    Vault(library.workspace).set("db", "opensesame")
    token = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
    markup = '<at user_id="all">x</at> <AT> [docs](http://127.0.0.1/) \x1b List<int> 好'
    library.notify.send(f"{token} opensesame {APP_SECRET} {markup}")
    (text,) = lark.texts
    assert not any(x in text for x in (token, "opensesame", APP_SECRET, "<at", "<AT", "](", "\x1b"))
    assert text.endswith("List<int> 好")
    for bad in (" ", "x" * 4001):
        with pytest.raises(InvalidInput):
            library.notify.send(bad)


def test_credentials_come_from_the_environment_then_dotenv_then_the_vault(
    library, home, monkeypatch
):
    (home / ".env").write_bytes(b"LARK_APP_SECRET=stale\n")
    assert library.notify.send("one").status == "sent"
    monkeypatch.delenv("LARK_APP_SECRET")
    waiting = library.notify.send("two")
    assert (waiting.status, "stale" in waiting.detail) == ("waiting", False)
    (home / ".env").write_bytes(
        f'\ufeff# app\r\n? ?\r\nexport LARK_APP_SECRET="{APP_SECRET}" # ours\r\n'.encode()
    )
    assert states(library.notify.flush()) == ["sent"]
    (home / ".env").unlink()
    with pytest.raises(InvalidInput, match="vault set LARK_APP_SECRET"):
        library.notify.send("three")
    Vault(library.workspace).set("LARK_APP_SECRET", APP_SECRET)
    assert library.notify.send("three").status == "sent"


@pytest.mark.parametrize(
    "base", ["http://example.invalid", "ftp://localhost", "https://a@b.invalid", "https://[", "x"]
)
def test_a_base_that_is_not_private_is_refused(base):
    with pytest.raises(InvalidInput, match="notify_base"):
        base_url(base)


@pytest.mark.parametrize(
    ("script", "status", "requests"),
    [
        ([(400, 99991663)], "sent", 2),
        ([(400, 99991663), (200, 99991671)], "waiting", 2),
        ([(429, 99991400, {"x-ogw-ratelimit-reset": "0"})], "sent", 2),
        ([(400, 230020)], "waiting", 1),
        ([(400, 230049)], "waiting", 1),
        ([(502, None)], "waiting", 1),
        ([(302, None, {"Location": "/elsewhere"})], "waiting", 1),
        ([(200, 230002)], "failed", 1),
        ([(400, 230028)], "failed", 1),
        ([(400, 1)], "failed", 1),
    ],
)
def test_the_code_in_the_body_decides(library, lark, script, status, requests):
    lark.script += script
    assert (library.notify.send(TEXT).status, len(lark.uuids)) == (status, requests)
    assert is_anywhere(library, "wombat") == (status == "waiting")
    time_passes(library, 60)
    library.notify.flush()
    assert (len(lark.texts), len(set(lark.uuids))) == (int(status != "failed"), 1)


def test_a_rate_limit_applies_to_every_message_and_to_flush(library, lark):
    lark.script.append(LIMITED)
    assert states(map(library.notify.send, ("one", "two", "two"))) == ["waiting"] * 3
    assert (states(library.notify.flush()), len(lark.uuids)) == (["waiting"] * 2, 1)
    # Hours later, since a message that surely did not go out can be sent at any time.
    time_passes(library, 7200)
    assert (states(library.notify.flush()), lark.texts) == (["sent"] * 2, ["one", "two"])


def test_an_unanswered_attempt_is_repeated_only_within_the_hour(library, agent, lark):
    lark.script += ["drop", LIMITED]
    receipt = library.notify.send(TEXT)
    time_passes(library, 1800)
    library.notify.flush()
    time_passes(library, 1800)
    assert states([*library.notify.flush(), library.notify.send(TEXT)]) == ["unknown"] * 2
    assert lark.uuids == [lark.uuids[0]] * 2
    assert {x.name: x.state for x in library.doctor()}["queue"] == "timeout"
    with pytest.raises(Refused):
        agent.notify.resend(receipt.id)
    assert run_json("notify", "--resend", receipt.id)["status"] == "sent"
    assert lark.texts == [TEXT, TEXT]


def test_a_sender_that_is_killed_neither_loses_nor_doubles_its_message(library, lark):
    def kill():
        sender.kill()
        return "drop"

    lark.script.append(kill)
    sender = subprocess.Popen([sys.executable, "-m", "afterword", "notify", TEXT])
    assert sender.wait() != 0
    time_passes(library, 61)
    assert states(library.notify.flush()) == ["sent"]
    assert (lark.texts, len(lark.uuids)) == ([TEXT], 2)


def test_a_second_sender_leaves_a_message_in_flight_alone(library, lark, project):
    seen = []

    def flush_meanwhile():
        with afterword.open(project) as other:
            seen.extend(states(other.notify.flush()))

    lark.script.append(flush_meanwhile)
    assert library.notify.send(TEXT).status == "sent"
    assert (seen, len(lark.uuids)) == (["waiting"], 1)


def test_a_message_waits_for_its_own_chat_and_only_for_a_day(library, lark):
    lark.script.append(LIMITED)
    library.notify.send(TEXT)
    configure(library, notify_chat="oc_other")
    time_passes(library, 700)
    assert (states(library.notify.flush()), len(lark.uuids)) == (["waiting"], 1)
    time_passes(library, 86400)
    assert states(library.notify.receipts()) == ["failed"]
    assert not is_anywhere(library, "wombat")


def test_a_purge_leaves_no_text_in_the_outbox_or_a_waiting_digest(library, lark):
    proposal = library.suggest("The wombat cluster is in Oslo")
    lark.script.append(LIMITED)
    library.notify.send(TEXT)
    library.notify.send_digest()
    library.purge(proposal.id)
    assert not is_anywhere(library, "wombat")
    time_passes(library, 700)
    library.notify.flush()
    assert states(library.notify.receipts()) == ["failed", "sent"]
    assert "wombat" not in "".join(lark.texts)


def test_an_agents_digest_is_marked_and_shows_it_nothing(library, chat, lark):
    assert "nothing was sent" in chat.tool("memory_notify", digest=True)
    library.suggest("The wombat cluster is in Oslo")
    assert chat.tool("memory_notify", digest=True) == "Sent to the person's chat."
    (text,) = lark.texts
    assert text.startswith("[Afterword] Sent by an agent (dsh) in project:\n1 memory is unreviewed")
    assert "wombat cluster" in text
    for arguments in ({}, {"message": "x", "chat": "oc_other"}, {"message": "x", "digest": True}):
        assert chat.tool("memory_notify", **arguments).startswith("Error: Invalid call")


def test_an_agent_cannot_choose_the_recipient_and_is_rate_limited(library, lark, monkeypatch):
    monkeypatch.setenv("CLAUDECODE", "1")
    monkeypatch.setenv("AFTERWORD_NOTIFY_CHAT", "oc_other")
    monkeypatch.setenv("AFTERWORD_NOTIFY_BASE", f"{lark.url}/other")
    assert run("config", "set", "notify_chat", "oc_other").code == 1
    assert [run("notify", n).code for n in range(11)] == [0] * 10 + [1]
    assert len(lark.texts) == 10
    time_passes(library, 3601)
    assert run("notify", TEXT).code == 0
    configure(library, mode="read-only")
    assert "read-only" in run("notify", TEXT).err


def test_an_engine_retries_in_the_background(library, lark, monkeypatch, request):
    arrived = threading.Event()
    lark.script += [(400, 230049), arrived.set]
    library.notify.send(TEXT)
    time_passes(library, 60)
    monkeypatch.setattr(periodic, "OUTBOX_INTERVAL_SECONDS", 0.05)
    request.getfixturevalue("chat")
    assert arrived.wait(60)
    assert lark.texts == [TEXT]


def test_the_command_says_what_became_of_a_message(lark):
    assert run("notify").code == run("notify", TEXT, "--digest").code == 2
    assert run_json("notify", "--digest") == {"status": "empty"}
    lark.script.append(LIMITED)
    assert "notify --flush" in run("notify", "-", stdin=TEXT.encode()).err
    (waiting,) = run_json("notify", "--flush", code=1)["messages"]
    assert run("notify", "--discard", waiting["id"]).code == 0
    assert "It was discarded" in run("notify", "--list").out
