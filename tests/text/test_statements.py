import importlib.util
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterword.records import Kind
from afterword.text.statements import find_statements, may_conflict, same_statement
from afterword.text.statements.reversals import assertions, retracts, reverses

RULE = "Never edit the generated client by hand."
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (RULE, Kind.RULE),
        ("以后提交信息都用英文写", Kind.RULE),
        ("I prefer early returns in every function.", Kind.PREFERENCE),
        ("No, the timeout column is in seconds, and it is nullable.", Kind.FACT),
        ("不对，金额字段的单位是分，不是元", Kind.FACT),
        ("We decided to keep sessions in Redis.", Kind.DECISION),
        ("最终采用 SQLite，因为部署简单。", Kind.DECISION),
        ("I tried batching the queries, but it deadlocked under load.", Kind.FAILURE),
        ("The ledger table is the source of truth for balances.", Kind.ARCHITECTURE),
    ],
)
def test_finds_each_kind(text, kind):
    assert [(found.text, found.kind) for found in find_statements(text)] == [(text, kind)]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Should we always use transactions in the worker?",
        "以后接口都要加鉴权吗",
        "Don't push the branch yet.",
        f"```\n{RULE}\n```",
        f"```\n{RULE}",
        f"> {RULE}",
        f'Change the banner to "{RULE}"',
        f"The tool's output:\n\n{RULE}",
        f"<system-reminder>\n{RULE}\n</system-reminder>",
        f"remember: this one. {RULE}",
        "记住：以后提交信息都用英文写",
        "Always use [redacted] for the staging database.",
        f"Always use the token {TOKEN} for the staging database.",
        f"To cut a release:\n1. Run `login {TOKEN}`\n2. Push the tag",
        "Keep going and never give up!",
        "The billing migration is now complete.",
        "导出接口还没写，下次接着做",
        "Next step: add retries to the sender",
        "Leave the csv export for next week, it needs a size cap.",
        "we need to fix some merge conflicts",
        "whoa not POST",
        "never do that again",
        "does the uploader support the plain provider, or does this require a code change",
        "should report.json be the entry point. should one be simply manifest.jsonl",
        "Medium Severity\n\nThe handler must never return before closing the pipe.",
        "error: the lockfile must not be edited by hand",
        f"Here is a README from some other project, what do you think?\n\n{RULE}",
        "I'll check whether the billing migration is complete.",
    ],
)
def test_finds_nothing(text):
    assert find_statements(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "No, we use pnpm here, not npm.",
        "Always run the linter before committing",
        "never push to main",
        "I prefer tabs",
        "不对，我们用的是 pnpm",
        "以后都用中文回答",
        "提交前必须跑测试",
        "We decided to use Postgres because we need transactions.",
        "I tried X but it failed because Y",
    ],
)
def test_plain_cases_are_never_missed(text):
    assert [found.text for found in find_statements(text)] == [text]


@pytest.mark.parametrize("secret", [TOKEN, "[redacted]"])
def test_a_secret_drops_only_its_own_statement(secret):
    text = f"{RULE} Always use the token {secret} for staging."
    assert [found.text for found in find_statements(text)] == [RULE]


def test_a_finding_keeps_its_reason_and_drops_the_rest():
    reason = "The next build overwrites it."
    [found] = find_statements(f"Looks good. {RULE} {reason} Can you rerun the tests?")
    assert found.text == f"{RULE} {reason}"


def test_an_opening_question_stays_only_if_it_contains_the_subject():
    [found] = find_statements(f"Why did the build change? {RULE}")
    assert found.text == RULE
    needed = "Did you edit the generated client? Never edit it by hand, the build overwrites it."
    assert [found.text for found in find_statements(needed)] == [needed]


@pytest.mark.parametrize(
    "steps", ["1. Run `make tag`\n2. Push the tag", "```sh\nmake tag\ngit push --tags\n```"]
)
def test_a_procedure_keeps_its_steps(steps):
    [found] = find_statements(f"To cut a release:\n\n{steps}\n\nAnything else?")
    assert (found.kind, found.text) == (Kind.PROCEDURE, f"To cut a release:\n{steps}")


def test_the_best_two_come_first():
    text = f"We use pnpm in this repo.\n{RULE}\nWe decided to keep sessions in Redis."
    assert [found.kind for found in find_statements(text)] == [Kind.RULE, Kind.DECISION]


@pytest.mark.parametrize(
    ("text", "is_personal", "days"),
    [
        ("Keep your answers short, I ask when I want more.", True, None),
        ("请用中文回答我的问题", True, None),
        ("I prefer short answers in this repo.", False, None),
        ("I prefer tabs in every file.", False, None),
        ("Never deploy the worker this week.", False, 7),
        ("For now, never deploy the billing service on Fridays.", False, 14),
    ],
)
def test_scope_and_lifetime(text, is_personal, days):
    [found] = find_statements(text)
    assert (found.is_personal, found.lifetime) == (is_personal, days and timedelta(days))


