"""The help, the filters, and what the everyday commands tell a person."""

import os
import re
import sys

import pytest
from support.cli import run, run_json
from support.library import import_rows, message, texts

import afterword
from afterword.agent.activity import in_second_person
from afterword.agent.guard.allowlist import denial_reason
from afterword.agent.guard.shell_words import Word
from afterword.cli import columns
from afterword.cli.app import root_command
from afterword.cli.command_groups import GROUPS
from afterword.cli.output import hit_cells
from afterword.cli.wording import to_person
from afterword.errors import InvalidInput, Refused
from afterword.text.escaping import quoted

JARGON = re.compile(r"the person\b|proposal|candidate|lifecycle|capsule|\bheld\b|\btracks?\b", re.I)
DECISION = "We chose weekly deploys, after a long debate about the release calendar"


def test_help_lists_each_command_once_and_whole_on_one_line(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    commands = root_command().commands
    listed = [name for group in GROUPS.values() for name in group]
    assert sorted(listed) == sorted(name for name, x in commands.items() if not x.hidden)
    lines = [" ".join(line.split()) for line in run("--help").out.splitlines()]
    assert lines[lines.index("Everyday commands:") + 1].startswith("setup ")
    assert {f"{name} {text}" for x in GROUPS.values() for name, text in x.items()} <= {*lines}
    for name in listed:
        text = run(name, "--help").out
        assert "..." not in text.partition("Commands:")[2] and not JARGON.search(text), name


@pytest.fixture
def labelled(library):
    facts = ({"text": f"Deploys deploys number {n}"} for n in range(30))
    import_rows(library, *facts, message("deploys are slow"))
    library.remember(DECISION, kind="decision", tags=["ReleaseTrain", "c++", "部署"])
    library.remember("Tea is at four", kind="decision", tags=["the"])


@pytest.mark.parametrize(
    "options",
    ["--kind decision", "--tag releasetrain", "--tag ReleaseTrain --tag 部署", "--tag C++"],
)
def test_a_filter_applies_before_the_limit(labelled, options):
    assert DECISION not in run("recall", "deploys", "--limit", "1").out
    hits = run_json("recall", "deploys", "--limit", "1", *options.split())["hits"]
    assert [x["text"] for x in hits] == [DECISION]
    assert "number" not in run("list", *options.split()).out
    assert run_json("list", *options.split())["memories"][0]["text"] == DECISION


def test_filters_narrow_each_other(library, labelled):
    assert texts(library.memories(tags=["the"])) == ["Tea is at four"]
    assert not library.memories(tags=["release"])
    assert not library.recall("deploys", kind="fact", tags=["c++"])
    assert not library.recall("deploys", tags=["the", "c++"])
    assert texts(library.recall(date="today", tags=["c++"])) == [DECISION]
    assert library.newest_memories(1, kind="decision")[1] == 2
    library.forget(library.memories(tags=["c++"])[0].id)
    assert texts(library.memories(retired=True, tags=["c++"])) == [DECISION]
    for options in ({"kind": "poem"}, {"kind": "fact", "as_of": "today"}):
        with pytest.raises(InvalidInput):
            library.recall("deploys", **options)


def test_all_projects_names_each_hits_project(library, agent, project, tmp_path, monkeypatch):
    library.remember("Staging listens on 8443")
    library.remember("I never test on staging", personal=True, kind="preference")
    (other := tmp_path / "elm").mkdir()
    with afterword.open(other) as elsewhere:
        elsewhere.remember("Staging needs the VPN")
    hits = run_json("recall", "staging", "--all-projects")["hits"]
    assert sorted((x["text"], x["project"]) for x in hits) == [
        ("I never test on staging", None),
        ("Staging listens on 8443", project.name),
        ("Staging needs the VPN", "elm"),
    ]
    assert re.search(r"elm +Staging needs", run("recall", "staging", "--all-projects").out)
    assert len(library.recall("staging", all_projects=True, kind="fact")) == 2
    assert len(library.recall("staging", all_projects=True, scope="personal")) == 1
    with pytest.raises(Refused, match="Only a person"):
        agent.recall("staging", all_projects=True)
    monkeypatch.setenv("CLAUDECODE", "1")
    refused = run("recall", "staging", "--all-projects")
    assert (refused.code, refused.out) == (1, "")


def test_the_guard_allows_filters_but_not_all_projects():
    assert denial_reason([*map(Word, ["recall", "x", "--kind", "rule", "--tag", "a"])]) is None
    assert "own project" in denial_reason([*map(Word, ["recall", "x", "--all-projects"])])


def test_several_are_forgotten_as_one_change_or_not_at_all(library):
    ids = [library.remember(text).id for text in ("Apples", "Bananas", "Cherries")]
    assert run("forget", ids[0], "ffffffff", ids[1]).code == 1
    assert len(library.memories()) == 3
    assert [x["id"] for x in run_json("forget", *ids[:2])["outcomes"]] == ids[:2]
    assert texts(library.memories()) == ["Cherries"]
    assert run("undo").out.count("(now in use)") == 2
    assert len(library.memories()) == 3
    with pytest.raises(InvalidInput):
        library.forget_all(ids[0])


def test_a_person_reads_unreviewed_and_learns_what_to_do(library, agent):
    note, waiting = agent.remember("Ada owns CI"), library.suggest("Tea is at four")
    for command in (["list"], ["recall", "Ada"], ["show", note.id], ["show", waiting.id]):
        out = run(*command).out
        assert "unreviewed" in out and not JARGON.search(out)
        assert re.search("Keep: .*\nCorrect: .*\nRemove: ", out)
    assert not JARGON.search(run("review", "list").out + run("status").out + run("doctor").out)
    assert run("review", "keep", note.id).code == 0
    assert "Keep:" not in run("list").out


def test_an_empty_list_points_to_what_there_is(library):
    import_rows(library, message("deploys are slow"))
    library.suggest("Tea is at four")
    out = run("list").out
    assert "afterword recall" in out and "1 unreviewed" in out


def test_a_long_question_does_not_push_out_its_answer(past, monkeypatch):
    monkeypatch.chdir(past.project)
    question = "the thumbnail worker dies with exit code 137 " + "every single time, " * 14
    past.session((question, "The kernel kills it, because it loads the scan. Set VIPS_DISC=50m."))
    hits = past.library.context("thumbnail worker dies with exit code 137").hits
    assert "VIPS_DISC" in hit_cells(hits[0])[-1]


def test_an_agents_shell_reads_what_it_did_before(agent, monkeypatch):
    agent.remember("Ada owns CI")
    monkeypatch.setenv("CLAUDECODE", "1")
    out = run("list").out
    assert " agent " in out and out.endswith("1 memory\n")


def test_an_error_speaks_to_whoever_ran_the_command(library, monkeypatch):
    library.settings.set("mode", "read-only")
    refused = run("remember", "Tea is at four", "--json")
    assert "You can turn it on" in refused.err and "The person can" in refused.out
    monkeypatch.setenv("CLAUDECODE", "1")
    assert "The person can" in run("remember", "Tea is at four").err


def test_status_has_no_line_for_a_host_that_is_not_there():
    out = run("status").out
    assert "not found" not in out and "No coding agent was found" in out


@pytest.mark.parametrize("width", [40, 80, 120])
def test_hits_fit_the_terminal(width, monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr(sys.stdout, "fileno", lambda: 1)
    monkeypatch.setattr(os, "get_terminal_size", lambda _: os.terminal_size((width, 24)))
    columns.print_columns([["Id", "Text"], ["c3cc65c2" * 3, "word " * 50 + "部" * 90]])
    out = capsys.readouterr().out
    assert max(len(line) + line.count("部") for line in out.splitlines()) <= width
    assert (out.count("word"), out.count("部")) == (50, 90)


@pytest.mark.parametrize("reword", [to_person, in_second_person])
def test_rewording_leaves_quoted_text_as_it_is(reword):
    said = quoted('The person can say "no", the person can leave')
    assert reword(f"{said} waits. The person can keep {said}.") == (
        f"{said} waits. You can keep {said}."
    )
