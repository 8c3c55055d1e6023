"""An import of session logs reports the position of each skipped item, and the reason."""

import shutil

from support.library import configure
from support.logs import claude_log, claude_rows, harness_log, write_rows

import afterword

TURNS = [("Is the kiln hot?", "It is."), ("#private my salary", "Noted.")]


def places(report):
    return {(each.outcome, each.reason): each.places for each in report.reasons}


def test_lines_are_named_by_file_and_number(library, project, tmp_path):
    log = claude_log(tmp_path / "logs/a/s1.jsonl", TURNS, cwd=project)
    log.write_bytes(log.read_bytes() + b"{broken\n\n")
    harness_log(tmp_path / "logs/new.jsonl", TURNS, cwd=project, session="s2", version=9)
    report = library.import_file(tmp_path / "logs")
    assert (report.imported, report.skipped, report.failed) == (2, 2, 1)
    found = places(report)
    private = found.pop(("skipped", "the turn is private, or capture was off"))
    assert private == ["a/s1.jsonl line 3", "a/s1.jsonl line 4"]
    assert {(outcome, why.partition(":")[0], *at) for (outcome, why), at in found.items()} == {
        ("gap", "malformed row", "a/s1.jsonl line 5"),
        ("failed", "unsupported format", "new.jsonl line 1"),
    }


def test_duplicates_and_purged_messages_are_reported_separately(library, project, tmp_path):
    log = claude_log(tmp_path / "s1.jsonl", TURNS[:1], cwd=project)
    library.import_file(log)
    assert places(library.import_file(log)) == {
        ("skipped", "the log has not changed since it was read"): ["s1.jsonl"]
    }
    library.purge(next(x.id for x in library.recall("kiln") if "kiln" in x.text))
    assert places(library.import_file(shutil.copy(log, tmp_path / "copy.jsonl"))) == {
        ("skipped", "purged earlier"): ["copy.jsonl line 1"],
        ("skipped", "already in the library"): ["copy.jsonl line 2"],
    }


def test_a_whole_log_is_named_with_its_own_reason(library, agent, project, tmp_path):
    (other := tmp_path / "other").mkdir()
    with afterword.open(other) as there:
        configure(there, for_project=True, capture="off")
    write_rows(tmp_path / "logs/far.jsonl", claude_rows(TURNS, cwd=other))
    harness_log(tmp_path / "logs/sub.jsonl", TURNS, cwd=project, session="s2", subagent=True)
    assert places(library.import_file(tmp_path / "logs")) == {
        ("skipped", "capture is off in its project"): ["far.jsonl"],
        ("skipped", "a subagent's session is not history"): ["sub.jsonl"],
    }
    assert places(agent.import_file(tmp_path / "logs/far.jsonl")) == {
        ("skipped", "the log is another project's"): ["far.jsonl"]
    }
