"""Secrets are found exactly, talk about them is left alone, and no input is slow."""

import random
import re
import string
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from afterword.text.secrets import Secret, find_secrets, redact, rules
from afterword.text.secrets.data import compiled, table
from afterword.text.secrets.prefilter import lower_case

ALNUM = string.ascii_letters + string.digits
ALPHABETS = {
    "a": ALNUM,
    "b": ALNUM + "+/",
    "w": ALNUM + "-_",
    "u": string.ascii_uppercase + string.digits,
    "r": string.ascii_uppercase + "234567",
    "l": string.ascii_lowercase + string.digits,
    "h": "0123456789abcdef",
    "d": string.digits,
}


def lines_of(name):
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("# ")]


EXAMPLES = lines_of("secret_examples.txt")
IN_CONTEXT = lines_of("secrets_in_context.txt")
RECOVERY_CODE = "AW1" + "-‹r4›" * 14
# Only its format gives it away, and only where no letter stands before it.
REGULAR_TOKEN = ".".join(["SG", "on" * 11, "on" * 21 + "e"])
MIB = 2**20


def fill(template, seed=0):
    """Tokens are made at run time, so that no scanner takes this repository for a leak."""
    rng = random.Random(f"{seed}{template}")
    return re.sub(
        r"‹(\w)(\d+)›",
        lambda slot: "".join(rng.choices(ALPHABETS[slot[1]], k=int(slot[2]))),
        template.replace("⏎", "\n"),
    )


def unmarked(text):
    return text.replace("«", "").replace("»", "")


def marked(text):
    for secret in reversed(find_secrets(text)):
        text = f"{text[: secret.start]}«{text[secret.start : secret.end]}»{text[secret.end :]}"
    return text


def fence(edge, label):
    return f"-----{edge} {label}-----"


def with_luhn_digit(body):
    digits = "".join(str(int(d) * (2 - i % 2)) for i, d in enumerate(reversed(body)))
    return body + str(-sum(map(int, digits)) % 10)


def with_identity_digit(body):
    weights = [7, 9, 10, 5, 8, 4, 2, 1, 6, 3, 7, 9, 10, 5, 8, 4, 2]
    return body + "10X98765432"[sum(int(d) * w for d, w in zip(body, weights, strict=True)) % 11]


def grouped(digits, separator=" "):
    return separator.join(re.findall(".{1,4}", digits))


VISA = with_luhn_digit("453918273645091")


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_exactly_the_marked_spans_are_found(example):
    text = fill(example)
    assert marked(unmarked(text)) == text
    assert redact(unmarked(text)) == re.sub("«.*?»", "[redacted]", text)


@pytest.mark.parametrize(
    ("template", "kind"),
    [
        ("GITHUB_TOKEN=ghp_‹a36›", "GitHub token"),
        ("password=‹a12›7", "password"),
        (RECOVERY_CODE, "recovery code"),
        (f"card {VISA}", "card number"),
    ],
)
def test_the_most_specific_rule_names_the_kind(template, kind):
    assert [secret.kind for secret in find_secrets(fill(template))] == [kind]


@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_recovery_code_in_any_case(case):
    assert redact(f"恢复码{case(fill(RECOVERY_CODE))}收好") == "恢复码[redacted]收好"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\\n", "\n    ", " "])
@pytest.mark.parametrize("label", ["", "RSA ", "OPENSSH ", "ENCRYPTED ", "PGP "])
@pytest.mark.parametrize("cut_off", [False, True])
def test_private_keys(newline, label, cut_off):
    label += "PRIVATE KEY BLOCK" if label == "PGP " else "PRIVATE KEY"
    lines = [fence("BEGIN", label), *fill("‹b64› ‹b64› ‹b30›==").split(), fence("END", label)]
    key = newline.join(lines[:-1] if cut_off else lines)
    assert find_secrets(f"key {key}\nUse it for deploys.") == [
        Secret("private key", 4, 4 + len(key))
    ]


