"""What one host's session learned reaches a session in each of the others."""

import json
import subprocess

from support import recallable as known
from support.cli import run_json
from support.command_hosts import Copilot, Gemini, OpenCode
from support.cursor import FakeCursor
from support.harness import Harness
from support.harness_model import MockModel, ToolCall
from support.programs import require_program
from support.real_hosts import ClaudeCode, Codex

MAKEFILE = f"test:\n\t@test -n \"$$WIDTH\" || {{ echo '{known.ERROR}' >&2; false; }}\n"
FAILS, WORKS = "make test", "WIDTH=137 make test"


def test_a_fix_that_gemini_cli_found_reaches_every_other_host(
    codex_home, home, tmp_path, monkeypatch
):
    def connected(kind):
        host = kind(home, project, model)
        run_json("install", host.id)
        host.follow_the_next_steps()
        return host

    def gets_fix(requests):
        return [WORKS in json.dumps(each.body) for each in requests] == [False, True]

    require_program("make")
    require_program("bwrap")
    monkeypatch.setenv("AFTERWORD_HOME", str(tmp_path / "library"))
    with MockModel() as model, Harness(tmp_path / "harness") as harness:
        (project := harness.cwd).mkdir(parents=True, exist_ok=True)
        (project / "Makefile").write_text(MAKEFILE, "utf-8")
        subprocess.run([require_program("git"), "init", "-q", project], check=True)
        monkeypatch.chdir(project)
        run_json("config", "set", "recall_timeout", "12")
        # Or the start would bring the last session's commands.
        run_json("config", "set", "brief_bytes", "0")
        first = connected(Gemini)
        first.turn("Run the suite", first.shell(FAILS), first.shell(WORKS), "It passes.")
        # Each other host fails too, and would make it a recurring fix, which comes at the start.
        run_json("config", "set", "capture", "off")

        received = {}
        for host in map(connected, (ClaudeCode, Codex, OpenCode, Copilot)):
            if host.id == "claude-code":
                host.arguments = ("--print", "--allowedTools", "Bash")
            received[host.id] = gets_fix(host.turn(known.UNRELATED, host.shell(FAILS), "Done."))
        harness.mount()
        call = ToolCall("bash", {"description": "Run it", "command": FAILS})
        received["dsh"] = gets_fix(harness.run(known.UNRELATED, [call, "Done."]).requests)
        run_json("install", "cursor")
        received["cursor"] = WORKS in FakeCursor(home, project).shell(FAILS, known.ERROR)

    assert received == dict.fromkeys(received, True)
    assert model.turned_away == []
