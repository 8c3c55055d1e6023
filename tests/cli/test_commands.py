"""What each command prints, and how it exits."""

import json
import os
import subprocess
import sys

import pytest
from support.cli import run, run_json
from support.library import import_rows

from afterword.cli import output
from afterword.cli.app import root_command
from afterword.errors import InvalidInput

FACT = "Staging uses port 8443"
HIT_FIELDS = {"id", "title", "text", "trust", "date", "ref", "score"}


def commands(group=None, path=()):
    for name, command in (group or root_command()).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        elif not command.hidden:
            yield (*path, name)


@pytest.mark.parametrize("command", list(commands()), ids=" ".join)
def test_every_command_has_help_and_json(command):
    result = run(*command, "--help")
    assert result.code == 0 and "--json" in result.out


def test_the_life_of_a_memory_in_json():
    first = run_json("remember", FACT, "--title", "Port", "--kind", "decision")
    assert (first["status"], first["title"], first["kind"]) == ("stored", "Port", "decision")
    assert run_json("remember", "-", stdin=FACT.encode())["status"] == "duplicate"
    assert run_json("recall", "port", "--limit", 1)["hits"][0].keys() >= HIT_FIELDS
    context = run_json("context", "Which port does staging use?")
    assert (context["status"], context["hits"][0]["id"]) == ("found", first["id"])
    assert run("context", "Which port does staging use?").out == context["text"] + "\n"
    short = first["id"][:8]
    assert run_json("update", short, "--text", "Nginx")["text"] == "Nginx"
    assert len(run_json("show", short)["revisions"]) == 2
    assert run_json("forget", short)["state"] == "forgotten"
    assert run_json("list") == {"memories": []}
    assert run_json("restore", short)["state"] == "live"
    assert run_json("export", "out.jsonl").items() >= {"exported": 1, "failed": 0}.items()
    assert run_json("import", "out.jsonl")["reasons"][0]["outcome"] == "skipped"
    assert run_json("status")["memories"] == 1
    assert run_json("undo")["undone"][0]["state"] == "forgotten"
    assert "--yes" in run_json("purge", short, code=1)["error"]
    assert run_json("purge", short, "--yes")["state"] == "purged"
    assert run_json("doctor")["ok"]


def test_a_purge_names_the_memory_whose_revision_keeps_the_text(library, agent):
    target = library.remember("Deploys go out on Tuesdays")
    library.remember("Backups run at night")
    proposal = agent.remember(FACT, kind="rule")
    library.approve(proposal.id, into=target.id)
    library.undo()
    assert [x["id"] for x in run_json("purge", proposal.id, "--yes")["similar"]] == [target.id]
    assert run_json("purge", proposal.id, "--yes")["state"] == "purged"
    run_json("purge", target.id, "--yes")
    assert library.holding(FACT) == []


def test_a_purge_says_that_another_memory_quotes_the_text(library):
    short, longer = library.remember(FACT), library.remember(f"{FACT}, behind the proxy")
    assert f"also in {longer.id[:6]}" in run("purge", short.id, "--yes").out
    assert "also in" not in run("purge", longer.id, "--yes").out


def test_review_in_json(agent):
    first, second = (agent.remember(text, kind="rule") for text in (FACT, "Answer in French"))
    assert [(x["id"], x["text"]) for x in run_json("review", "list")["pending"]] == [
        (first.id, FACT),
        (second.id, "Answer in French"),
    ]
    assert run_json("review", "approve", first.id)["trust"] == "confirmed"
    assert run_json("review", "reject", second.id)["state"] == "rejected"
    assert run_json("review")["pending"] == []


def test_settings_in_json():
    assert run_json("config", "set", "strict", "yes", "--project")["origin"] == "project"
    assert run_json("config", "unset", "strict", "--project")["value"] is False
    assert "mode" in [each["name"] for each in run_json("config")["settings"]]


def test_a_lost_key_fails_status_until_the_code_is_imported(library):
    run("remember", FACT)
    code = run_json("key", "export")["code"]
    library.workspace.runtime.locations.key.unlink()
    assert run_json("status", code=1)["state"] == "locked"
    assert not run_json("doctor", code=1)["ok"]
    run_json("key", "import", stdin=f"{code}\r\n".encode())
    assert FACT in run("list").out


def test_status_says_when_recall_is_by_keyword_only():
    assert "keyword only" in run("status").out


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["show", "abcd"], 1),
        (["remember", " "], 1),
        (["import", "absent.jsonl"], 1),
        (["key", "export"], 1),
        (["config", "set", "mode", "maybe"], 1),
        (["model", "install", "absent"], 1),
        (["remember"], 2),
        (["remember", "x", "--kind", "wish"], 2),
        (["recall", "x", "--limit", "0"], 2),
        (["update", "abcd", "--target", "abcd"], 2),
        (["install", "nothing"], 2),
        (["nothing"], 2),
    ],
    ids=str,
)
def test_failures_exit_1_and_misuse_exits_2(arguments, code):
    result = run(*arguments)
    assert (result.code, result.out) == (code, "")
    assert result.err


