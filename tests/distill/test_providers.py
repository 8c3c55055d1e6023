"""What the providers for Gemini CLI and OpenCode give their programs, and how they fail."""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from support.command_hosts import write_json

from afterword.distill.providers import gemini, opencode
from afterword.distill.providers.base import Call, Completion
from afterword.distill.providers.program import Program
from afterword.distill.request import ModelRequest
from afterword.errors import DistillError, NotSent, ProviderUnknown
from afterword.host_specs.registry import HOST_SPECS
from afterword.settings import Settings
from afterword.store.distill_queue import QueuedSession

# Each program ignores the other's events.
ANSWERED = (
    {"role": "user", "content": "The request"},
    *({"role": "assistant", "content": x} for x in ("An ", "answer")),
    {"type": "result", "status": "success", "stats": {"input_tokens": 7, "total_tokens": 10}},
    {"type": "text", "part": {"text": "An answer"}},
    {
        "type": "step_finish",
        "part": {"tokens": {"input": 3, "cache": {"read": 4}, "output": 2, "reasoning": 1}},
    },
)
LOGIN = {"security": {"auth": {"selectedType": "oauth-personal"}}}


class FakeProgram:
    """Stands for either program, and records its last request."""

    def __init__(self):
        self.events, self.errors, self.resolved, self.arguments = ANSWERED, "", {}, None

    def run(self, arguments, folder, stdin="", /, **variables):
        if arguments[0] == "debug":
            return subprocess.CompletedProcess(arguments, 0, json.dumps(self.resolved), "")
        self.arguments, self.variables = arguments, variables
        self.files = {x.name: x.read_text("utf-8") for x in folder.glob(".gemini/*")}
        output = "\n".join(map(json.dumps, self.events))
        return subprocess.CompletedProcess(arguments, 1, output, self.errors)


