"""Importing from agentmem."""

import subprocess

import pytest
from support.library import configure
from support.logs import harness_log, harness_rows
from support.predecessors import (
    agentmem_chain,
    everything,
    reasons,
    snapshot,
    spool_artifact,
    spool_events,
    spool_line,
    write_lines,
)

TURNS = [("Which port?", "8443."), ("#private my salary", "Noted, 90k."), ("Thanks", "Welcome.")]


@pytest.fixture
def root(tmp_path):
    return tmp_path / "repository"


def test_the_sample_writer_gives_the_ids_of_the_format_s_example(root):
    (path,) = agentmem_chain(root, ["Run the tests before a release."])
    assert path.parent.name.startswith("memory-89aab75004b31116")
    assert path.name.startswith("portable-revision-3b42c892bcd65b76")


def test_chains_become_supersession_and_revoked_stays_out(library, root):
    agentmem_chain(root, ["Use npm.", "Use yarn.", "Use pnpm."])
    agentmem_chain(root, ["Skip the tests.", "Skip some tests.", None])
    agentmem_chain(root, ["No force pushes."], scope=("project", "project"), kind="constraint")
    before = snapshot(root)
    report = library.import_file(root)
    found = everything(library)
    assert {text: (x.state, x.scope, x.kind, x.trust) for text, x in found.items()} == {
        "Use npm.": ("superseded", "personal", "preference", "confirmed"),
        "Use yarn.": ("superseded", "personal", "preference", "confirmed"),
        "Use pnpm.": ("live", "personal", "preference", "confirmed"),
        "No force pushes.": ("live", "project", "rule", "confirmed"),
    }
    assert found["Use pnpm."].supersedes == found["Use yarn."].id
    assert list(reasons(report, "skipped").values()) == ["it was revoked"]
    assert library.import_file(root).imported == 0
    assert snapshot(root) == before


def test_a_later_revision_replaces_the_imported_one(library, root):
    agentmem_chain(root, ["Use npm.", "Use yarn."])
    library.import_file(root)
    agentmem_chain(root, ["Use npm.", "Use yarn.", "Use npm."])
    assert library.import_file(root).imported == 1
    assert [hit.text for hit in library.recall("use npm yarn")] == ["Use npm."]


def test_each_scope_reaches_no_further_than_it_did(library, root, project):
    for command in (["init", "-q"], ["remote", "add", "origin", "git@example.org:R&D/shop.git"]):
        subprocess.run(["git", *command], cwd=project, check=True, timeout=20)
    agentmem_chain(root, ["Ours."], scope=("repository", "R&D/shop"))
    agentmem_chain(root, ["Theirs."], scope=("repository", "rival/shop"))
    agentmem_chain(root, ["For one host."], scope=("agent", "codex"))
    agentmem_chain(root, ["For one task."], scope=("task", "migration"))
    assert list(library.import_file(root).unlinked.values()) == ["rival/shop"]
    found = everything(library)
    assert set(found) == {"Ours.", "For one host.", "For one task."}
    assert (found["For one host."].trust, found["For one task."].task) == ("pending", "migration")


@pytest.mark.parametrize(
    ("number", "old", "new", "cause"),
    [
        (1, b"Second", b"Edited", "text does not match"),
        (2, b'"revoked"', b'"active"', "header does not match"),
        (1, None, None, "is missing"),
    ],
)
def test_a_memory_that_does_not_verify_stays_out_whole(library, root, number, old, new, cause):
    path = agentmem_chain(root, ["First.", "Second.", None])[number]
    if old:
        path.write_bytes(path.read_bytes().replace(old, new))
    else:
        path.unlink()
    agentmem_chain(root, ["Sound."])
    (reason,) = reasons(library.import_file(root), "failed").values()
    assert cause in reason
    assert list(everything(library)) == ["Sound."]


def test_a_fork_is_not_settled_by_the_import(library, root):
    for head in ("Left.", "Right."):
        agentmem_chain(root, ["Base.", head])
    (reason,) = reasons(library.import_file(root), "failed").values()
    assert "forked" in reason and everything(library) == {}


def test_a_windows_checkout_still_verifies(library, root):
    (path,) = agentmem_chain(root, ["Two\n---\nlines."])
    content = path.read_bytes().replace(b"\nkind:", b"\nKind:") + b"\n"
    path.write_bytes(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"))
    library.import_file(root)
    assert list(everything(library)) == ["Two\n---\nlines."]


def history(library):
    with library.workspace.read() as txn:
        return [x.text for x in txn.tables.messages.exportable(txn.view)]


@pytest.mark.parametrize("is_harvested_first", [True, False])
def test_a_spool_and_a_harvest_bring_each_message_once(
    library, tmp_path, project, is_harvested_first
):
    rows = harness_rows(TURNS, cwd=project)
    # The plugin was started within the private turn, and copied the log later.
    lines = [*spool_events([rows[0], *rows[7:]]), spool_artifact(rows)]
    spool = write_lines(tmp_path / "spool" / "events.jsonl", lines).parent
    log = harness_log(tmp_path / "session.jsonl", TURNS, cwd=project)
    sources = [log, spool] if is_harvested_first else [spool, log]
    assert [library.import_file(x).imported for x in (*sources, spool)] == [4, 0, 0]
    assert history(library) == ["Which port?", "8443.", "Thanks", "Welcome."]


def test_a_spool_s_gaps_are_gaps(library, tmp_path, project):
    rows = harness_rows(TURNS[:1], cwd=project)
    lines = spool_events(rows)
    lines[1] = spool_line(
        "gap", rows[0], reason_code="capture_append_failed", failed_record=lines[1]
    )
    lines += [
        spool_line("gap", rows[0], reason_code="raw_artifact_read_failed", reason="words"),
        spool_line("gap", {}, reason_code="snapshot_listing_failed"),
        *spool_events(harness_rows([("Task", "Done")], session="s2", cwd=project, subagent=True)),
    ]
    path = write_lines(tmp_path / "events.jsonl", lines)
    content = path.read_bytes().replace(b"\n", b"\r\n\r\n").replace(b'"session":', b'"Session":')
    path.write_bytes(b"\xef\xbb\xbf" + content + b'{"schema_ver')
    report = library.import_file(path)
    library.import_file(path)
    assert history(library) == ["Which port?", "8443."]
    assert sorted(gap.detail for gap in library.history.gaps()) == [
        "agentmem noted a gap: raw_artifact_read_failed",
        "agentmem noted a gap: snapshot_listing_failed",
        "the last line is incomplete",
    ]
    assert reasons(report, "skipped")["session s2"] == "a subagent's session is not history"


def test_a_spool_keeps_to_capture_and_to_an_agent_s_project(library, agent, tmp_path, project):
    own = write_lines(tmp_path / "own.jsonl", spool_events(harness_rows(TURNS, cwd=project)))
    far = write_lines(tmp_path / "far.jsonl", spool_events(harness_rows(TURNS, session="s2")))
    assert "another project" in reasons(agent.import_file(far), "skipped")["session s2"]
    configure(library, for_project=True, capture="off")
    assert "capture is off" in reasons(library.import_file(own), "skipped")["session s1"]
    assert history(library) == []
