"""Dates as a filter, and inside a query."""

import time
from datetime import UTC, datetime

import pytest
from support.library import message, texts

from afterword.errors import InvalidInput


@pytest.fixture
def zone():
    with pytest.MonkeyPatch.context() as patch:

        def set_zone(name):
            if not hasattr(time, "tzset"):
                pytest.skip("The zone of a running process cannot be changed here.")
            patch.setenv("TZ", name)
            time.tzset()

        yield set_zone
    getattr(time, "tzset", list)()


@pytest.mark.parametrize(("name", "day", "other"), [("CST-8", "06", "05"), ("PST8", "05", "06")])
def test_a_day_is_the_persons_own(library, load, zone, name, day, other):
    zone(name)
    moment = "2026-03-05T20:00:00Z"
    load({"text": "Deploys froze", "created": moment}, message("deploys thaw soon", time=moment))
    for query in ("", "deploys"):
        hits = library.recall(query, date=f"2026-03-{day}")
        assert [hit.date for hit in hits] == [f"2026-03-{day}"] * 2
        assert library.recall(query, date=f"2026-03-{other}") == []


def test_a_range_needs_no_query_and_forgotten_rows_take_no_slot(library, load):
    load(*(message(f"note {n}", time=f"2026-03-{n}T12:00:00") for n in range(10, 20)))
    for hit in library.recall(date="2026-03-11..2026-03-17", limit=3):
        library.forget(hit.id)
    assert texts(library.recall(date="2026-03-11..2026-03-17", limit=2)) == ["note 14", "note 13"]
    with pytest.raises(InvalidInput, match="not a clear date"):
        library.recall(date="soonish")


@pytest.mark.parametrize("kind", ["memory", "message"])
@pytest.mark.parametrize("when", ["last Tuesday", "in March", "上周", "3月5日", "2024-03-05"])
def test_a_date_in_the_query_raises_that_time(library, load, monkeypatch, kind, when):
    monkeypatch.setattr("afterword.recall.query.now", lambda: datetime(2024, 3, 11, 12, tzinfo=UTC))
    days = {"disk": "2024-01-10", "certificate": "2024-03-05", "quota": "2024-06-20"}
    for cause, day in days.items():
        text, moment = f"The outage came from the {cause}", f"{day}T12:00:00"
        is_memory = kind == "memory"
        load(
            {"text": text, "created": moment}
            if is_memory
            else message(text, time=moment, session=day)
        )
    hits = library.recall(f"outage {when}")
    assert (len(hits), hits[0].date) == (3, "2024-03-05")
    assert hits[0].why["time"] > 0