@pytest.mark.parametrize("piece", ["never ", "`", '"', "' ", "“", "- a\n", "以后", ". ", " "])
def test_a_huge_message_keeps_its_conclusion(piece):
    text = f"x{piece * 200_000}\n\n{RULE}"
    assert [found.text for found in find_statements(text)] == [RULE]


@given(st.lists(st.text(max_size=8) | st.sampled_from([RULE, "\n", "```", "- ", ":", "以后都"])))
def test_any_text_gives_few_findings_in_its_own_words(pieces):
    text = "".join(pieces)
    findings = find_statements(text)
    assert len(findings) <= 2
    assert all(line in text for found in findings for line in found.text.splitlines())


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Always use pnpm in this repo.", "From now on, use pnpm."),
        ("Never edit merged migrations.", "Don't edit a migration once it's merged."),
        ("I prefer tabs over spaces.", "Use tabs, not spaces."),
        ("以后提交信息都用英文", "提交信息一律用英文写"),
    ],
)
def test_repeats(first, second):
    assert same_statement(first, second)
    assert same_statement(second, first)
    assert not may_conflict(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Always squash commits.", "Never squash commits."),
        ("Mocks are allowed in unit tests.", "Mocks are not allowed in unit tests."),
        ("Staging runs Postgres 14.", "Staging runs Postgres 16."),
        ("I prefer tabs over spaces.", "I prefer spaces over tabs."),
        ("I prefer tabs to spaces.", "I prefer spaces to tabs."),
        ("Use pnpm, not npm.", "Use npm, not pnpm."),
        ("Store user sessions in Redis.", "Store user sessions in Postgres."),
        ("Run lint before tests.", "Run tests before lint."),
        ("Run lint before tests.", "Run lint after tests."),
        ("提交信息用英文", "提交信息不要用英文"),
        ("提交信息用英文", "提交信息用中文"),
    ],
)
def test_conflicts(first, second):
    assert not same_statement(first, second)
    assert may_conflict(first, second)


def test_other_subjects_neither_repeat_nor_conflict():
    assert not same_statement(RULE, "Never deploy on Fridays.")
    assert not may_conflict(RULE, "Never deploy on Fridays.")
    assert not same_statement("", "")


@pytest.mark.parametrize(
    ("statement", "later"),
    [
        ("Always squash commits.", "Never squash commits."),
        ("Always use pnpm in this repo.", "From now on use yarn in this repo."),
        ("Never mock the database in tests.", "I changed my mind, mocking the database is fine"),
        ("We decided to keep sessions in Redis.", "Let's keep sessions in Postgres after all."),
        ("We decided to keep sessions in Redis.", "we no longer keep sessions in Redis"),
        ("Uploads must stay under 10 MB.", "Uploads must stay under 25 MB."),
        ("Never use default exports.", "forget what I said about default exports"),
        ("以后提交信息都用英文写", "以后提交信息都用中文写"),
        ("我们决定用 Redis 存会话", "算了，会话还是用 Postgres 存"),
    ],
)
def test_a_later_message_reverses_a_statement(statement, later):
    assert any(reverses(each, statement) for each in assertions(later))


@pytest.mark.parametrize(
    ("statement", "later"),
    [
        ("Never push to main.", "push to main"),
        ("Never push to main.", "Just this once, push to main after all."),
        ("Never push to main.", "should we push to main after all?"),
        ("Never push to main.", "Never push to main!"),
        ("Never push to main.", "The wiki says:\n\nAlways push to main."),
        ("Never use npm here.", "we no longer use npm"),
        ("Always use pnpm in this repo.", "pnpm install doesn't work any more"),
        ("Always use pnpm in this repo.", "I changed my mind, make the button green"),
        ("We decided to keep sessions in Redis.", "the Redis sessions test is flaky"),
        ("以后提交信息都用英文写", "算了，先提交吧"),
    ],
)
def test_an_exception_a_question_or_another_subject_reverses_nothing(statement, later):
    assert not any(reverses(each, statement) for each in assertions(later))


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("wait, scratch that", True),
        ("Ignore my last message, wrong window", True),
        ("never mind", True),
        ("算了当我没说", True),
        ("never mind, I found the config file", False),
        ("ignore that warning", False),
    ],
)
def test_a_retraction_names_no_subject(message, expected):
    assert retracts(message) is expected


def test_precision_on_held_out_messages():
    path = Path(__file__).parents[2] / "benchmarks" / "candidates.py"
    spec = importlib.util.spec_from_file_location("candidates", path)
    benchmark = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(benchmark)
    result = benchmark.measure(benchmark.DATA / "held-out.jsonl")
    assert result["messages"] >= 120
    assert result["precision"] >= 0.8
    # Precision alone could be had by finding almost nothing.
    assert result["recall"] >= 0.4
