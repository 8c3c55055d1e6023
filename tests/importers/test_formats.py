"""Other tools' formats, from made-up samples."""

import json
import re
import shutil
from contextlib import closing
from pathlib import Path

import apsw
import pytest
from support.library import texts

import afterword
from afterword.errors import InvalidInput
from afterword.importers import markdown_files, parsing, registry
from afterword.importers.formats import claude_mem

SAMPLES = Path(__file__).with_name("samples")
# The text, title, kind, trust and tags of each live memory, and the edges.
EXPECTED = {
    "respire.json": (
        "Respire export",
        [
            ("The lag may come from DNS.", "Lag", "fact", "agent", ("hypothesis",)),
            ("The queue runs on NATS.", "Queue", "decision", "agent", ("infra",)),
            ("开发相关的记录", "编程开发", "fact", "agent", ()),
        ],
        [("Queue", "see also", "Lag")],
    ),
    "mem0.json": (
        "mem0 export",
        [
            ("Deploys on Fridays", "Deploys on Fridays", "fact", "agent", ()),
            ("Prefers tabs", "Prefers tabs", "preference", "agent", ("style",)),
        ],
        [("shop", "runs_on", "fly")],
    ),
    "mem0-export-shop-2026-03-28.md": (
        "mem0 plugin export",
        [
            (
                "Payments go through one gateway.\n\n---\n\nRefunds too.\n\nFiles: src/pay.py",
                *("Payments go through one gateway.", "decision", "agent", ("billing", "api")),
            ),
            (*["Retrying a charge bills twice."] * 2, "failure", "agent", ()),
        ],
        [],
    ),
    "memory.jsonl": (
        "MCP memory server graph",
        [
            ("billing: Listens on 8100", "billing (service)", "fact", "agent", ("billing",)),
            ("billing: Owned by Ann", "billing (service)", "fact", "agent", ("billing",)),
            ("ledger: database", "ledger (database)", "fact", "agent", ("ledger",)),
        ],
        [("billing", "writes_to", "ledger")],
    ),
    "claude-mem.json": (
        "claude-mem export",
        [
            ("Request: Fix the cart\nNext steps: Add tax", "Fix the cart", "progress", "agent", ()),
            (
                "Rounding was off\nTotals now use integers.\n- Prices are cents\n\nFiles: cart.py",
                *("Cart total", "failure", "agent", ("money",)),
            ),
        ],
        [],
    ),
    "claude-code": (
        "Claude Code auto memory",
        [
            ("The docs build with mkdocs", "Memory", "fact", "agent", ()),
            ("Use a real database in tests.", "Testing: no mocks", "preference", "agent", ()),
        ],
        [],
    ),
    "basic-memory": (
        "basic-memory notes",
        [
            (
                "Jobs are retried three times.\n\n- [ ] Measure the lag",
                *("Queue Design", "fact", "agent", ("infra", "jobs")),
            ),
            ("One node only", "Queue Design", "fact", "agent", ("risk",)),
            (
                "Queue runs on Redis #infra (cheaper)",
                "Queue Design",
                "decision",
                "agent",
                ("infra",),
            ),
        ],
        [("Queue Design", "depends_on", "Redis Cluster")],
    ),
    "notes": (
        "Markdown notes",
        [
            (*["I review in the morning."] * 2, "fact", "confirmed", ()),
            ("Listens on 8443", "Staging", "fact", "confirmed", ("ops",)),
            ("Resets nightly\n  at two", "Staging", "fact", "confirmed", ("ops",)),
            ("Run these in order:\n\n1. Tag\n2. Push", "Release", "fact", "confirmed", ("ops",)),
        ],
        [],
    ),
}


def contents(library):
    with library.workspace.read_unchecked() as txn:
        edges = txn.tables.graph.edges(txn.view.project)
    memories = sorted((x.text, x.title, x.kind, x.trust, x.tags) for x in library.memories())
    return memories, [(x.source, x.relation, x.target) for x in edges]


