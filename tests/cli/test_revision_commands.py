"""`log`, `revert` and `recall --as-of`."""

from support.cli import run, run_json

from afterword.records import now


def test_a_change_is_shown_searched_and_reverted(project):
    (project / "ports.txt").touch()
    memory = run_json("remember", "Staging is on port 8443 \x1b[2J", "--anchor", "ports.txt")
    then = now().isoformat()
    run("update", memory["id"], "--text", "Staging is on port 9443 \x1b[2J", "--pin")
    shown = run("log", memory["id"]).out
    assert "port [-8443-]{+9443+}" in shown and "pinned: no → yes" in shown
    assert "\x1b" not in shown
    assert "8443" in run("recall", "staging", "--as-of", then).out
    reverted = run_json("revert", memory["id"], "1")
    assert (reverted["text"], reverted["anchors"]) == (memory["text"], memory["anchors"])
    assert len(run_json("log", memory["id"])["revisions"]) == 3