def test_an_import_with_bad_lines_keeps_the_rest_and_exits_1(project):
    (project / "rows.jsonl").write_bytes(b'{"text": "One"}\n{\n')
    result = run("import", "rows.jsonl")
    assert result.code == 1 and "Imported 1" in result.out and "line 2" in result.err


@pytest.mark.parametrize("marker", ["DSH_SESSION_ID", "CLAUDECODE", "CODEX_THREAD_ID"])
def test_in_an_agents_shell_the_command_acts_as_the_agent(marker, monkeypatch):
    monkeypatch.setenv(marker, "1")
    old = run_json("remember", FACT)
    assert old["trust"] == "agent"
    assert run_json("remember", "I like tabs", "--personal")["status"] == "pending"
    held = run_json("remember", "Staging uses port 9443")
    assert held["status"] == "held"
    assert run_json("update", held["id"], "--place", "attach", "--target", old["id"])["parent"]


@pytest.mark.parametrize(
    "command",
    [
        "review approve ID",
        "review reject ID",
        "review list",
        "purge ID --yes",
        "export out.jsonl",
        "uninstall dsh",
        "config set strict false",
        "config unset mode --project",
        "key export",
        "key import",
        "setup --yes",
        "list --retired",
    ],
)
def test_an_agents_shell_is_refused(agent, command, monkeypatch):
    proposal = agent.remember(FACT, kind="rule")
    monkeypatch.setenv("CLAUDECODE", "1")
    answer = run_json(*command.replace("ID", proposal.id).split(), code=1)
    assert answer["type"] == "Refused" and "own terminal" in answer["error"]


@pytest.mark.parametrize(("count", "cut"), [(20, False), (21, True)])
def test_an_agents_search_is_cut_past_20_hits(library, monkeypatch, count, cut):
    import_rows(library, *({"text": f"Kiln {n}"} for n in range(count)))
    monkeypatch.setenv("CLAUDECODE", "1")
    answer = run_json("recall", "kiln", "--limit", 100)
    assert (len(answer["hits"]), answer["cut"]) == (20, cut)


def test_an_agents_search_is_cut_past_12_kibibytes(library, monkeypatch):
    import_rows(library, *({"text": f"Kiln {n} " + "clay " * 900} for n in range(4)))
    monkeypatch.setenv("CLAUDECODE", "1")
    out = run("recall", "kiln").out
    assert len(out.encode()) <= 12 * 1024 and "Cut to" in out


def test_a_query_of_any_size_is_answered(library):
    library.remember(FACT)
    query = b"staging port " + b"filler " * 300_000
    assert run_json("recall", "-", stdin=query)["hits"][0]["text"] == FACT


def test_stored_text_cannot_drive_the_terminal(library, agent):
    hostile = "kiln \x1b]0;title\x07\x1b[2J\x9b\r\u202e [bold]x[/red]"
    note = library.remember(hostile, title=hostile, tags=[hostile], ref=hostile)
    agent.update(note.id, text=f"{hostile} more")
    for command in (
        ["list"],
        ["recall", "kiln"],
        ["context", hostile],
        ["show", note.id],
        ["review"],
        ["remember", f"{hostile} too"],
        ["undo"],
    ):
        for extra in ([], ["--json"]):
            result = run(*command, *extra)
            assert result.code == 0 and "[bold]x[/red]" in result.out, command
            assert result.out.replace("\n", "").isprintable(), command
            if command == ["undo"]:
                break
    assert run_json("show", note.id)["text"] == hostile


def test_text_survives_a_legacy_code_page():
    text = "发布 → 完成 ✅"

    def output(*arguments):
        command = [sys.executable, "-m", "afterword", *arguments]
        environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
        return subprocess.check_output(command, input=text.encode(), env=environment).decode()

    assert json.loads(output("remember", "-", "--json"))["text"] == text
    assert text in output("recall", "发布")


def test_a_long_list_shows_the_newest_unless_all_are_asked_for(library, monkeypatch):
    monkeypatch.setattr("afterword.cli.read._LISTED_MEMORIES", 2)
    import_rows(library, *({"text": f"The {x} eats at noon"} for x in ("emu", "quoll", "数据库")))
    short, whole = run("list"), run("list", "--all")
    assert ("emu" in short.out, "quoll" in short.out, "--all" in short.err) == (False, True, True)
    assert ("emu" in whole.out, whole.err) == (True, "")
    assert "\n3 memories\n" in short.out and len(run_json("list")["memories"]) == 3
    with pytest.raises(InvalidInput, match="at least 1"):
        library.newest_memories(0)


def test_a_table_aligns_wide_characters_and_wraps_one_column(capsys, monkeypatch):
    monkeypatch.setattr(output, "_PIPE_WIDTH", 34)
    rows = [["数据", "[bold]one two three four five six", "a"], ["x", "seven\neight", "b"]]
    output.print_table(["Id", "Text", "End"], rows, wrap=1)
    output.print_table(["", ""], [])
    assert capsys.readouterr().out.splitlines() == [
        "Id    Text                     End",
        "数据  [bold]one two three      a",
        "      four five six",
        "x     seven                    b",
        "      eight",
    ]
