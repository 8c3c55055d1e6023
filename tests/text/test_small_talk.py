import pytest

from afterword.text.small_talk import is_small_talk


@pytest.mark.parametrize(
    "message",
    ["ok", "继续", "lgtm, carry on!", "yep the second one", "收到，辛苦了", "嗯嗯明白了", "👍"],
)
def test_small_talk(message):
    assert is_small_talk(message)


@pytest.mark.parametrize(
    "message", ["ok, deploy", "run the tests", "给我打个包", "继续部署", "wait for CI", "清缓存"]
)
def test_a_short_message_can_have_a_subject(message):
    assert not is_small_talk(message)


@pytest.mark.parametrize("message", ["hang on", "retry", "ok, proceed", "wait a sec", "重试"])
def test_a_whole_phrase_is_small_talk(message):
    assert is_small_talk(message)


@pytest.mark.parametrize(
    "message",
    [
        *("why does it hang", "fix the retry", "what is the retry plan?", "add a stop option"),
        *("why does resume wait", "重试方案是什么"),
    ],
)
def test_a_word_of_such_a_phrase_can_be_a_subject(message):
    assert not is_small_talk(message)
