"""The line that tells the person what a hook recalled, saved or refused."""

import pytest
from support.hooks import context_of
from support.library import configure

from afterword.errors import LibraryBusy

FACT, QUESTION = "Staging listens on port 8443", "Which port does staging listen on?"


def told(host, prompt):
    return host.send("UserPromptSubmit", prompt=prompt).get("systemMessage", "")


def test_a_recall_is_named_to_the_person_alone_and_nothing_is_silent(host, library):
    library.remember(FACT)
    assert told(host, "Make the heading bold") == ""
    output = host.send("UserPromptSubmit", prompt=QUESTION)
    assert output["systemMessage"] == f'Memory: recalled "{FACT}"'
    assert "Memory: recalled" not in context_of(output)
    assert told(host, QUESTION) == ""


def test_many_long_titles_make_one_short_line_that_a_terminal_only_prints(host, library):
    for name in ("alpha", "bravo", "delta", "tango"):
        library.remember(f"Rule {name}", title=f"\x1b[2J{name} {'word ' * 12}", kind="rule")
    line = host.send("SessionStart")["systemMessage"]
    assert line.isprintable() and line.endswith("(+2)") and len(line) < 110


def test_a_script_is_not_told_of_recall(new_host, library):
    library.remember(FACT)
    output = new_host(source="exec").send("UserPromptSubmit", prompt=QUESTION)
    assert FACT in context_of(output) and "systemMessage" not in output


def test_the_setting_hides_recall_and_no_save_or_refusal(host, library):
    library.remember(FACT)
    configure(library, show_recall=False)
    assert told(host, QUESTION) == ""
    assert told(host, "remember: Lint with ruff") == 'Memory: saved "Lint with ruff"'
    assert told(host, f"remember: {FACT}") == f'Memory: already saved "{FACT}"'
    refusal = told(host, f"remember: the token is ghp_{'a1B2c3D4e5f6' * 3}")
    assert refusal.startswith("Memory: not saved. The text holds a secret")
    assert "ghp_" not in refusal


@pytest.mark.parametrize("mode", ["off", "read-only"])
def test_a_mode_that_refuses_says_so_to_the_person(host, library, mode):
    configure(library, mode=mode)
    expected = f"Memory: not saved. Memory is {mode} in this project. You can turn it on"
    assert told(host, "remember: Lint with ruff").startswith(expected)


def test_a_queued_save_is_not_called_saved(host, library, monkeypatch):
    monkeypatch.setattr("afterword.maintenance.launcher.start", lambda _: None)
    library.remember(FACT)
    monkeypatch.setattr("afterword.api.writer.Writer.hold", busy)
    assert told(host, "remember: Lint with ruff").startswith("Memory: not saved yet. The library")


def busy(*_):
    raise LibraryBusy("The library is busy.")
