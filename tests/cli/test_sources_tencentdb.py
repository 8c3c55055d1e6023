"""`source`, `status` and `doctor` with a TencentDB database."""

import os

import pytest
from support.cli import run, run_json
from support.legacy import build, row, traces, usual_place

from afterword.projects import tencentdb_sources

FACT = "The staging gateway listens on port 8443"
ROWS = [
    row(FACT),
    row("Thanks", role="user", time="2026-04-01T12:00:00Z"),
    row("Ingrid runs it", key="payroll"),
]


@pytest.fixture
def file(home):
    return build(usual_place(home), "B", ROWS)


def listed(*path):
    (found,) = run_json("source", "list", *path)["legacy"]
    return found


def check(code=0):
    return next(x for x in run_json("doctor", code=code)["checks"] if x["name"] == "legacy")


@pytest.mark.parametrize("layout", ["A", "B"])
def test_sources_are_listed_without_text_bound_and_removed(home, layout):
    file = build(usual_place(home), layout, ROWS)
    before = traces(file)
    shop, payroll = listed()["sources"]
    assert (shop["session_key"], shop["facts"], shop["messages"]) == ("shop", 1, 1)
    assert (shop["first"][:10], shop["last"][:10]) == ("2026-03-05", "2026-04-01")
    assert "port 8443" not in run("source", "list").out
    assert run_json("recall", "staging")["hits"] == []

    assert "1 fact and 1 message" in run("source", "add", "--session", "shop").out
    assert [x["projects"] for x in listed()["sources"]] == [["project"], []]
    (hit,) = run_json("recall", "staging")["hits"]
    assert run_json("show", hit["ref"])["text"] == FACT
    assert run_json("status")["legacy"][0]["state"] == check()["state"] == "ok"

    run_json("source", "add", file.parent, "--session", payroll["id"][:8])
    assert run_json("source", "remove", "shop") == {"unbound": ["shop"]}
    assert run_json("source", "remove", file) == {"unbound": ["payroll"]}
    assert run("source", "remove", "shop").code == 1
    assert traces(file) == before


def test_all_leaves_out_what_another_project_has(file, tmp_path, monkeypatch):
    run_json("source", "add", "--session", "payroll")
    monkeypatch.chdir(tmp_path)
    assert run_json("source", "add", "--all")["bound"] == ["shop"]


def test_mistakes_bind_nothing_and_say_why(file, tmp_path):
    for arguments, words in {
        (file,): "Choose with --session",
        ("--session", "shop", "--session", "shoq"): "'shoq' names 0 sources",
        ("--all", "--personal"): "belongs to a project",
        (tmp_path / "gone.db", "--all"): "is missing",
    }.items():
        result = run("source", "add", *arguments)
        assert (result.code, words in " ".join(result.err.split())) == (1, True), result
    assert not any(x["here"] for x in listed()["sources"])
    assert not (tmp_path / "gone.db").exists()


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_links_and_escaping_paths_are_refused(tmp_path, monkeypatch):
    file = build(tmp_path / "old" / "vectors.db", "A", ROWS)
    (tmp_path / "link.db").symlink_to(file)
    (tmp_path / "linked").symlink_to(file.parent)
    for path in ("link.db", "linked/vectors.db"):
        assert "link" in run("source", "add", tmp_path / path, "--all").err.split(path)[1]
    for folder in (tmp_path / "linked", tmp_path / "old/../old", "../old"):
        monkeypatch.setenv("MISSHER_TENCENTDB_DIR", str(folder))
        assert (listed()["state"], run("source", "add", "--all").code) == ("unsafe path", 1)
    monkeypatch.setenv("MISSHER_TENCENTDB_DIR", str(file.parent))
    assert listed()["state"] == "ok"


def test_an_agents_shell_neither_binds_nor_sees_what_is_unbound(file, monkeypatch):
    with monkeypatch.context() as shell:
        shell.setenv("CLAUDECODE", "1")
        assert run_json("status")["legacy"] == []
    run_json("source", "add", "--session", "shop")
    monkeypatch.setenv("CLAUDECODE", "1")
    forms = [["add", "--all"], ["add", file], ["list"], ["list", file], ["remove", "shop"]]
    results = [run("source", *form) for form in forms]
    assert [x.code for x in results] == [1] * len(forms)
    assert "payroll" not in repr([results, run("status", "--json"), run("doctor", "--json")])
    assert FACT in run("recall", "staging").out


def test_a_binding_waits_for_its_file_and_survives_a_restore(library, tmp_path):
    file = tmp_path / "later" / "vectors.db"
    assert [tencentdb_sources.bind(library.workspace, file, ["shop"]) for _ in range(2)] == [
        True,
        False,
    ]
    assert listed()["state"] == check()["state"] == "not connected"
    run_json("backup", tmp_path / "copy")
    assert run_json("source", "remove", listed()["sources"][0]["id"]) == {"unbound": ["shop"]}
    run_json("backup", "--restore", tmp_path / "copy")
    build(file, "B", ROWS)
    assert run_json("recall", "staging")["hits"][0]["text"] == FACT


def test_doctor_reads_the_pages_that_status_does_not(file):
    run_json("source", "add", "--all")
    with file.open("r+b") as opened:
        opened.seek(4096)
        opened.write(b"\xff" * 4096)
    assert run("status").code == 0
    assert (check(code=1)["state"], listed()["state"]) == ("corrupt", "corrupt")
