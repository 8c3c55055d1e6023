import pytest

from afterword.text.prompts import Prompt, read_prompt


@pytest.mark.parametrize(
    "message",
    ["/nomem fix it", "fix it #nomem", "fix /NOMEM it", "(#nomem)", "修一下#nomem谢谢", "/nomem."],
)
def test_a_marker_as_a_word_skips_recall(message):
    assert read_prompt(message).skips_recall


@pytest.mark.parametrize(
    "message",
    [
        "open src/nomem",
        "/nomem/file",
        "/nomem.py",
        "#nomemory",
        "nomem",
        "see https://example.test/#nomem",
        "what does `/nomem` do",
    ],
)
def test_a_marker_inside_something_else_is_text(message):
    assert read_prompt(message) == Prompt(message, False, None)


@pytest.mark.parametrize("colon", [":", "："])
@pytest.mark.parametrize("prefix", ["remember", "  Remember ", "记", "存", "记录", "记住"])
def test_each_prefix_gives_the_fact(prefix, colon):
    assert read_prompt(f"{prefix}{colon} one\n  two ").fact == "one\n  two"


@pytest.mark.parametrize(
    "message", ["remember the port?", "I remember: no", "保存：文件", "记得：x"]
)
def test_other_openings_are_no_prefix(message):
    assert read_prompt(message).fact is None


@pytest.mark.parametrize(
    "message",
    [
        "/nomem remember: Use tabs",
        "remember: #nomem Use tabs",
        "remember: Use tabs #nomem",
        "$skill: style #nomem remember: Use tabs",
        "#nomem $skill: style remember: Use tabs",
    ],
)
def test_a_marker_does_not_stop_a_save(message):
    assert read_prompt(message) == Prompt("Use tabs", True, "Use tabs")


def test_a_marker_inside_a_fact_stays_in_it():
    assert read_prompt("remember: type /nomem to skip recall").fact == "type /nomem to skip recall"


@pytest.mark.parametrize(
    ("message", "query"),
    [
        ("$skill: code-review check the port", "check the port"),
        ("$skill:deploy检查端口", "检查端口"),
        ("$skill：部署 检查端口", "检查端口"),
        ("what is $skill: deploy", "what is $skill: deploy"),
    ],
)
def test_only_a_leading_skill_is_dropped(message, query):
    assert read_prompt(message).query == query


@pytest.mark.parametrize(
    ("message", "query"),
    [
        ("<task-notification>remember: job 4 #nomem</task-notification>", ""),
        ('<system-reminder id="1">a</system-reminder>fix it', "fix it"),
        ("what is <system-reminder> for", "what is <system-reminder> for"),
        ("<div>fix it</div>", "<div>fix it</div>"),
    ],
)
def test_a_hosts_markup_is_not_the_persons_words(message, query):
    assert read_prompt(message) == Prompt(query, False, None)
