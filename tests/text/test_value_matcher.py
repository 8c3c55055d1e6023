"""Finding a given value, from itself or from its fingerprint, however it is encoded."""

import base64
import html
import json
import random
import shlex
from urllib.parse import quote, quote_plus

import pytest

from afterword.text.value_matcher import Fingerprint, ValueMatcher

VALUES = ["plain6", 'p@ss/w "rd\\%41&+', "口令是春眠不觉晓😀", "it's\na key"]


def b64(text):
    return base64.b64encode(text.encode()).decode()


def in_json(text, **options):
    return json.dumps(text, **options)[1:-1]


ENCODINGS = {
    "as it is": str,
    "url": quote,
    "url, all escaped": lambda x: "".join(f"%{byte:02x}" for byte in x.encode()),
    "url twice": lambda x: quote(quote(x)),
    "form": quote_plus,
    "json": in_json,
    "json with escaped slashes": lambda x: in_json(x, ensure_ascii=False).replace("/", "\\/"),
    "json in json": lambda x: in_json(in_json(x)),
    "xml": html.escape,
    "base64": b64,
    "base64 after one byte": lambda x: b64(f":{x}\n"),
    "base64 after two bytes": lambda x: b64(f"a:{x}"),
    "base64 for urls": lambda x: base64.urlsafe_b64encode(x.encode()).decode().rstrip("="),
    "base64 in a url": lambda x: quote(b64(x), safe=""),
    "base64 over two lines": lambda x: base64.encodebytes(b"x" * 54 + x.encode()).decode().strip(),
}


def screens(value):
    return ValueMatcher([value]), ValueMatcher(fingerprints=[Fingerprint.of(value)])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_only_the_value_is_replaced(encoding):
    for value in VALUES:
        text = f"Set 100%25 of é\\n to: {ENCODINGS[encoding](value)} and go on."
        for screen in screens(value):
            assert screen.redact(text) == "Set 100%25 of é\\n to: [redacted] and go on."


def test_a_value_that_a_shell_has_quoted_is_found():
    text = "echo 'it'\\''s a key' " + shlex.quote("other")
    for screen in screens("it's a key"):
        assert screen.redact(text) == "echo '[redacted]' other"


def test_other_text_stays_as_it_is():
    dice = random.Random(1)
    pieces = [
        "plain",
        "lain6",
        "%",
        "%4",
        "\\",
        "\\u12",
        "\\ud83d",
        "&amp",
        "&#x0;",
        "QUJD",
        "é",
        " ",
    ]
    for _ in range(300):
        text = "".join(dice.choices(pieces, k=30))
        for screen in screens("plain7"):
            assert screen.redact(text) == text
            assert "plain7" not in screen.redact(text[:40] + "plain7" + text[40:])


def test_the_start_of_a_value_is_found_where_a_text_was_cut():
    text = "curl -u marmot-lantern-… and marmot-lantern-other…"
    screen = ValueMatcher(["marmot-lantern-quartz"], cut=True)
    assert screen.redact(text) == "curl -u [redacted]… and marmot-lantern-other…"


def test_a_stored_fingerprint_goes_on_matching():
    digest = "55ccf666e10d35503dc8b672cd6756c92390b0755ac4370dc3411595a799cd57"
    assert ValueMatcher(fingerprints=[Fingerprint(6, "c793", "00", digest)]).matches("a plain6 b")
