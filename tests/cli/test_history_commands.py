"""Harvest, gaps and the removal of sessions, from the command line."""

from support.cli import run, run_json
from support.history import ago, host_log


def test_harvest_reports_its_gaps(project, home):
    log = host_log(home, project)
    log.write_bytes(log.read_bytes() + b"{torn")
    assert "6 new messages" in run("harvest").out
    (gap,) = run_json("gaps")["gaps"]
    assert (gap["reason"], gap["source"], gap["line"]) == ("torn row", str(log), 7)
    assert "torn row" in run("gaps").out


def test_since_limits_how_far_back_a_harvest_goes(project, home):
    host_log(home, project, start=ago(days=40))
    host_log(home, project, session="s2", start=ago(days=2))
    assert run_json("harvest", "--since", ago(days=9).date())["messages"] == 6


def test_an_agents_harvest_does_not_open_old_logs(project, home, monkeypatch):
    host_log(home, project)
    monkeypatch.setenv("CLAUDECODE", "1")
    output = run("harvest", "--yes").out
    assert "0 new messages" in output and "Older logs" in output


def test_setup_reads_old_logs_only_when_told_to(project, home, monkeypatch):
    monkeypatch.setenv("AFTERWORD_MODEL", "none")
    monkeypatch.setattr("afterword.hosts.installers.lookup.INSTALLERS", {})
    host_log(home, project)
    run_json("setup", "--yes")
    assert run_json("sessions") == {"sessions": []}
    assert run_json("setup", "--yes", "--harvest")["harvest"]["messages"] == 6


def test_a_session_is_purged_only_with_consent(project, home):
    host_log(home, project)
    run_json("harvest")
    assert run("purge", "--session", "s1").code == run("forget", "--session", "nope").code == 1
    assert run("forget", "abcd", "--project").code == 2
    assert run_json("forget", "--session", "s1")["messages"] == 6
    assert run_json("purge", "--session", "s1", "--yes")["messages"] == 6
    assert run_json("sessions") == {"sessions": []}