def test_private_key_with_headers():
    label = "RSA PRIVATE KEY"
    body = fill("⏎Proc-Type: 4,ENCRYPTED⏎DEK-Info: AES-128-CBC,‹h32›⏎⏎‹b64›⏎‹b8›⏎")
    assert redact(fence("BEGIN", label) + body + fence("END", label)) == "[redacted]"


@pytest.mark.parametrize(
    "text",
    [
        f"use «{grouped(VISA)}» next time",
        f"«{grouped(VISA, '-')}»",
        f"«{grouped(VISA)}» 12/29 cvv 123",
        f"My credit card number is «{VISA}».",
        f'"cardNumber": "«{VISA}»"',
        f"Amex «{with_luhn_digit('37918273645091')}»",
        f"卡号«{with_luhn_digit('621700123456789012')}»是工资卡",
        f"«{grouped(with_luhn_digit('621700123456789012'))}»",
        f"card {VISA[:-1]}{(int(VISA[-1]) + 1) % 10}",
        f"card {with_luhn_digit('176719359612345')}",
        f"the job wrote row {VISA}",
        f"paid by card, order id {VISA}",
        f"card ratio 0.{VISA}",
        f"samples 1000 {grouped(VISA)} 2000",
        f"身份证号«{with_identity_digit('44030519910412337')}»已登记",
        f"身份证号{with_identity_digit('44030519910231337')}",
        f"身份证号{with_identity_digit('99030519910412337')}",
        f"订单号{with_identity_digit('44030519910412337')}",
    ],
)
def test_numbers(text):
    assert marked(unmarked(text)) == text


def test_ordinary_long_numbers_that_pass_luhn():
    rng = random.Random(1)
    numbers = [with_luhn_digit(str(rng.randrange(10**11, 10**n))) for n in [12, 15, 17, 18] * 200]
    assert [number for number in numbers if find_secrets(f"event {number} was late")] == []


def test_offsets_survive_letters_whose_lower_case_is_longer():
    assert redact("İİİ password=hunter2!x ok") == "İİİ password=[redacted] ok"


def test_a_secret_uncovered_by_redaction_is_found_too():
    text = fill(f"{RECOVERY_CODE}ghp_‹a36› and password=hunter2!x")
    assert redact(text) == "[redacted] and password=[redacted]"
    assert redact(fill(RECOVERY_CODE) + REGULAR_TOKEN + " end") == "[redacted][redacted] end"


def test_a_secret_beside_a_placeholder_is_still_found():
    assert redact("password=[redacted] pwd=hunter2!x") == "password=[redacted] pwd=[redacted]"


def test_a_long_value_is_redacted_whole():
    assert redact(fill("API_TOKEN=‹a9000› next")) == "API_TOKEN=[redacted] next"


def test_text_that_keeps_uncovering_secrets_is_redacted_whole():
    assert redact(fill(RECOVERY_CODE + "SG.‹a22›.‹a43›" * 20) + " end") == "[redacted] end"
    assert redact(fill(RECOVERY_CODE) + REGULAR_TOKEN * 20 + " end") == "[redacted]"


def test_most_secrets_in_context_do_not_survive():
    texts = [fill(line) for line in IN_CONTEXT if "«" in line]
    left = [x for x in texts if re.search("(?s)«(.*?)»", x)[1] in redact(unmarked(x))]
    assert len(texts) > 900
    assert len(left) <= 0.04 * len(texts), left


def test_ordinary_notes_and_commands_are_left_alone():
    texts = [fill(line) for line in IN_CONTEXT if "«" not in line]
    assert len(texts) > 800
    assert [text for text in texts if find_secrets(text)] == []


@pytest.mark.parametrize("alphabet", "abw")
@pytest.mark.parametrize("size", [24, 32, 44])
def test_random_strings_need_no_name(alphabet, size):
    texts = [fill(f"so ‹{alphabet}{size}› works", seed) for seed in range(100)]
    assert sum(redact(text) == "so [redacted] works" for text in texts) >= 95


