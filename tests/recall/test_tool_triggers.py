"""What is recalled at a first call, before a command, at a failure and at a file."""

import pytest
from support.history import git

from afterword.recall.token_budget import Budget

ERROR = "error: snapshot banner_layout differs because the terminal width is unknown"
FIX = "COLUMNS=100 cargo test"


def at(past, trigger, subject, request=""):
    return past.library.context_at(trigger, [subject], request=request).text


def forbidding(past, command):
    return [hit.text for hit in past.library.prohibitions_of(command)]


def learn_fix(past, failed="cargo test", error=ERROR, worked=FIX, days=5):
    log = past.log(days)
    log.user("Run the suite")
    log.run(failed, error)
    log.run(worked)
    log.reply("It passes.")
    past.read(log)


def test_a_fix_comes_before_the_very_command_that_failed(past):
    learn_fix(past)
    assert FIX in at(past, "command", "cd crates && cargo test 2>&1 | tail -20")
    for other in (FIX, "cargo build", "cargo test --doc"):
        assert at(past, "command", other) == ""


def test_a_fix_stops_coming_before_a_command_that_has_worked_since(past):
    learn_fix(past)
    log = past.log(days=2)
    log.user("Check the build again")
    log.run("cargo test")
    log.reply("All green.")
    past.read(log)
    assert at(past, "command", "cargo test") == ""
    assert FIX in at(past, "failure", ERROR)


@pytest.mark.parametrize("trigger", ["start", "subagent"])
def test_a_mistake_that_two_sessions_made_is_told_at_the_start(past, trigger):
    learn_fix(past, days=40)
    learn_fix(past, days=6)
    assert FIX not in at(past, trigger, "")
    learn_fix(past, days=5)
    assert at(past, trigger, "").count(FIX) == 1
    log = past.log(days=2)
    log.user("Check the build again")
    log.run("cargo test")
    log.reply("All green.")
    past.read(log)
    assert FIX not in at(past, trigger, "")


def test_a_remedy_that_is_another_command_waits_for_its_error(past):
    for days in (6, 5):
        log = past.log(days)
        log.user("Run the suite")
        log.run("cargo test", ERROR)
        log.run("cargo insta accept")
        log.run("cargo test")
        log.reply("It passes.")
        past.read(log)
    assert "insta accept" not in at(past, "start", "")
    assert "insta accept" in at(past, "failure", ERROR)


def test_an_error_is_explained_once(past):
    learn_fix(past, days=6)
    (first,) = past.library.context_at("failure", [ERROR]).hits
    learn_fix(past, "make check", worked="xvfb-run --server-args=wide make check --keep-going")
    assert "xvfb-run" in at(past, "failure", ERROR)
    assert past.library.context_at("failure", [ERROR], shown={first.id: first.revision}).hits == ()


@pytest.mark.parametrize(
    ("error", "is_same"),
    [
        (ERROR, True),
        (f"tests/ui.rs:88:5: {ERROR} (0.31s)\nerror: test failed", True),
        ("error: test failed", False),
        ("error: the terminal multiplexer refused the connection", False),
    ],
)
def test_a_fix_comes_at_the_same_error_only(past, error, is_same):
    learn_fix(past)
    assert (FIX in at(past, "failure", error)) == is_same


def test_a_short_error_must_match_in_every_word(past):
    learn_fix(
        past, "golangci-lint run", "golangci-lint: command not found", "mise x -- golangci-lint run"
    )
    assert "mise x" in at(past, "failure", "golangci-lint: command not found")
    assert at(past, "failure", "terraform: command not found") == ""


def test_an_explanation_that_quotes_the_error_comes_without_a_fix(past):
    error = "OperationalError: remaining connection slots are reserved for superusers"
    cause = "Each gunicorn worker opens its own pool, so the limit is reached. Use pgbouncer."
    past.session((f"Why do I get {error}?", cause))
    assert "pgbouncer" in at(past, "failure", error)
    assert at(past, "failure", "OperationalError: the connection was closed by the server") == ""


