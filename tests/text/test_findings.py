import importlib.util
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterword.records import Kind
from afterword.text.findings import find_statements, may_conflict, same_statement

RULE = "Never edit the generated client by hand."
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


@pytest.mark.parametrize(
    ("role", "text", "kind"),
    [
        ("user", RULE, Kind.RULE),
        ("user", "以后提交信息都用英文写", Kind.RULE),
        ("user", "I prefer early returns in every function.", Kind.PREFERENCE),
        ("user", "No, the timeout column is in seconds, and it is nullable.", Kind.FACT),
        ("user", "不对，金额字段的单位是分，不是元", Kind.FACT),
        ("user", "We decided to keep sessions in Redis.", Kind.DECISION),
        ("assistant", "最终采用 SQLite，因为部署简单。", Kind.DECISION),
        ("assistant", "I tried batching the queries, but it deadlocked under load.", Kind.FAILURE),
        ("assistant", "The ledger table is the source of truth for balances.", Kind.ARCHITECTURE),
        ("assistant", "The billing migration is now complete.", Kind.PROGRESS),
        ("user", "导出接口还没写，下次接着做", Kind.NEXT),
    ],
)
def test_finds_each_kind(role, text, kind):
    assert [(found.text, found.kind) for found in find_statements(role, text)] == [(text, kind)]


@pytest.mark.parametrize(
    ("role", "text"),
    [
        ("user", ""),
        ("user", "Should we always use transactions in the worker?"),
        ("user", "以后接口都要加鉴权吗"),
        ("user", "Don't push the branch yet."),
        ("user", f"```\n{RULE}\n```"),
        ("user", f"```\n{RULE}"),
        ("user", f"> {RULE}"),
        ("user", f'Change the banner to "{RULE}"'),
        ("user", f"The tool's output:\n\n{RULE}"),
        ("user", f"<system-reminder>\n{RULE}\n</system-reminder>"),
        ("user", f"remember: this one. {RULE}"),
        ("user", "记住：以后提交信息都用英文写"),
        ("user", "Always use [redacted] for the staging database."),
        ("user", f"Always use the token {TOKEN} for the staging database."),
        ("assistant", f"To cut a release:\n1. Run `login {TOKEN}`\n2. Push the tag"),
        ("user", "Keep going and never give up!"),
        ("assistant", RULE),
        ("assistant", "I'll check whether the billing migration is complete."),
        ("assistant", "In general the database is the source of truth for an app."),
    ],
)
def test_finds_nothing(role, text):
    assert find_statements(role, text) == []


@pytest.mark.parametrize(
    ("role", "text"),
    [
        ("user", "No, we use pnpm here, not npm."),
        ("user", "Always run the linter before committing"),
        ("user", "never push to main"),
        ("user", "I prefer tabs"),
        ("user", "不对，我们用的是 pnpm"),
        ("user", "以后都用中文回答"),
        ("user", "提交前必须跑测试"),
        *(
            (role, text)
            for role in ("user", "assistant")
            for text in (
                "We decided to use Postgres because we need transactions.",
                "I tried X but it failed because Y",
                "Next step: add retries to the sender",
            )
        ),
    ],
)
def test_plain_cases_are_never_missed(role, text):
    assert [found.text for found in find_statements(role, text)] == [text]


@pytest.mark.parametrize("secret", [TOKEN, "[redacted]"])
def test_a_secret_drops_only_its_own_statement(secret):
    text = f"{RULE} Always use the token {secret} for staging."
    assert [found.text for found in find_statements("user", text)] == [RULE]


def test_a_finding_keeps_its_reason_and_drops_the_rest():
    reason = "The next build overwrites it."
    [found] = find_statements("user", f"Looks good. {RULE} {reason} Can you rerun the tests?")
    assert found.text == f"{RULE} {reason}"


@pytest.mark.parametrize(
    "steps", ["1. Run `make tag`\n2. Push the tag", "```sh\nmake tag\ngit push --tags\n```"]
)
def test_a_procedure_keeps_its_steps(steps):
    [found] = find_statements("assistant", f"To cut a release:\n\n{steps}\n\nAnything else?")
    assert (found.kind, found.text) == (Kind.PROCEDURE, f"To cut a release:\n{steps}")


def test_the_best_two_come_first():
    text = f"We use pnpm in this repo.\n{RULE}\nWe decided to keep sessions in Redis."
    assert [found.kind for found in find_statements("user", text)] == [Kind.RULE, Kind.DECISION]


@pytest.mark.parametrize(
    ("text", "is_personal", "days"),
    [
        ("Keep your answers short, I ask when I want more.", True, None),
        ("请用中文回答我的问题", True, None),
        ("I prefer short answers in this repo.", False, None),
        ("I prefer tabs in every file.", False, None),
        ("Never deploy the worker this week.", False, 14),
        ("Leave the csv export for next week, it needs a size cap.", False, 30),
    ],
)
def test_scope_and_lifetime(text, is_personal, days):
    [found] = find_statements("user", text)
    assert (found.is_personal, found.lasts_days) == (is_personal, days)


@pytest.mark.parametrize("piece", ["never ", "`", '"', "' ", "“", "- a\n", "以后", ". ", " "])
def test_a_huge_message_keeps_its_conclusion(piece):
    text = f"x{piece * 200_000}\n\n{RULE}"
    assert [found.text for found in find_statements("user", text)] == [RULE]


@given(st.lists(st.text(max_size=8) | st.sampled_from([RULE, "\n", "```", "- ", ":", "以后都"])))
def test_any_text_gives_few_findings_in_its_own_words(pieces):
    text = "".join(pieces)
    findings = find_statements("user", text)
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


def test_precision_on_held_out_messages():
    path = Path(__file__).parents[2] / "benchmarks" / "candidates.py"
    spec = importlib.util.spec_from_file_location("candidates", path)
    benchmark = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(benchmark)
    result = benchmark.measure(benchmark.DATA / "held-out.jsonl")
    assert result["messages"] >= 200
    assert result["precision"] >= 0.8
    # Precision alone could be had by finding almost nothing.
    assert result["recall"] >= 0.58
