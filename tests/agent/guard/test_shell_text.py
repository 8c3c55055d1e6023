"""Which shell text is denied. None of it is run."""

import shlex
import subprocess
import sys

import pytest

from afterword.agent.guard import allowlist, shell
from afterword.agent.guard.shell_words import Word
from afterword.cli.app import root_command
from afterword.host_specs.registry import HOST_SPECS
from afterword.hosts.installers import hook_commands

DENIED = r"""
afterword remember x
afterword key export
afterword audit
afterword vault get db
afterword vault run A=db -- env --help
afterword doctor --fix
afterword doctor "$FLAG"
afterword graph api --link=db
afterword inject --auto
afterword review
afterword config --json set mode off
afterword a-future-command
afterword remember x --title --help
afterword remember -- --help
afterword 2>/dev/null remember x
ls | afterword >log remember x
/opt/venv/bin/afterword purge 1
"$VENV/bin/afterword" purge 1
after"word" 'purge' 1
\afterword purge 1
python -m afterword remember x
python3.12 -X utf8 -Pm afterword remember x
python -mafterword remember x
$PY -m afterword.hosts.mcp
python .venv/bin/afterword lock
python src/afterword/__main__.py lock
python -m uv run afterword lock
A=1 B=2 afterword lock
env -u DSH_SESSION_ID A=1 afterword lock
env -S 'afterword lock'
sudo -Eu root nice -n 5 nohup afterword lock
timeout -s KILL 5 afterword lock
time afterword lock
echo lock | xargs afterword
ls | xargs -I{} afterword forget {}
find . -exec afterword import {} \;
uvx afterword@0.1 lock
uvx --from afterword==0.1 afterword lock
uv run --with x afterword lock
uv tool run afterword lock
pipx run --spec . afterword lock
watch -n 5 'afterword lock'
flock /tmp/x -c 'afterword lock'
sh -c 'afterword lock'
bash -o pipefail -lc "cd x && sh -c 'afterword lock'"
sh -c "afterword $VERB"
pwsh -NoProfile -Command "afterword lock"
eval "afterword lock"
trap 'afterword lock' EXIT
echo 'afterword lock' | sh
sh <<< 'afterword lock'
echo "$(afterword key export)"
git commit -m "use `afterword lock`"
diff <(afterword key export) x
code=$(afterword key export)
for x in a; do (afterword lock &); done
afterword list && afterword lock
afterword $(echo remember) x
afterword {lock,x}
$(which afterword) lock
A=afterword; $A lock
A='python -m afterword'; $A lock
afterword remember "unclosed
""".strip().splitlines()
DENIED += [
    f"sh -c 'echo {'端口' * 500}; afterword lock'",
    "after\\\nword lock",
    "afterword \\\n  lock",
    "sh <<'E'\nafterword lock\nE",
    "cat <<'E' | bash\nafterword lock\nE",
    "cat >notes.md <<E\nRun `afterword lock`.\nE",
    "cat <<E\n$(afterword lock)\nE",
    "afterword <<E remember -\nx\nE",
]

ALLOWED = r"""
afterword
afterword --version
afterword --help
afterword remember --help
afterword vault get -h
afterword recall "$(git branch --show-current)" --json | jq .
afterword recall remember
afterword doctor --json 2>&1
afterword graph api --depth 2
afterword inject --check --id codex
afterword config
afterword vault list
python -m afterword review list
ls | xargs afterword show
grep afterword README.md
grep -rn "afterword remember" docs
git commit -m "afterword remember"
git commit -m 'use `afterword lock`; afterword purge'
echo afterword remember x
cd afterword && make test
cd /src/afterword; .venv/bin/python -m pytest tests/afterword
/src/afterword/.venv/bin/ruff check src/afterword
python afterword/setup.py build
python afterword.py lock
python -c 'print("afterword lock")'
./afterword-tools lock
sudo -u afterword ls
sudo grep afterword lock
ls | xargs -r grep afterword lock
timeout 5 rg afterword lock
command -v afterword lock
uv run --project afterword pytest
uv pip install afterword lock
pipx install afterword
find afterword -name x -exec grep afterword {} +
sh -c 'echo "afterword lock"'
D=afterword; cd $D; $EDITOR afterword lock
ls # afterword lock
""".strip().splitlines()
ALLOWED += [
    f"afterword recall {'端口' * 500}",
    "cat >notes.md <<'E'\nafterword lock\n`afterword lock` $(afterword lock)\nE",
    "git commit -m \"$(cat <<'E'\nFix it\n\nafterword remember was slow\nE\n)\"",
]

