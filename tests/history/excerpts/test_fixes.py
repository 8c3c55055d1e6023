"""A fix is a failed command with the variant or step that made it work, and nothing less."""

import pytest

ERROR = "error: it broke"


def fixes(past, *steps):
    """A step is a command that works, a tuple of one that fails, or a list of an edited path."""
    log = past.log()
    log.user("get it working")
    for step in steps:
        if isinstance(step, list):
            log.result(log.use("Edit", file_path=str(past.project / step[0])))
        else:
            log.run(*([step] if isinstance(step, str) else [step[0], ERROR]))
    log.reply("Done.")
    past.read(log)
    return [[text for _, text in each.parts] for each in past.excerpts("fix")]


@pytest.mark.parametrize(
    ("failed", "worked"),
    [
        ("cargo test -p cli", "COLUMNS=100 cargo test -p cli"),
        ("pip install lxml", "pip install lxml -c constraints.txt"),
        ("wrap npm run test", "npm run test"),
        ("pytest tests/", "make test-local"),
        ("env.sh 'prisma migrate deploy'", "env.sh 'URL=$DIRECT prisma migrate deploy'"),
    ],
)
def test_a_variant(past, failed, worked):
    assert fixes(past, (failed,), worked) == [[failed, ERROR, worked]]


@pytest.mark.parametrize("step", ["docker compose up -d db", ["pytest.ini"]])
def test_a_step_after_which_the_same_command_works(past, step):
    found = fixes(past, ("pytest",), "ls -la", step, "pytest")
    assert found == [["pytest", ERROR, step if isinstance(step, str) else step[0]]]


@pytest.mark.parametrize(
    "steps",
    [
        [("pytest",), ["src/cart.py"], "pytest"],
        [("pytest",), "pytest"],
        [("pytest tests/a.py",), "pytest tests/b.py"],
        [("pytest",), "pytest -k cart"],
        [("git commit -m x",), "git commit -m x --no-verify"],
        [("grep -r walrus src",), "grep -ri walrus src"],
        [("make build",), "git push"],
        [("make build",)],
    ],
    ids=["code", "flaky", "other", "narrower", "evaded", "search", "unrelated", "unsolved"],
)
def test_no_fix(past, steps):
    assert fixes(past, *steps) == []


def test_a_fix_is_recalled_by_its_error_and_found_by_search(past):
    log = past.log()
    log.user("build it for the pi")
    log.run("cargo build --target aarch64", "ld: error adding symbols: file in wrong format")
    log.run("cargo zigbuild --target aarch64")
    log.reply("Built.")
    past.read(log)
    recalled = past.recalled("linking fails\nld: error adding symbols: file in wrong format")
    assert 'worked: "cargo zigbuild --target aarch64"' in recalled
    assert past.library.recall("symbols in wrong format")[0].kind == "fix"


def fixes_after(past, *results):
    """Of a failed build, and then of commands that exit with 0 and print what is given."""
    log = past.log()
    log.user("build it")
    log.run("cargo build --release", ERROR)
    for command, output in results:
        log.result(log.use("Bash", command=command), output)
    log.reply("Done.")
    past.read(log)
    return [each.parts[-1].text for each in past.excerpts("fix")]


@pytest.mark.parametrize(
    ("ending", "output"),
    [
        ("2>&1 | tail -20", ERROR),
        ("2>&1 | tail -1", "FAIL"),
        ("2>&1 | head -3", "Compiling a\nCompiling b\nCompiling c"),
        ("2>&1 | grep Finished", ""),
        ("2>/dev/null | tail", ""),
        ("| tail && git commit -am build", f"{ERROR}\n[main 1a2b3c4] build"),
        ("|| true", ERROR),
        ('; echo "exit: $?"', "exit: 101"),
    ],
)
def test_a_masked_failure_is_not_what_worked(past, ending, output):
    masked, sound = f"cargo build --release --offline {ending}", "cargo build --release --locked"
    assert fixes_after(past, (masked, output), (sound, "Finished")) == [sound]


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cargo build --release --offline 2>&1 | tail -20", "Finished release"),
        ("cargo build --release --offline 2>&1 | head -40", "Finished release"),
        ("cargo build --release --offline | tee log", "error: logged by a test\n9 pass\n0 fail"),
        ("set -o pipefail; cargo build --release --offline | grep -c error", "error"),
        ("cargo build --release --offline && git log | head -1", "Fix the error"),
        ("cargo build --release --features 'a|b'", "error: only logged"),
    ],
)
def test_a_piped_command_that_shows_its_success_is_a_fix(past, command, output):
    assert fixes_after(past, (command, output)) == [command]
