"""Message metadata, and the attribution of text to the person or the assistant."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from support.history import (
    actions,
    ago,
    an_hour_passes,
    faults,
    git,
    harvest,
    history,
    is_anywhere,
    messages,
    repository,
    sql,
)
from support.library import configure, texts
from support.logs import Transcript, write_rows

import afterword
from afterword.history import harvest as harvesting
from afterword.records import Action, MessageMetadata

TRANSCRIPTS = Path(__file__).parents[1] / "fixtures" / "transcripts"
RULE = "From now on, always use Memcached for the session cache."


@pytest.fixture
def log(project):
    return Transcript(project)


@pytest.fixture
def read(library, home):
    """Harvests these transcripts, and returns all messages."""

    def read(*logs):
        for each in logs:
            each.write(home)
        harvest(library)
        return messages(library)

    return read


def sample(library, project, name):
    text = (TRANSCRIPTS / f"claude-code-{name}.jsonl").read_text("utf-8")
    path = project.parent / "sample.jsonl"
    path.write_text(text.replace("/srv/demo", project.as_posix()), "utf-8")
    library.history.read([path])
    assert library.history.gaps() == []
    return [(x.role, x.text) for x in messages(library)]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("approval-note", "And always run the linter first. LOST"),
        ("question-answer", "SQLite, never Redis. LOST"),
        ("rejection-words", "Never commit unless I ask. LOST"),
        ("slash-arguments", "The footer must always show the API status. LOST"),
        ("typed-mid-turn", "Use US spelling everywhere. LOST"),
    ],
)
def test_all_that_the_person_typed_is_theirs(library, project, name, words):
    assert sample(library, project, name)[-2] == ("user", words)
    assert sum(x.metadata.opens_turn for x in messages(library)) == 1


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("private-in-rejection", []),
        (
            "notification-tail",
            [("user", "Run the build."), ("assistant", "Started."), ("assistant", "It passed.")],
        ),
        (
            "plan-as-user",
            [
                ("assistant", "# Plan\n\nThe cache must never be written from a worker thread."),
                ("assistant", "Done."),
            ],
        ),
    ],
)
def test_nothing_else_is(library, project, name, stored):
    assert sample(library, project, name) == stored


def test_actions_go_to_the_message_that_they_followed(read, project):
    repository(project)
    log = Transcript(project / "web", gitBranch="tax")
    log.user("Fix the build")
    log.run("npm test", error="> test\nError: port 80 is taken\n    at listen (a.js:1:2)")
    log.reply("It needs another port.")
    log.result(log.use("Write", file_path=str(project / "web" / "a.js"), content="file content"))
    log.result(log.use("NotebookEdit", notebook_path="../b.ipynb", new_source="file content"))
    log.result(log.use("Edit", file_path=str(project.parent / "outside.md")))
    log.result(log.use("Read", file_path=str(project / "c.js")), "file content")
    log.run("npm test")
    log.user("<command-name>/commit</command-name>")
    log.run("git commit")
    log.reply("Committed.")
    opening = MessageMetadata(opens_turn=True, branch="tax", folder="web")
    edits = Action("edit", "web/a.js"), Action("edit", "b.ipynb")
    assert [x.metadata for x in read(log)] == [
        replace(
            opening, actions=(Action("command", "npm test", "failed", "Error: port 80 is taken"),)
        ),
        replace(opening, opens_turn=False, actions=(*edits, Action("command", "npm test"))),
        replace(opening, actions=(Action("command", "git commit"),)),
    ]


def test_paths_are_from_the_root_of_the_worktree_that_the_agent_is_in(read, library, project, log):
    repository(project)
    git(project, "commit", "--allow-empty", "-m", "First")
    git(project, "worktree", "add", "trees/tax")
    log.user("Go")
    log.common["cwd"] = str(project / "trees" / "tax")
    log.result(log.use("Edit", file_path=str(project / "trees" / "tax" / "a.py")))
    log.reply("Done.")
    assert read(log)[1].metadata.folder is None
    assert actions(library) == [Action("edit", "a.py")]


def test_paths_of_another_system_are_relative_too(library, home):
    log = Transcript("C:\\shop")
    log.user("Go")
    log.result(log.use("Edit", file_path="C:\\shop\\src\\a.py"))
    library.history.read([log.write(home)])
    assert "src/a.py" in sql(library, "SELECT metadata FROM messages")[0][0]


def test_actions_contain_no_secret_or_file_content(read, library, log):
    library.vault.set("db", "plain quokka words")
    log.user("Go")
    log.run("DB_PASSWORD=made-up-value-91 make", error="error: plain quokka words is wrong")
    log.run("cat > a <<EOF\nwombat\nEOF")
    log.run(f"run {'-v ' * 325} --key 'plain quokka words'")
    read(log)
    assert actions(library)[0] == Action(
        "command", "DB_PASSWORD=[redacted] make", "failed", "error: [redacted] is wrong"
    )
    assert not any(is_anywhere(library, x) for x in ("made-up-value", "plain q", "wombat"))


def test_a_huge_or_malformed_call_is_cut_and_its_turn_is_kept(read, library, log):
    log.user("Go")
    log.run(
        "make " + "目标 " * 100_000, error="".join(f"error: 第{n}行\n" * 9 for n in range(50_000))
    )
    log.run("make", error="error: " + "错" * 1_000_000)
    log.reply([{"type": "tool_use", "name": "Bash", "input": 7}])
    log.reply("Done.")
    assert texts(read(log)) == ["Go", "Done."]
    huge, long_line = actions(library)
    assert 990 < len(huge.text.encode()) <= 1000 and huge.error.startswith("error: 第0行\n")
    assert 290 < len(long_line.error.encode()) <= 300
    assert [gap.reason for gap in library.history.gaps()] == ["malformed row"]


def test_a_later_reading_adds_knowledge_and_a_shorter_one_takes_none(read, library, log, tmp_path):
    log.user("Go")
    call = log.use("Bash", command="make")
    read(log)
    assert actions(library) == [Action("command", "make", "unknown")]
    log.result(call)
    log.run("make test")
    whole = read(log)
    assert actions(library) == [Action("command", "make"), Action("command", "make test")]
    sql(library, "CREATE TRIGGER t AFTER UPDATE ON messages BEGIN SELECT raise(ABORT, 'no'); END")
    library.history.read([write_rows(tmp_path / "start.jsonl", log.rows[:2])])
    assert messages(library) == whole


def test_a_value_that_left_the_vault_is_not_filled_back_in(read, library, log):
    library.vault.set("db", "plain quokka words")
    log.user("Go")
    log.run("login plain quokka words")
    read(log)
    library.vault.remove("db")
    log.run("make")
    read(log)
    assert [x.text for x in actions(library)] == ["login [redacted]", "make"]


def test_no_actions_are_kept_of_the_time_when_capture_was_conversation(read, library, project):
    configure(library, capture="conversation")
    an_hour_passes(library)
    logs = [Transcript(project, f"s{x}", ago(minutes=x), gitBranch="tax") for x in (90, 30)]
    for log in logs:
        log.user("Go")
        log.run(f"make {log.common['sessionId']}")
    assert [x.metadata.branch for x in read(*logs)] == ["tax", "tax"]
    assert actions(library) == []
    configure(library, capture=None)
    harvest(library)
    assert actions(library) == [Action("command", "make s90")]


@pytest.mark.parametrize("when", ["in one batch", "in a later batch", "in a later harvest"])
def test_a_rewound_turn_is_flagged_and_gives_no_candidate(read, library, log, when, monkeypatch):
    fork = log.turn("Add a session cache")
    log.turn(RULE, "Memcached it is.")
    log.turn("Go on")
    if when == "in a later harvest":
        read(log)
        assert len(library.pending()) == 1
    elif when == "in a later batch":
        monkeypatch.setattr(harvesting, "_BATCH_CHARACTERS", 1)
    log.parent = fork
    log.turn("Go with Valkey.")
    assert [x.metadata.is_rewound for x in read(log)] == [False] * 2 + [True] * 4 + [False] * 2
    assert RULE not in texts(library.pending())


@pytest.mark.parametrize("interactive", [None, True])
def test_a_scripts_prompts_are_flagged_and_give_no_candidates(read, library, project, interactive):
    configure(library, interactive=interactive)
    logs = [Transcript(project, f"s{n}", entrypoint="sdk-cli") for n in range(12)]
    for log in logs:
        log.turn(RULE)
    assert {x.metadata.is_scripted for x in read(*logs)} == {not interactive}
    assert texts(library.pending()) == ([RULE] if interactive else [])


def test_a_plan_is_stored_once_with_the_session_that_proposed_it(read, log, project):
    log.user("Plan it")
    log.use("ExitPlanMode", plan="# Plan")
    read(log)
    doing = Transcript(project, "s2", log.time + timedelta(minutes=1))
    doing.hand_over("# Plan")
    doing.run("make")
    doing.reply("Done.")
    assert [(x.text, x.session, x.metadata) for x in read(doing)][1:] == [
        ("# Plan", "s1", MessageMetadata()),
        ("Done.", "s2", MessageMetadata(opens_turn=True, actions=(Action("command", "make"),))),
    ]


def test_words_in_private_tags_are_not_kept_even_in_raw_capture(read, library, log):
    configure(library, capture="raw")
    log.turn("<private>my gecko appointment is on Tuesday</private> rename the module")
    log.turn("<private>my gecko is ill</private>", "Poor gecko.")
    assert texts(read(log)) == ["rename the module", "Done."]
    assert not is_anywhere(library, "gecko")


def test_a_stored_turn_that_turns_out_to_be_private_is_erased(read, library, log):
    log.turn("First")
    log.user("From now on, always call the customer Zorblax.")
    call = log.use("Bash", command="grep Zorblax")
    assert len(read(log)) == 3
    log.refuse(call, "#private")
    assert texts(read(log)) == ["First", "Done."]
    assert (is_anywhere(library, "Zorblax"), faults(library)) == (False, [])


def test_a_purge_and_the_vault_find_a_text_in_actions(read, library, log):
    log.user("First")
    log.run("notes add 'the \"quokka\" lives in room 12'")
    log.user("Second")
    log.run("login plain wombat words")
    _, second = read(log)
    assert [each.name for each in library.find_text("plain wombat words")] == [second.id[:8]]
    library.purge(library.remember('the "quokka" lives in room 12').record.id)
    assert (history(library), is_anywhere(library, "quokka")) == (["Second"], False)


def test_metadata_survives_an_export_and_import(read, library, project, tmp_path):
    log = Transcript(project, gitBranch="tax", entrypoint="sdk-ts")
    log.user("Go")
    log.run("login plain wombat words", error="error: no")
    (message,) = read(log)
    library.vault.set("db", "plain wombat words")
    library.export_file(tmp_path / "export.jsonl")
    with afterword.open(project, home=tmp_path / "other") as other:
        other.import_file(tmp_path / "export.jsonl")
        action = Action("command", "login [redacted]", "failed", "error: no")
        assert messages(other)[0].metadata == replace(message.metadata, actions=(action,))