def test_a_memory_warns_before_the_command_that_it_names(past):
    warning = "alembic upgrade locks the orders table for minutes"
    past.library.remember(warning, kind="failure")
    past.library.remember("alembic history prints the revisions")
    assert warning in at(past, "command", "poetry install && alembic upgrade head")
    assert at(past, "command", "alembic history") == ""
    assert forbidding(past, "alembic upgrade head") == []


def test_the_persons_words_come_before_a_command_that_destroys_their_subject(past):
    said = "Never touch the legacy_invoices table, finance still reads from it."
    past.session((said, "Understood."))
    assert said in at(past, "command", "psql -c 'DROP TABLE legacy_invoices'")
    assert at(past, "command", "psql -c 'SELECT count(*) FROM legacy_invoices'") == ""
    assert at(past, "command", "rm -r node_modules") == ""


def test_only_the_person_forbids(past, agent):
    typed, confirmed = "From now on, never run `npm publish`.", "Never run `printenv` here."
    past.session((typed, "Understood. I will never run `make release` either."))
    past.library.remember(confirmed)
    agent.remember("Never run `cargo clean`, it takes an hour to rebuild.")
    assert [typed in text for text in forbidding(past, "npm publish")] == [True]
    assert forbidding(past, "printenv | sort") == [confirmed]
    assert forbidding(past, "make release") == forbidding(past, "cargo clean") == []
    assert "an hour" in at(past, "command", "cargo clean")


def test_a_ban_that_the_person_took_back_or_rejected_is_not_asked_about(past):
    past.session("From now on, never use yarn in this repository.", days=9)
    past.session("From now on, never run `npm publish`.", days=8)
    assert forbidding(past, "yarn install")
    past.session("Change of plan: from now on, use yarn in this repository instead.", days=2)
    past.library.forget(past.library.prohibitions_of("npm publish")[0].id)
    assert forbidding(past, "yarn install") == forbidding(past, "npm publish") == []


def test_a_files_commit_comes_if_it_bears_on_the_task(past):
    reason = "Round invoice totals half to even, because the ledger rejects totals rounded up"
    for name in ("totals.py", "views.py"):
        (past.project / name).write_text("x = 1\n", encoding="utf-8")
    git(past.project, "add", "totals.py")
    past.commit(reason)
    past.read()
    task = "invoice totals are rounded wrongly for the ledger"
    assert "half to even" in at(past, "files", str(past.project / "totals.py"), task)
    assert at(past, "files", "views.py", task) == ""
    assert at(past, "files", "totals.py", "Translate the comments into German") == ""
    assert at(past, "files", "totals.py") == ""


def test_the_first_call_finds_what_the_prompt_only_implies(past, with_model):
    needed = "reserveStock must take pg_advisory_xact_lock on the warehouse before it decrements"
    past.library.remember(needed)
    past.library.remember("The staging gateway listens on port 8443")
    past.read()
    prompt = "two people bought the last teapot"
    move = "Probably a race, so I'll check the locking in reserveStock.\nrg -n 'reserveStock|lock'"
    assert past.recalled(prompt) == ""
    assert needed in at(past, "first call", move, prompt)
    assert at(past, "first call", "I'll look at the README.\ncat README.md", "fix the typo") == ""


def test_a_spent_budget_still_gives_a_fix(past):
    learn_fix(past)
    spent = Budget(session_tokens=0)
    assert FIX in past.library.context_at("failure", [ERROR], budget=spent).text


def test_a_line_that_every_run_prints_does_not_make_an_error_the_same(past):
    noise = "error: simulated gateway outage"
    cause = "error: Cannot find package cheerio imported from stale clone directory scraper"
    learn_fix(past, "bun test", f"{noise}\n{cause}", "bun test --root src")
    assert "--root" in at(past, "failure", f"{noise}\n{cause}")
    assert at(past, "failure", f"{noise}\nerror: expected 3 invoices, received 4") == ""