POWERSHELL_DENIED = r"""
afterword remember x
Afterword.EXE lock
& 'C:\Program Files\x\afterword.exe' lock
.\venv\Scripts\afterword lock
$env:A = 'b'; afterword lock
$code = afterword key export
$a = 'afterword'; & $a lock
afterword $verb
afterword (Get-Verb)
& (Get-Command afterword) lock
Write-Host "code: $(afterword key export)"
Write-Host (afterword key export)
1..2 | % { afterword lock }
iex 'afterword lock'
'afterword lock' | Invoke-Expression
Start-Process afterword -ArgumentList 'key','export'
cmd /c afterword lock
powershell -Command "& { afterword lock }"
py -3 -m afterword lock
bash -c 'afterword lock'
after`word lock
""".strip().splitlines()

POWERSHELL_ALLOWED = r"""
afterword recall $query
afterword doctor 2>&1 > $null
afterword graph api --depth=2
Select-String afterword *.md
git commit -m "afterword remember; afterword lock"
Write-Host 'it''s $(afterword lock)'
Write-Host (Get-Date) afterword lock
'afterword lock'
cd C:\src\afterword; ls # afterword lock
""".strip().splitlines()


@pytest.mark.parametrize(
    ("texts", "dialect"), [(DENIED, "bash"), (POWERSHELL_DENIED, "pwsh")], ids=["bash", "pwsh"]
)
def test_writing_and_revealing_commands_are_denied(texts, dialect):
    assert [text for text in texts if not shell.denial_reason(text, dialect)] == []


@pytest.mark.parametrize(
    ("texts", "dialect"), [(ALLOWED, "bash"), (POWERSHELL_ALLOWED, "pwsh")], ids=["bash", "pwsh"]
)
def test_reading_commands_mentions_and_other_programs_are_let_through(texts, dialect):
    assert [text for text in texts if shell.denial_reason(text, dialect)] == []


def test_a_denial_names_the_tool_or_the_persons_step_and_no_argument():
    assert "memory_remember" in shell.denial_reason("afterword remember hunter2", "bash")
    for text in ("afterword vault set db hunter2", "afterword hunter2"):
        assert "ask the person" in shell.denial_reason(text, "bash")
        assert "hunter2" not in shell.denial_reason(text, "bash")


def test_nothing_is_evaluated(tmp_path):
    assert shell.denial_reason(f"afterword $(touch {tmp_path}/ran)", "bash")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("echo afterword " + "x" * shell.MAX_CHARACTERS, "too long"),
        ("echo afterword " + "$(a " * 2000 + ")" * 2000, "too deeply"),
        ("echo afterword;" + "a|" * 8000, "too long"),
        ("eval " * 100 + "ls afterword", "too deeply"),
        ("A='$A afterword x'; $A", "too deeply"),
    ],
    ids=["size", "substitutions", "pipes", "shells", "variables"],
)
def test_past_a_bound_only_text_that_mentions_us_is_denied(text, cause):
    assert cause in shell.denial_reason(text, "bash")
    assert shell.denial_reason(text.replace("afterword", "other"), "bash") is None


def test_the_parser_is_not_imported_for_an_ordinary_call():
    code = (
        "import sys, afterword.hosts.dsh.engine as e; "
        "e.denial_message('bash', {'command': 'ls'}, None, [])"
        "; sys.exit('tree_sitter' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], timeout=90, check=False).returncode == 0


def real_commands(group, path=()):
    for name, command in group.commands.items():
        yield " ".join((*path, name)), command
        if hasattr(command, "commands"):
            yield from real_commands(command, (*path, name))


def test_every_real_command_is_classified_on_purpose():
    classes = [
        *allowlist.READ_ONLY_COMMANDS,
        *allowlist.EQUIVALENT_TOOLS,
        *allowlist.PERSON_ONLY_COMMANDS,
    ]
    assert len(classes) == len(set(classes))
    for name, _ in real_commands(root_command()):
        assert name in classes, f"Add `{name}` to a list in agent/guard/allowlist.py."
        words = [Word(each) for each in name.split()]
        assert (allowlist.denial_reason(words) is None) == (name in allowlist.READ_ONLY_COMMANDS)
        assert allowlist.denial_reason([*words, Word("--help")]) is None


def test_a_command_that_is_allowed_with_any_option_has_only_reading_ones():
    reading = {"--json", "--limit", "--scope", "--date", "--deep", "--why", "--retired", "--all"}
    reading |= {"--as-of", "--depth", "--since", "--days", "--session"}
    reading |= {"--kind", "--tag", "--all-projects"}
    for name, command in real_commands(root_command()):
        if allowlist.READ_ONLY_COMMANDS.get(name, allowlist.AllowedArguments()) is None:
            options = {x for each in command.params for x in each.opts if x.startswith("--")}
            assert options <= reading, f"If it writes, limit `{name}` in agent/guard/allowlist.py."


@pytest.mark.parametrize("host", ["claude-code", "cursor"])
def test_the_installed_hook_command_is_denied(host):
    words = hook_commands.words_for(HOST_SPECS[host].hooks, "SessionStart")
    assert shell.denial_reason(shlex.join(words), "bash")
