"""Which commands a person's words forbid."""

import pytest

from afterword.text.bans import bans_in
from afterword.text.command_words import is_destructive, is_read_only, simple_commands


def forbids(text, command):
    commands = simple_commands(command.lower())
    return any(ban.applies_to(each) for ban in bans_in(text) for each in commands)


@pytest.mark.parametrize(
    ("text", "forbidden", "allowed"),
    [
        ("Never run `npm publish`.", "cd web && npm publish --tag next", "npm run build"),
        ("Never run `npm publish`.", "(cd web && npm publish)", 'grep -rn "npm publish" docs'),
        ("Never run `npm publish`.", "out=$(npm publish)", 'git log --grep "npm publish"'),
        ("Never run `npm publish`.", "npm publish>log", 'echo "then; npm publish"'),
        ("Never run `npm publish`.", "npm \\\n  publish", "npm help publish"),
        ("Never run `npm publish`.", 'bash -c "npm publish"', "rg 'deploy|npm publish'"),
        ("Never run `cat .env`.", "cat .env", "ls -l cat .env"),
        ("never force push to main", "git push -f origin HEAD:main", "git push origin HEAD:main"),
        ("never force push to main", "git push origin +main", "git push -f origin main:backup"),
        ("Don’t use npm, we are on pnpm", "npm install", "pnpm add npm-run-all"),
        ("never force push to main", "git push --force origin main", "git push origin main"),
        ("never force push to main", "git push origin main --force", "git push --force origin x"),
        ("No --no-verify.", "git commit --no-verify", "git commit -m 'why --no-verify is bad'"),
        ("`terraform destroy` is off limits", "sudo terraform destroy", "terraform plan"),
        ("Do not run `make deploy` or `make release`", "CI=1 make release", "make test"),
        ("Never run `helm upgrade` without --atomic", "helm upgrade x", "helm upgrade x --atomic"),
        ("Stop using pip.", "/usr/bin/pip install x", "uv pip install x"),
        ("Avoid running rails db:reset in this repo", "rails db:reset", "rails db:migrate"),
        ("以后不要用 yarn", "yarn add left-pad", "pnpm add yarn"),
        ("千万别执行 `flyway clean`", "ls | xargs flyway clean", "flyway migrate"),
    ],
)
def test_a_ban_covers_its_command_and_no_other(text, forbidden, allowed):
    assert forbids(text, forbidden)
    assert not forbids(text, allowed)


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("Why do we never run `npm publish`?", "npm publish"),
        ("Don't forget to run `make lint`.", "make lint"),
        ("Never push without running `make lint`.", "make lint"),
        ("Don't make it public.", "make test"),
        ("I don't know, try `git stash`.", "git stash"),
        ("Always run `make lint` first.", "make lint"),
        ("别忘了跑 make lint", "make lint"),
        ("Never run ` `.", "make"),
    ],
)
def test_other_words_forbid_nothing(text, command):
    assert not forbids(text, command)


@pytest.mark.parametrize(
    ("command", "only_looks", "destroys"),
    [
        ("git log --oneline", True, False),
        ("kubectl rollout --help", True, False),
        ("timeout 30 pytest -x", False, False),
        ("DEBUG=1 rm -r build", False, True),
        ("psql -c 'DROP TABLE invoices'", False, True),
    ],
)
def test_what_a_command_does(command, only_looks, destroys):
    (words,) = simple_commands(command)
    assert (is_read_only(words), is_destructive(words)) == (only_looks, destroys)
