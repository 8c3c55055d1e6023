from datetime import timedelta

import pytest

from afterword.text.expiry import expires_after


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("Don't deploy today.", 1),
        ("skip the tests this once", 1),
        ("The deploy freeze ends tomorrow, do not deploy until then.", 2),
        ("Never deploy the worker this week.", 7),
        ("no merges until Friday", 7),
        ("Deploys are blocked today.", 1),
        ("For now, use the replica.", 14),
        ("Not today, and not next week either.", 14),
        ("we only take fixes this month", 31),
        ("今天别发版", 1),
        ("明天再合并PR", 2),
        ("周五之前不要动 main", 7),
        ("暂时用sqlite", 14),
    ],
)
def test_words_that_set_a_limit(text, days):
    assert expires_after(text) == timedelta(days=days)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Never deploy on Fridays.",
        "It broke production today, so never force push.",
        "I wasted an hour this morning. Always pin versions.",
        "Starting tomorrow all PRs need two reviews.",
        "From now on use UTC, today showed why.",
        "Use date.today() and `tomorrow` from the clock module.",
        'The banner must say "Order today".',
        "this timeout is in seconds",
        "今天又被坑了，不要用浮点数存金额",
        "从明天开始都用 pnpm",
        "每周五之前要发周报",
        "临时文件放 /tmp",
        "优先不要引入依赖",
    ],
)
def test_words_that_set_none(text):
    assert expires_after(text) is None
