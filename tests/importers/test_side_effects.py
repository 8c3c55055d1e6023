"""Undo and export list what they did not cover, and the commands that they suggest work."""

import shlex

import pytest
from support import legacy
from support.cli import run, run_json
from support.library import configure, import_rows, texts
from support.logs import claude_log
from support.predecessors import (
    dsh_memory,
    missher_database,
    missher_project,
    missher_row,
)

import afterword
from afterword.importers import runner
from afterword.importers.items import ParsedRow
from afterword.importers.report import ImportReport

EDGE = {"edge": {"source": "web shop", "relation": "calls", "target": "billing"}}
LIMIT = {"setting": {"name": "recall_limit", "value": 2}}


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project)


def follow(leftovers):
    for each in leftovers:
        program, *arguments = shlex.split(each["command"])
        assert program == "afterword" and run(*arguments).code == 0, each


def test_undo_names_the_settings_and_edges_of_its_import_only(library):
    library.connect("proxy", "fronts", "site")
    configure(library, for_project=True, strict=True)
    import_rows(library, EDGE, LIMIT, {"text": "Use pnpm"})
    library.remember("Use tabs")
    assert run_json("undo")["stays"] == []
    stays = run_json("undo")["stays"]
    assert [x["what"] for x in stays] == [
        "the setting recall_limit",
        "the edge web shop calls billing",
    ]
    follow(stays)
    assert [x.source for x in library.graph().edges] == ["proxy"]
    settings = library.workspace.settings()
    assert (settings.recall_limit, settings.strict) == (5, True)


def test_undo_passes_over_what_the_person_has_changed_since(library):
    import_rows(library, EDGE, LIMIT, {"text": "Use pnpm"})
    library.disconnect("web shop", "billing")
    configure(library, for_project=True, recall_limit=4)
    assert library.undo_with_side_effects().side_effects == ()


def test_undo_names_vault_entries(library, home):
    library.vault.set("mine", "pear-orchard")
    dsh_memory(home / ".dsh", memory=["Deploy on Tuesdays."], vault={"db": "plum-orchard"})
    assert "does not take back the vault entries" in run("import", home / ".dsh/memories").out
    out = run("undo").out
    assert out.endswith("remove them:\n  the vault entry db: afterword vault remove db\n")


def test_undo_names_bindings_and_says_in_which_project(library, home, project, tmp_path):
    (other := tmp_path / "far" / "away").mkdir(parents=True)
    rows = [*missher_project("p1", project, sessions=["shop"]), *missher_project("p2", other)]
    rows.append(missher_row("approved_memories", "m1", "p1", "We queue with Redis."))
    (name,) = library.import_file(missher_database(home / "missher", rows)).unlinked.values()
    stays = run_json("undo")["stays"]
    assert {x["project"] for x in stays} == {None, name}
    here = [x for x in stays if not x["project"]]
    assert "afterword source remove shop" in [x["command"] for x in here]
    follow(here)
    with library.workspace.read() as txn:
        assert txn.tables.tencentdb_bindings.in_view(txn.view) == {}


def test_undo_names_history_that_came_from_logs(library, project, tmp_path):
    folder = tmp_path / ".claude/projects/-shop"
    claude_log(folder / "s1.jsonl", [("Is the kiln hot?", "It is.")], cwd=project)
    (folder / "memory").mkdir()
    (folder / "memory/MEMORY.md").write_text("- Use pnpm\n", encoding="utf-8")
    out = run("import", tmp_path / ".claude", "--here").out
    assert "does not take back the history from logs" in out
    assert [x.command for x in library.undo_with_side_effects().side_effects] == [
        "afterword forget --session ID"
    ]


