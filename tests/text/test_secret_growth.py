"""Scanning eight times the text takes about eight times as long, whatever the text.

Only ratios of CPU time are judged, so a slow or busy machine passes too.
"""

import os
import re
import time

import pytest

from afterword.text import secrets
from afterword.text.secrets.context_words import name_cues
from afterword.text.secrets.rules import by_cue

STRESS = os.environ.get("STRESS") == "1"
SMALL = 8000 if STRESS else 2000
GROWTH = 8
# Linear time gives 8, and quadratic time 64.
MOST = 24
# All names are read by the same patterns.
NAMES = name_cues() if STRESS else ["password", "secret", "key", "login", "密码", "пароль"]
CUES = sorted({*by_cue(), *NAMES})
# The long stretches that a pattern could read again from each cue, or within one value.
FILLERS = ["", "a", "A1-", " ", "=", ":", '="', " is ", "\\", ".a", "/", "\n"]
OPENINGS = [*CUES, "PASSWORD=", "api_key: ", "https://", "Cookie: sid=", "ENV A_KEY ", "card 4"]
OPENINGS += [
    "user,password\n",
    "kind: Secret\ndata:\n  a: ",
    "admin / ",
    "Ab1!",
    "aB3d",
    " x -u a ",
]
OPENINGS += ["eyJ", "AKIA", "AIza", "Bearer ", "SECRET=", "-----BEGIN PRIVATE" + " KEY-----\n"]


def seconds(scan, text):
    started = time.thread_time()
    scan(text)
    return time.thread_time() - started


def is_linear(scan, make):
    """Noise only adds time, so one fair ratio settles it."""
    small, large = make(SMALL), make(SMALL * GROWTH)
    scan(small)
    return any(seconds(scan, large) <= MOST * seconds(scan, small) for _ in range(5))


def repeated(unit, opening=""):
    return lambda size: opening + unit * (size // len(unit))


@pytest.mark.skipif(os.name == "nt", reason="Windows counts CPU time in steps of 16 ms")
@pytest.mark.parametrize("filler", FILLERS if STRESS else FILLERS[:3], ids=repr)
@pytest.mark.no_cover
def test_time_grows_with_the_length(filler):
    texts = {f"{x}{filler} again and again": repeated(x + filler) for x in OPENINGS}
    if filler:
        texts |= {f"{x} and then only {filler}": repeated(filler, x) for x in OPENINGS}
    assert [name for name, make in texts.items() if not is_linear(secrets.redact, make)] == []


@pytest.mark.skipif(os.name == "nt", reason="Windows counts CPU time in steps of 16 ms")
def test_a_quadratic_rule_would_be_noticed():
    assert not is_linear(re.compile("password[a-z]*=").search, repeated("password"))