def test_an_id_is_not_judged_by_its_shape_alone():
    random_id = fill("‹a21›")
    assert redact(random_id) == "[redacted]"
    assert redact(random_id, is_id=True) == random_id
    assert redact(fill("ghp_‹a36›"), is_id=True) == "[redacted]"


def test_the_result_does_not_depend_on_what_was_scanned_before():
    text = "the key: " + fill("‹h32›")
    first = redact(text)
    redact(" ".join(f"word{number}x" for number in range(40_000)))
    assert first == redact(text) == redact(text) == "the key: [redacted]"


def test_every_rule_has_an_example():
    texts = [unmarked(fill(example)) for example in [*EXAMPLES, RECOVERY_CODE]]
    texts.append(fence("BEGIN", "PRIVATE KEY") + fill("⏎‹b64›"))

    def has_example(rule):
        tries = ((text, lower_case(text), cue) for text in texts for cue in rule["cues"])
        return any(secret for each in tries for secret in rules._apply(rule, *each))

    assert [rule["cues"] for rule in table("rules")["rule"] if not has_example(rule)] == []


def test_every_rule_is_well_formed():
    for rule in table("rules")["rule"] + table("rules")["number"]:
        assert set(rule) <= {
            "kind",
            "cues",
            "pattern",
            "check",
            "before",
            "after",
            "not_after",
        }
        assert all(cue == cue.lower() and " " not in cue.strip() for cue in rule.get("cues", []))
        assert rule.get("check", "none") in rules.CHECKS
        for field in {"pattern", "before", "after", "not_after"} & set(rule):
            assert "<<" not in compiled(rule[field]).pattern


@pytest.mark.timeout(120)
@pytest.mark.parametrize(
    "unit",
    [
        *[
            "a",
            " ",
            "4",
            "4539 ",
            "sk-",
            "eyJ",
            "eyJaaaaaaaaa.",
            "://a:",
            "AW1-",
            "密码是",
            "token",
        ],
        *["password=", 'password="', "password for a ", "api_key:", "curl ", "mysql -", "Bearer "],
        *["hf_", "PASSWORD=a1b2c3 ", fence("BEGIN", "PRIVATE KEY") + "\nAAAAAAAAA\n"],
    ],
)
@pytest.mark.no_cover
def test_repeats_take_linear_time(unit):
    text = unit * (MIB // len(unit.encode()))
    assert redact(text + "\n\npassword: hunter2!x").endswith("password: [redacted]")


FRAGMENTS = [
    *["password", "PASSWORD=", "token", "api_key", " is ", "密码", "://u:", "@h", "[redacted]"],
    *["hunter2!x", "Bearer ", "card ", VISA, grouped(VISA), "İ", "\\n", *"=: \n\"'-_;&是"],
    *map(fill, ["ghp_‹a36›", "AKIA‹u16›", "‹a24›", RECOVERY_CODE, fence("BEGIN", "PRIVATE KEY")]),
]
PIECES = st.one_of(
    st.sampled_from(FRAGMENTS),
    st.sampled_from([unmarked(fill(example)) for example in EXAMPLES]),
    st.text(max_size=3),
)


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=400,
    suppress_health_check=[HealthCheck.too_slow],
)
@given(st.lists(PIECES, max_size=12).map("".join))
def test_spans_are_ordered_and_redaction_is_final(text):
    found = find_secrets(text)
    assert all(0 <= secret.start < secret.end <= len(text) for secret in found)
    assert all(first.end <= second.start for first, second in pairwise(found))
    redacted = redact(text)
    assert len(redacted) == len(text) + sum(10 - (secret.end - secret.start) for secret in found)
    assert find_secrets(redacted) == []
    assert redact(redacted) == redacted
