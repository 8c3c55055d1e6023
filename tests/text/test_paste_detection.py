import time

import pytest

from afterword.text.paste_detection import typed_text

RULE = "Never edit the generated client by hand."


@pytest.mark.parametrize(
    "message",
    [
        RULE,
        "first line\nsecond line\n\nanother paragraph",
        "Some rules for reviews:\n- keep them short\n- no nitpicks",
        "one rule for logs: ids only, no names",
        "Remember this: we deploy on Tuesdays",
        "#188 is fixed. use `a | b` for the union",
        "This is important.\nNever deploy on Fridays.",
        "以后注意：\n1、金额用分\n2、时间用 UTC",
    ],
)
def test_typed_words_stay_as_written(message):
    assert typed_text(message) == message


@pytest.mark.parametrize(
    "paste",
    [
        f"```\n{RULE}\n\n{RULE}\n```",
        f"> {RULE}",
        f"$ make client\n{RULE}",
        f"❯ make client\n{RULE}",
        f"ana@laptop shop % make client\n{RULE}",
        f"error: {RULE}",
        f"[lint] {RULE}",
        f"2031-05-04 10:11:12 WARN {RULE}",
        f'Traceback (most recent call last):\n  File "a.py", line 1\nValueError: {RULE}',
        f"    {RULE}",
        f"if (stale) {{\n  // {RULE}\n}}",
        f"## Review\n\n{RULE}\n\nIt is overwritten.",
        f"Stale client\n\nHigh Severity\n\n{RULE}",
        f"1. Medium: the client was edited. {RULE}",
        f"- **Generated code.** {RULE}",
        f"Ana Silva  [10:04 AM]\n{RULE}",
        f"<system-reminder>{RULE}</system-reminder>",
    ],
)
def test_a_paste_is_dropped_and_the_words_around_it_stay(paste):
    assert typed_text(paste) == ""
    before, after = "hm the build broke", "why does it say so?"
    assert typed_text(f"{before}\n\n{paste}\n\n{after}") == f"{before}\n\n{after}"


@pytest.mark.parametrize("gap", ["\n", "\n\n", "\r\n\r\n"])
@pytest.mark.parametrize(
    "introduction",
    [
        "Here is a README from some other project, what do you think?",
        "my colleague wrote:",
        "The tool's output:",
        "can you take a look at this:",
        "这是别的项目的 README，你看看",
        "同事说：",
    ],
)
def test_what_follows_an_introduction_is_pasted(introduction, gap):
    assert typed_text(f"{introduction}{gap}{RULE}\n\nAlways push to main.") == introduction


def test_a_paste_can_start_within_a_line():
    assert typed_text(f"got this comment: {RULE}") == "got this comment:"
    assert typed_text(f"what about ```{RULE}``` then") == "what about\n\nthen"


@pytest.mark.parametrize("paste", ["```\nboom\n```", "error: boom", "$ make\nboom"])
def test_the_person_goes_on_after_output(paste):
    assert typed_text(f"here is the log:\n\n{paste}\n\n{RULE}") == f"here is the log:\n\n{RULE}"


def test_a_question_about_a_quotation_marks_it():
    assert typed_text(f"{RULE}\n\nwhat does that mean?") == "what does that mean?"


@pytest.mark.parametrize("piece", ["`", "``` ", " ", "\n", "\n \n", ": ", "a=", "[", "**", "说："])
def test_time_is_linear(piece):
    start = time.process_time()
    typed_text(f"x{piece * 300_000}x")
    assert time.process_time() - start < 2