def by_text(library):
    return {memory.text: memory for memory in library.memories()}


def files_in(folder):
    return {x: (x.read_bytes(), x.stat().st_mtime_ns) for x in folder.rglob("*") if x.is_file()}


def as_saved_on_windows(file):
    text = file.read_text(encoding="utf-8")
    keys = r'"\w+":' if ".json" in file.name else r"(?m)^\w+:"
    text = re.sub(keys, lambda key: key[0].upper(), text)
    file.write_bytes(f"\ufeff\n{text.rstrip()}".replace("\n", "\r\n").encode())


@pytest.mark.parametrize("is_clean", [True, False])
@pytest.mark.parametrize("name", EXPECTED)
def test_a_sample_is_recognized_and_arrives_once(library, tmp_path, name, is_clean):
    copy = shutil.copytree(SAMPLES, tmp_path / "samples")
    for file in () if is_clean else files_in(copy):
        as_saved_on_windows(file)
    before = files_in(copy)
    report = library.import_file(copy / name)
    assert (report.format, *contents(library)) == EXPECTED[name]
    assert report.reasons == []
    again = library.import_file(copy / name)
    assert (again.imported, again.carried, again.failed) == (0, {}, 0)
    assert files_in(copy) == before


def test_trees_dates_and_scopes_carry_over(library):
    for name in ("respire.json", "basic-memory", "notes", "claude-code", "claude-mem.json"):
        library.import_file(SAMPLES / name)
    found = by_text(library)
    queue = found["The queue runs on NATS."]
    assert (queue.parent, queue.importance) == (found["开发相关的记录"].id, "important")
    assert (queue.created.day, queue.updated.day, queue.ref) == (25, 26, "c3")
    assert library.show(queue.supersedes).record.state == "superseded"
    assert found["The lag may come from DNS."].expires.year == 2999
    assert library.show(found["One node only"].parent).record.text.startswith("Jobs")
    assert found["I review in the morning."].scope == "project"
    for text in ("One node only", "Listens on 8443", "Use a real database in tests."):
        assert found[text].updated.isoformat() == "2026-03-25T10:00:00+00:00"
    assert [(x.text, x.trust) for x in library.recall("wrong")] == [
        ("Why is the basket wrong?", "history")
    ]


def test_what_was_forgotten_or_edited_here_does_not_come_back(library):
    library.import_file(SAMPLES / "notes")
    found = by_text(library)
    library.forget(found["Listens on 8443"].id)
    library.update(found["I review in the morning."].id, text="I review at night.")
    assert library.import_file(SAMPLES / "notes").imported == 0


def test_an_agents_import_of_notes_confirms_nothing(library, agent):
    agent.import_file(SAMPLES / "notes")
    assert {x.trust for x in library.memories()} == {"agent"}
    assert "I review in the morning." in texts(library.memories())


def test_each_respire_project_gets_its_branch_of_the_tree(library, tmp_path):
    rows = [{"id": "r", "content": "Root"}, "junk", {"id": "e", "content": ""}]
    rows += [{"id": x, "content": x, "parentId": "r", "project": x} for x in ("project", "kiln")]
    (path := tmp_path / "export.json").write_text(json.dumps(rows), encoding="utf-8")
    report = library.import_file(path)
    assert report.projects == {"kiln": 2}
    failed = [(x.outcome, x.places) for x in report.reasons if x.outcome != "skipped"]
    assert failed == [("failed", ["record 2"]), ("failed", ["record 3"])]
    found = by_text(library)
    assert (len(found), found["project"].parent) == (2, found["Root"].id)


def written(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content), "utf-8")
    return path


