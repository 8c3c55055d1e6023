"""What `portable publish` offers besides the confirmed memories."""

import pytest
from support.cli import run, run_json

from afterword.cli import portable as commands
from afterword.errors import Refused, SecretRefused
from afterword.text.personal_details import is_personal

NOTE = "The importer skips rows without a currency."
INSTRUCTION = "From now on, always use pnpm in this repository, never npm."


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project)


def published(project):
    return "".join(x.read_text(encoding="utf-8") for x in project.glob("team/memories/*/*.md"))


def test_notes_fixes_and_instructions_are_offered_and_only_picks_go(past, library, agent, project):
    log = past.log()
    log.user("Run the tests please")
    log.run("pytest tests", error="ModuleNotFoundError: No module named 'shop'")
    log.run("uv run pytest tests")
    log.reply("They pass.")
    log.turn(INSTRUCTION)
    log.turn("From now on, always call me Captain in every reply.")
    past.read(log)
    agent.remember(NOTE)
    left_out = [
        agent.remember("The dump is in /home/ann/dumps."),
        agent.remember("Tabs look nicer.", kind="preference"),
        agent.remember("Half of the migration is done.", kind="progress"),
        agent.remember("The office door opens to marmalade-sky."),
    ]
    with library.workspace.write() as txn:
        txn.tables.vault.put("door", "marmalade-sky", txn.stamp)

    offers = run_json("portable", "publish", "team", "--list")["offers"]
    assert [x["origin"] for x in offers] == ["instruction", "note", "fix"]
    assert offers[1]["short_id"] in run("portable", "publish", "team", "--list").out
    assert not (project / "team").exists()
    said = run("portable", "publish", "team").out
    assert "no confirmed memory" in said and "5 agents' notes" in said and "--list" in said
    for each in left_out:
        with pytest.raises(Refused, match="not on offer"):
            library.publish("team", pick=[offers[1]["id"], each.id])
    assert published(project) == ""

    picks = [word for x in (offers[0], offers[2]) for word in ("--pick", x["short_id"])]
    assert len(run_json("portable", "publish", "team", *picks)["added"]) == 2
    assert all(x in published(project) for x in (INSTRUCTION, '"rule"', "uv run pytest"))
    assert [x.text for x in library.portable.offers("team")] == [NOTE]


def test_a_refused_publish_confirms_no_pick(library, agent):
    note = agent.remember(NOTE)
    library.remember("The office door opens to marmalade-sky.")
    with library.workspace.write() as txn:
        txn.tables.vault.put("door", "marmalade-sky", txn.stamp)
    with pytest.raises(SecretRefused):
        library.publish("team", pick=[note.id])
    assert library.show(note.id).record.trust == "agent"


@pytest.mark.parametrize(
    ("typed", "count"), [([""], 0), (["9", "2-1", "x", "1, 2"], 2), (["all"], 3)]
)
def test_a_person_at_a_terminal_picks_by_number(agent, project, monkeypatch, typed, count):
    for text in (NOTE, "Invoices are numbered by year.", "The queue is in Redis."):
        agent.remember(text)
    answers = iter(typed)
    monkeypatch.setattr(commands, "_is_at_terminal", lambda: True)
    monkeypatch.setattr("typer.prompt", lambda *_, **__: next(answers))
    assert f"{count} added" in run("portable", "publish", "team").out
    assert published(project).count("status:") == count


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The user prefers short answers.", True),
        ("Mail ann@example.com about it.", True),
        (r"It is in C:\Users\ann\x", True),
        ("Always reply in Chinese.", True),
        ("我喜欢用 tab", True),
        ("The key is [redacted].", True),
        ("Clone git@example.com:shop/app.git, with pgx@v5.4.1.", False),
        ("Edit my.cnf, and the route /api/home/feed.", False),
    ],
)
def test_what_counts_as_personal(text, expected):
    assert is_personal(text) is expected
