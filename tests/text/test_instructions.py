import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterword.settings import DEFAULT_MODEL
from afterword.text.instructions import WEIGHTS, find_instructions, instruction_logit
from afterword.text.spans import MAX_CHARACTERS, typed_spans

RULE = "Never edit the generated client by hand."
LASTING = [
    "stdout is results only, anything else stderr",
    "give it to me without artificial line breaks",
    "customers still run Safari 15 so it has to work there",
    "raise msrv to 1.80",
    "金额一律用分存",
]
PASSING = [
    "we need to fix some merge conflicts",
    "should we always use transactions in the worker",
    "the export button never finishes loading",
    "whoa not POST",
    "never do that again",
    "ok, commit and push",
    "以后接口都要加鉴权吗",
]


def standing(message):
    return [span for span in find_instructions(message) if instruction_logit(span, None) > 0]


@pytest.mark.parametrize("text", LASTING)
def test_the_first_stage_keeps_lasting_words(text):
    assert find_instructions(text) == [text]


@pytest.mark.parametrize("text", [RULE, "金额一律用分存", "from now on, no emojis in commits"])
def test_lexical_features_alone_find_a_plain_instruction(text):
    assert standing(text) == [text]


@pytest.mark.parametrize("text", [*PASSING, f"remember: {RULE}", f"the wiki says:\n\n{RULE}"])
def test_other_words_are_no_instruction(text):
    assert standing(text) == []


def test_a_span_keeps_its_subject_and_reason():
    said = "bump the rest. not the pdf library, we can never upgrade it. v3 breaks the tax forms."
    assert find_instructions(f"Thanks! {said} Can you push afterwards?") == [said]


def test_a_polite_request_can_be_the_instruction():
    request = "Could you always show me the diff first?"
    assert find_instructions(f"Thanks! {request}") == [request]
    assert find_instructions(f"The diff is huge. {request}") == [f"The diff is huge. {request}"]


def test_a_short_list_stays_with_its_introduction():
    said = "Rules for this repo: \n\n- no new dependencies\n- never skip a test"
    assert find_instructions(said) == [said]


def test_a_plain_rule_is_found_in_a_long_message():
    filler = "The page should list the orders, and each row should open a panel. " * 9
    assert find_instructions(f"{filler}\n\n{RULE}") == [RULE]


@given(
    st.lists(
        st.text(max_size=8)
        | st.sampled_from([f"{RULE} ", "So it stays. " * 12, "\n", "\r\n", "```", "- ", ":\n"])
    )
)
def test_spans_are_verbatim_short_and_apart(pieces):
    rest = message = "".join(pieces)
    for span in typed_spans(message):
        assert len(span) <= MAX_CHARACTERS
        assert span in rest
        rest = rest.partition(span)[2]


def test_a_vector_of_the_default_model_counts_and_another_does_not():
    weights = json.loads(WEIGHTS.read_bytes())
    assert weights["model"] == DEFAULT_MODEL
    towards = weights["meaning"]["dimensions"]
    length = sum(x * x for x in towards) ** 0.5
    scores = [instruction_logit(RULE, [sign * x / length for x in towards]) for sign in (-1, 1)]
    assert scores[0] < 0 < scores[1]
    assert instruction_logit(RULE, [1.0, 0.0]) == instruction_logit(RULE, None)