def test_respires_superseded_records_and_diary_are_not_current(library, tmp_path):
    rows = [
        {"id": "a", "kind": "Decision", "content": "We use MySQL.", "superseded_by": "absent"},
        {"id": "b", "content": "The cache is Redis.", "superseded_by": "c"},
        {"id": "c", "content": "The cache is Valkey."},
        {"id": "d", "kind": "Task", "content": "Fixed the login test.", "importance": "trivial"},
        {"id": "e", "kind": "Task", "content": "Add retries.", "importance": "important"},
    ]
    assert library.import_file(written(tmp_path / "respire.json", rows)).imported == 5
    assert {x.text: x.kind for x in library.memories()} == {
        "The cache is Valkey.": "fact",
        "Fixed the login test.": "progress",
        "Add retries.": "next",
    }


def test_claude_mems_sensitive_notes_wait_and_its_placeholder_is_no_message(library, tmp_path):
    note = {"id": 1, "type": "sensitive", "narrative": "The Acme deal closes in May"}
    prompts = [
        {"content_session_id": "s", "prompt_text": text, "created_at": "2026-03-25"}
        for text in ("[media prompt]", "Fire the kiln")
    ]
    library.import_file(written(tmp_path / "x.json", {"observations": [note], "prompts": prompts}))
    assert (library.memories(), library.recall("Acme deal")) == ([], [])
    assert [(x.text, x.tags) for x in library.pending()] == [(note["narrative"], ("sensitive",))]
    assert texts(library.recall("kiln media prompt")) == ["Fire the kiln"]