@pytest.mark.parametrize(
    "row",
    [LIMIT, EDGE, {"text": "Use pnpm", "project": {"id": "a" * 32, "name": "far"}}, None],
    ids=["setting", "edge", "another project", "log"],
)
def test_undo_takes_no_earlier_change_for_an_import_out_of_its_reach(library, project, row):
    library.remember("Use spaces")
    earlier = library.remember("Deploy on Tuesdays")
    if row:
        import_rows(library, row)
    else:
        claude_log(log := project / "s1.jsonl", [("Is the kiln hot?", "It is.")], cwd=project)
        assert library.import_file(log).imported == 2
    library.remember("Releases are tagged")
    assert texts(library.undo()) == ["Releases are tagged"]
    refused = run("undo")
    assert (refused.code, len(library.memories())) == (1, 2)
    assert f"afterword undo {earlier.id[:8]}" in refused.err
    assert texts(library.undo(earlier.id)) == ["Deploy on Tuesdays"]
    assert texts(library.undo()) == ["Use spaces"]


def test_undo_passes_over_an_import_that_brought_nothing(library):
    for _ in range(2):
        import_rows(library, LIMIT, {"text": "Use pnpm"})
    assert texts(library.undo()) == ["Use pnpm"]


def test_undo_takes_no_earlier_change_for_an_interrupted_import_of_logs(library, project):
    def interrupt(*_):
        raise KeyboardInterrupt

    library.remember("Use spaces")
    claude_log(log := project / "s1.jsonl", [("Is the kiln hot?", "It is.")], cwd=project)
    with pytest.raises(KeyboardInterrupt):
        library.import_file(log, progress=interrupt)
    assert (run("undo").code, len(library.memories())) == (1, 1)


def test_an_interrupted_import_is_accounted_for(library, monkeypatch):
    def items():
        yield from (ParsedRow("1", LIMIT), ParsedRow("2", {"text": "Use pnpm"}))
        raise KeyboardInterrupt

    monkeypatch.setattr(runner, "_BATCH_RECORDS", 1)
    with pytest.raises(KeyboardInterrupt):
        runner.run(library.workspace, items(), ImportReport())
    assert [x.what for x in library.undo_with_side_effects().side_effects] == [
        "the setting recall_limit"
    ]


def test_an_export_that_lacks_nothing_says_nothing(library, tmp_path):
    import_rows(library, EDGE, LIMIT, {"text": "Use pnpm"})
    assert len(run("export", tmp_path / "out.jsonl").out.splitlines()) == 1


def test_an_export_gives_the_commands_that_bind_its_sources_again(project, tmp_path, monkeypatch):
    for name in ("our docs", "wiki"):
        (tmp_path / name).mkdir()
    database = tmp_path / "vectors.db"
    legacy.build(database, "A", [legacy.row("The kiln is hot")])
    run_json("source", "add", tmp_path / "our docs")
    run_json("source", "add", tmp_path / "wiki", "--personal")
    run_json("source", "add", database, "--all")
    left_out = run_json("export", tmp_path / "out.jsonl")["left_out"]
    monkeypatch.setenv("AFTERWORD_HOME", str(tmp_path / "new-home"))
    follow(left_out)
    listed = run_json("source", "list")
    assert [(x["path"], x["scope"]) for x in listed["sources"]] == [
        (str(tmp_path / "our docs"), "project"),
        (str(tmp_path / "wiki"), "personal"),
    ]
    assert [x["text"] for x in run_json("recall", "kiln")["hits"]] == ["The kiln is hot"]


def test_an_export_names_secrets_and_purges_without_their_values(library, tmp_path):
    library.vault.set("db", "plum-orchard")
    library.purge(library.remember("Purged for good").id)
    configure(library, recall_limit=3)
    with afterword.open(tmp_path) as other:
        configure(other, for_project=True, remote_token="pear-orchard")
    out = run("export", "--all", path := tmp_path / "out.jsonl").out
    assert f"remote_token, in the project {tmp_path.name}: afterword config set" in out
    for part in ("afterword vault set db", "the purges", "config.toml", "afterword backup"):
        assert part in out
    assert "orchard" not in out + path.read_text(encoding="utf-8")
    assert "remote_token" not in run("export", path).out
    assert run_json("project", "export", path)["left_out"] == []
