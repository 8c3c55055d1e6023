"""Two devices sync through a relay, with the real commands."""

from support.cli import run, run_json
from support.relay import PASSWORD, on_postgresql

from afterword.relay import tables
from afterword.sync.transport import UPGRADE_NOTICE

FROM_LAPTOP = "The marmalade gateway listens on port 8443."
FROM_DESK = "Quokka invoices are rounded per line."
VAULTED = "tangerine-lighthouse-42"


@on_postgresql
def test_two_devices_sync_and_the_relay_stores_no_plain_text(relay, tmp_path, project, monkeypatch):
    def on(device, *arguments, typed="", code=0):
        monkeypatch.setenv("AFTERWORD_HOME", str(tmp_path / device))
        return run_json(*arguments, stdin=typed.encode(), code=code)

    monkeypatch.chdir(project)
    url = relay.replica()
    on("laptop", "remember", FROM_LAPTOP)
    on("laptop", "vault", "set", "staging/db", typed=VAULTED)
    assert "relay login" in on("laptop", "sync", "init", url, code=1)["error"]
    on("laptop", "relay", "register", url, "ada", "--invitation", relay.invite(), typed=PASSWORD)
    on("laptop", "sync", "init", url)
    recovery = on("laptop", "key", "export")["code"]

    on("desk", "key", "import", typed=recovery)
    on("desk", "relay", "login", url, "ada", "--name", "desk", typed=PASSWORD)
    on("desk", "sync", "init", url)
    assert FROM_LAPTOP in run("recall", "marmalade").out
    assert on("desk", "vault", "get", "staging/db")["value"] == VAULTED
    on("desk", "remember", FROM_DESK)
    on("desk", "sync")
    on("laptop", "sync")
    assert FROM_DESK in run("recall", "quokka").out

    assert len({x.device for x in relay.rows(tables.streams)} ^ {UPGRADE_NOTICE}) == 2
    stored = relay.everything()
    private = ["marmalade", "Quokka", VAULTED, "staging/db", str(project), recovery, PASSWORD]
    assert [each for each in private if each.encode() in stored] == []

    on("laptop", "relay", "revoke", "desk")
    assert "revoked" in on("desk", "sync", code=1)["error"]