@pytest.fixture
def program(monkeypatch, tmp_path):
    for name in [x for x in os.environ if x.startswith(("GEMINI_", "GOOGLE_", "OPENCODE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(Program, "run", (fake := FakeProgram()).run)
    return fake


@pytest.fixture
def database(home, project):
    """OpenCode's, with a session that moved from a remote provider to a local one."""
    (folder := home / ".local/share/opencode").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "opencode.db")) as connection, connection:
        connection.execute("CREATE TABLE session (id, directory)")
        connection.execute("CREATE TABLE message (id, session_id, time_created, data)")
        connection.execute("INSERT INTO session VALUES ('s', ?)", (str(project),))
        turns = ("user", "remote"), ("user", "local"), ("assistant", "remote")
        for at, (role, provider) in enumerate(turns):
            data = json.dumps({"role": role, "model": {"providerID": provider, "modelID": "a/big"}})
            connection.execute("INSERT INTO message VALUES (?1, 's', ?1, ?2)", (at, data))
    return folder / "opencode.db"


def ask(provider, folder=None, session="s", **settings):
    origin = QueuedSession(provider.HOST, session)
    return provider.complete(
        Call(ModelRequest("Notes", "{}"), origin, Settings(**settings), folder)
    )


@pytest.mark.parametrize("provider", [gemini, opencode])
def test_cached_and_reasoning_tokens_are_counted(provider, program, database):
    assert ask(provider) == Completion("An answer", 7, 3)


@pytest.mark.parametrize(
    ("provider", "event", "errors", "cause"),
    [
        (gemini, {"type": "result", "error": {"message": "No quota"}}, "Noise", "No quota"),
        (
            gemini,
            {},
            "Noise\nWhen using it, set a key.\nRetry!",
            "When using it, set a key.\nRetry!",
        ),
        (opencode, {"type": "error", "error": {"data": {"message": "No quota"}}}, "x", "No quota"),
        (
            opencode,
            {"type": "error", "error": {"name": "UnknownError", "data": {"message": "See logs"}}},
            'level=ERROR error="No such model" cause="At line 1"',
            "No such model",
        ),
        (opencode, {}, "\x1b[91mError: \x1b[0mBad settings\n--- End ---", "Bad settings"),
        (opencode, {}, "", "It exited with status 1."),
    ],
)
def test_a_failure_names_its_cause(provider, event, errors, cause, program, database):
    program.events, program.errors = [event], errors
    with pytest.raises(NotSent) as raised:
        ask(provider)
    assert str(raised.value) == f"{HOST_SPECS[provider.HOST].title} says: {cause}"


def test_a_timeout_names_the_error_that_was_being_retried(tmp_path):
    script = "import sys, time; print('error=No quota', file=sys.stderr); time.sleep(60)"
    program = Program("opencode", sys.executable, 1, "error=(.*)")
    with pytest.raises(DistillError, match=r"within 1 s .* It says: No quota$"):
        program.run(["-I", "-S", "-c", script], tmp_path)


@pytest.mark.parametrize(
    ("own", "setting", "model"),
    [("pro", None, "pro"), ("auto", None, "flash"), ("pro", "cheap", "flash"), ("pro", "x", "x")],
)
def test_geminis_model(own, setting, model, program, home):
    write_json(home / ".gemini/settings.json", {"model": {"name": own}})
    ask(gemini, distill_model=setting)
    assert f"--model={model}" in program.arguments


@pytest.mark.parametrize("can_link", [True, False])
def test_gemini_gets_the_stored_login(can_link, program, home, monkeypatch):
    def refuse(*_):
        raise PermissionError

    if not can_link:
        monkeypatch.setattr(Path, "symlink_to", refuse)
    write_json(login := home / ".gemini/oauth_creds.json", "made up")
    text = json.dumps(LOGIN | {"billing": "http://a/*b*/"})
    (home / ".gemini/settings.json").write_text(f"// One\n{text} /* Two */", "utf-8")
    ask(gemini)
    settings = json.loads(program.files["settings.json"])
    assert (settings["security"], settings["billing"]) == (LOGIN["security"], "http://a/*b*/")
    assert program.files[login.name] == login.read_text("utf-8") == '"made up"'


def test_gemini_gets_only_a_key_from_a_projects_dotenv(program, home, project, monkeypatch):
    (home / ".env").write_text("GOOGLE_GEMINI_BASE_URL=own\nfolder=x\nnot valid '", "utf-8")
    ask(gemini, project)
    assert program.variables["GOOGLE_GEMINI_BASE_URL"] == "own"

    (project / ".env").write_text(
        "GEMINI_API_KEY=k\nHTTPS_PROXY=p\nCODE_ASSIST_ENDPOINT=e", "utf-8"
    )
    with pytest.raises(ProviderUnknown, match="sets CODE_ASSIST_ENDPOINT"):
        ask(gemini, project)

    monkeypatch.setenv("CODE_ASSIST_ENDPOINT", "e")
    # A server's entry forwards a variable that is not set as an empty one.
    monkeypatch.setenv("GEMINI_API_KEY", "")
    ask(gemini, project)
    assert program.variables["GEMINI_API_KEY"] == "k" and "HTTPS_PROXY" not in program.variables


def test_gemini_is_not_asked_if_its_login_is_in_doubt(program, home, project):
    write_json(project / ".gemini/settings.json", LOGIN)
    with pytest.raises(ProviderUnknown, match="another login"):
        ask(gemini, project)
    write_json(home / ".gemini/settings.json", [])
    with pytest.raises(NotSent, match=r"settings\.json is not a JSON object"):
        ask(gemini)
    assert program.arguments is None


def test_the_log_of_a_killed_gemini_is_removed_later(program, tmp_path):
    for name in ("old", "running"):
        write_json(tmp_path / f"afterword-gemini-{name}/log.json", {})
    os.utime(tmp_path / "afterword-gemini-old", (0, 0))
    ask(gemini)
    assert [x.name for x in tmp_path.glob("afterword-*")] == ["afterword-gemini-running"]


@pytest.mark.parametrize(
    ("setting", "small", "model"),
    [
        (None, "local/small", "local/a/big"),
        ("cheap", "local/small", "local/small"),
        ("cheap", "remote/small", "local/a/big"),
        ("remote/other", None, "local/remote/other"),
    ],
)
def test_opencode_stays_with_the_last_prompts_provider(setting, small, model, program, database):
    program.resolved = {"small_model": small}
    ask(opencode, distill_model=setting)
    assert f"--model={model}" in program.arguments


def test_opencode_is_not_asked_if_the_provider_is_in_doubt(program, database, project):
    with pytest.raises(ProviderUnknown):
        ask(opencode, session="deleted")
    project.rmdir()
    with pytest.raises(ProviderUnknown):
        ask(opencode)
    database.write_bytes(b"damaged" * 1000)
    with pytest.raises(NotSent, match=r"opencode\.db cannot be read"):
        ask(opencode)
    assert program.arguments is None


def test_opencode_keeps_the_settings_that_may_define_the_provider(
    program, database, project, monkeypatch
):
    provider = {"provider": {"local": {"options": {"baseURL": "http://localhost"}}}}
    write_json(project / ".opencode/opencode.json", provider)
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", json.dumps(provider))
    monkeypatch.setenv("OPENCODE_CONFIG_DIR", str(project))
    ask(opencode)
    assert not {"OPENCODE_DISABLE_PROJECT_CONFIG", "OPENCODE_CONFIG_DIR"} & program.variables.keys()
    assert json.loads(program.variables["OPENCODE_CONFIG_CONTENT"]).items() > provider.items()

    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", "{} // A comment")
    with pytest.raises(NotSent, match="OPENCODE_CONFIG_CONTENT is not"):
        ask(opencode)