def test_claude_mem_is_looked_for_where_it_was_moved(home, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_MEM_DATA_DIR", str(tmp_path))
    written(home / ".claude-mem/settings.json", {"CLAUDE_MEM_DATA_DIR": "~/moved"})
    folders = [path.parent for path in claude_mem.DATABASE.default_paths()]
    assert folders == [tmp_path, home / "moved", home / ".claude-mem"]


@pytest.mark.parametrize("is_native", [True, False])
def test_a_long_title_is_shortened_and_its_words_are_kept(library, tmp_path, is_native):
    title = "The kiln " + "is very " * 25 + "fickle"
    given = (
        {"title": title, "text": "Wait."} if is_native else [{"title": title, "content": "Wait."}]
    )
    path = written(tmp_path / "notes.jsonl", given)
    report = library.import_file(path)
    [memory] = library.memories()
    assert (len(title), [x.outcome for x in report.reasons]) == (215, ["altered"])
    assert title.startswith(memory.title.removesuffix("…")) and len(memory.title) <= 200
    assert (memory.text, library.import_file(path).imported) == (f"{title}\n\nWait.", 0)


def test_auto_memory_goes_to_the_folders_that_it_is_named_after(library, home, project, tmp_path):
    (other := tmp_path / "my.other-shop").mkdir()
    projects = home / ".claude" / "projects"
    for folder in (project, other, tmp_path / "gone"):
        memory = projects / re.sub("[^A-Za-z0-9]", "-", str(folder)) / "memory"
        memory.mkdir(parents=True)
        (memory / "MEMORY.md").write_text(f"- About {folder.name}", encoding="utf-8")
    assert len([*registry.get_format("claude-code").default_paths()]) == 3
    report = library.import_file(home / ".claude")
    assert (report.imported, len(report.unlinked)) == (3, 1)
    assert texts(library.memories()) == ["About project"]
    with afterword.open(other) as there:
        assert texts(there.memories()) == ["About my.other-shop"]


@pytest.mark.parametrize("is_running", [True, False])
def test_claude_mems_database_is_read_whole_and_left_as_it_is(library, tmp_path, is_running):
    (folder := tmp_path / "claude-mem").mkdir()
    with closing(apsw.Connection(str(folder / "claude-mem.db"))) as owner:
        owner.execute(
            """PRAGMA journal_mode = wal;
            CREATE TABLE sdk_sessions (id INTEGER PRIMARY KEY, content_session_id, project);
            CREATE TABLE user_prompts (id, content_session_id, prompt_text, created_at);
            CREATE TABLE observations (id, project, merged_into_project, text, created_at_epoch);
            INSERT INTO sdk_sessions VALUES (1, 's1', 'kiln');
            INSERT INTO user_prompts VALUES (1, 's1', 'Fire it', '2026-03-25'), (2, 's9', 'Hm', 0);
            INSERT INTO observations VALUES (7, 'old', 'project', 'Ours', 1774432800000),
                (8, 'kiln', NULL, 'Theirs', 1774432800000), (9, 'kiln', NULL, NULL, 0)"""
        ).fetchall()
        if not is_running:
            owner.close()
        before = files_in(folder)
        report = library.import_file(folder)
        assert files_in(folder) == before
    assert (report.format, report.projects) == ("claude-mem database", {"kiln": 2})
    assert [x.places for x in report.reasons] == [["observations 9"], ["user_prompts 2"]]
    assert [(x.text, x.created.day) for x in library.memories()] == [("Ours", 25)]


def test_a_tencentdb_database_is_pointed_to_source_add(library, tmp_path):
    with closing(apsw.Connection(str(tmp_path / "vectors.db"))) as legacy:
        legacy.execute("CREATE TABLE l1_records (record_id, content)")
    for path in (tmp_path, tmp_path / "vectors.db"):
        with pytest.raises(InvalidInput, match="afterword source add"):
            library.import_file(path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cut.json", b'[{"id": "1", "content": "Cut sh', "not valid JSON"),
        ("latin.json", b'[{"id": "1", "content": "caf\xe9"}]', "not UTF-8"),
        ("other.json", b'[\n  {"note": "x"}\n]', "no format that Afterword knows"),
        ("claude-mem.db", b"not a database" * 99, "damaged"),
        ("one.jsonl", b'[{"text": "A"}, {"text": "B"}]\n', "one JSON array.*jq -c"),
        ("each.jsonl", b'[\n{"text": "A"},\n{"text": "B"}\n]\n', "one JSON array.*jq -c"),
        ("large.json", b'[{"content": "x"}]' + b" " * 2**21, "larger than 2 MiB"),
        ("dense.json", b'[{"content": "x"}' + b",{}" * 500_001 + b"]", "a million JSON tokens"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_source_names_the_cause(library, tmp_path, monkeypatch, name, content, cause):
    monkeypatch.setattr(parsing, "MAX_JSON_BYTES", 2**21)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InvalidInput, match=cause):
        library.import_file(tmp_path / name)


def test_a_bad_page_costs_only_itself(library, tmp_path, monkeypatch):
    monkeypatch.setattr(markdown_files, "MAX_PAGE_BYTES", 100)
    given = {"a": b"---\ndate: 01/02/2026\n---\nWhen?", "b": "Wide".encode("utf-16"), "d": b"Fine"}
    for name, content in (given | {"c": b"x" * 101}).items():
        (tmp_path / f"{name}.md").write_bytes(content)
    report = library.import_file(tmp_path)
    assert sorted(x.places[0] for x in report.reasons) == ["a.md line 4", "b.md", "c.md"]
    assert (report.failed, texts(library.memories())) == (3, ["Fine"])


def test_an_empty_file_and_old_line_endings_are_named(library, tmp_path):
    (path := tmp_path / "notes.jsonl").touch()
    assert "holds no records" in library.import_file(path).warning
    path.write_bytes(b'{"text": "One"}\r{"text": "Two"}\r')
    assert "bare CR" in library.import_file(path).reasons[0].reason


def test_the_format_can_be_given(library):
    report = library.import_file(SAMPLES / "basic-memory", format="Markdown")
    assert report.format == "Markdown notes"
    assert {x.trust for x in library.memories()} == {"confirmed"}


def test_a_heading_without_text_is_reported(library, project):
    page = project / "notes.md"
    page.write_text("# Git\n## Never force-push\n\n## Hooks\nThey run ruff.\n", encoding="utf-8")
    report = library.import_file(page)
    assert (report.imported, [x.places for x in report.reasons]) == (1, [["notes.md line 2"]])
