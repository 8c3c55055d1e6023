"""The made-up secrets, and how they and the alarms are counted."""

from dataclasses import replace
from pathlib import Path

from afterword.text.secrets import find_secrets
from benchmarks import report, secrets, secrets_made_up
from benchmarks.secrets_made_up import made_up


def test_there_are_a_hundred_and_their_file_contains_none():
    assert len({secret.text for secret in made_up()}) == 100
    assert made_up(1) == made_up(1) != made_up(2)
    assert find_secrets(Path(secrets_made_up.__file__).read_text(encoding="utf-8")) == []


def test_a_secret_that_is_found_in_part_is_missed():
    token = made_up()[0]
    assert secrets.is_found(token)
    assert not secrets.is_found(replace(token, value=f"{token.value} and"))


def test_the_published_recall_holds_and_reaches_the_table():
    alarms = secrets.alarms([("clean", "Use port 80. " * 9999), ("leak", f"\n{made_up()[0].text}")])
    figures = {"recall": secrets.recall(), "alarms": {"notes": alarms | {"seconds": 1}}}
    assert sum(group["found"] for group in figures["recall"].values()) >= 98
    assert alarms["flagged"] == {"leak": [2]}
    assert "| notes | 2 | 0.1 | 1 |" in report.secrets(figures)
