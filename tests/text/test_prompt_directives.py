import pytest

from afterword.text.prompt_directives import ParsedPrompt, is_private, parse_prompt, storable_text


@pytest.mark.parametrize(
    "message",
    ["/nomem fix it", "fix it #nomem", "fix /NOMEM it", "(#nomem)", "修一下#nomem谢谢", "/nomem."],
)
def test_a_marker_as_a_word_skips_recall(message):
    assert parse_prompt(message).skips_recall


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
    assert parse_prompt(message) == ParsedPrompt(message, False, None)


@pytest.mark.parametrize("colon", [":", "："])
@pytest.mark.parametrize("prefix", ["remember", "  Remember ", "记", "存", "记录", "记住"])
def test_each_prefix_gives_the_fact(prefix, colon):
    assert parse_prompt(f"{prefix}{colon} one\n  two ").fact == "one\n  two"


@pytest.mark.parametrize(
    "message", ["remember the port?", "I remember: no", "保存：文件", "记得：x"]
)
def test_other_openings_are_no_prefix(message):
    assert parse_prompt(message).fact is None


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
    assert parse_prompt(message) == ParsedPrompt("Use tabs", True, "Use tabs")


def test_a_marker_inside_a_fact_stays_in_it():
    assert parse_prompt("remember: type /nomem to skip recall").fact == "type /nomem to skip recall"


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
    assert parse_prompt(message).query == query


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
    assert parse_prompt(message) == ParsedPrompt(query, False, None)


@pytest.mark.parametrize(
    "message",
    [
        "wrap it in <command-name>deploy</command-name>",
        "why is <system-reminder>x</system-reminder> in the log",
        "parse this:\n```\n<task-notification>x</task-notification>\n```",
        "Implement the following plan:\n\n1. Rename the module",
        "what does `<private>` do",
    ],
)
def test_typed_text_is_kept_whole(message):
    assert storable_text(message) == message
    assert parse_prompt(f"remember: {message}").fact == message


@pytest.mark.parametrize(
    "message",
    [
        "Operation stopped by hook: another session is active.",
        "<task-notification>x</task-notification>\nRead the output file to retrieve the result: /x",
        "Implement the following plan:\n\nremember: x\n\nIf you need specific details from before "
        "exiting plan mode, read the full transcript at: /x",
    ],
)
def test_a_hosts_sentences_are_not_the_persons_words(message):
    assert (storable_text(message), parse_prompt(message)) == ("", ParsedPrompt("", False, None))


@pytest.mark.parametrize(
    "message",
    [
        *("#private", "done.#private", "are #private fields slow", "a ` b #private"),
        *("`a` #Private `b`", "```\n#private", "<private>my salary</private>"),
    ],
)
def test_privacy_is_the_default_reading(message):
    assert is_private(message)


@pytest.mark.parametrize(
    "message",
    ["are `#private` fields slow", "why is this.#private undefined", "```js\n#private = 1\n```"],
)
def test_the_marker_in_code_is_code(message):
    assert not is_private(message)


@pytest.mark.parametrize(
    "message", ["<private>my\nsalary</private> rename it", "rename it <PRIVATE>never closed"]
)
def test_words_in_private_tags_are_dropped(message):
    assert storable_text(message) == parse_prompt(message).query == "rename it"
