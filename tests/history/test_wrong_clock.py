"""Capture, purge and pruning lose nothing when the system clock is briefly wrong."""

import os
from contextlib import contextmanager
from datetime import datetime, timedelta

import pytest
from support.history import ago, harvest, history
from support.library import configure
from support.logs import Transcript


@pytest.fixture
def clock(monkeypatch):
    @contextmanager
    def shifted(**span):
        class Shifted(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.now(tz) + timedelta(**span)

        with monkeypatch.context() as patch:
            patch.setattr("afterword.records.datetime", Shifted)
            yield

    return shifted


def said(past, text, **span):
    log = Transcript(past.project, text, ago(**span))
    log.user(text)
    return log


@pytest.mark.parametrize("hours", [8, -8])
def test_a_purge_blocks_what_came_before_it_and_no_more(past, library, clock, hours):
    past.read(said(past, "read", hours=2))
    said(past, "unread", hours=1).write(past.home)
    with clock(hours=hours):
        library.history.purge(None)
    past.read(said(past, "later", hours=0))
    assert history(library) == ["later"]


def test_a_purge_is_dated_anew_once_its_reading_has_passed(past, library, clock, monkeypatch):
    past.read(said(past, "read", hours=2))
    monkeypatch.setattr("afterword.store.clock._uptime", lambda: 1000.0)
    with clock(hours=8):
        library.history.purge(None)
    monkeypatch.setattr("afterword.store.clock._uptime", lambda: 1000.0 + 9 * 3600)
    with clock(hours=9):
        past.read(said(past, "before", hours=1), said(past, "after", hours=-1))
    assert history(library) == ["after"]


def test_a_clock_that_is_ahead_prunes_nothing_and_skips_no_log(past, library, clock):
    configure(library, history_days=90)
    past.read(said(past, "stored", days=5))
    said(past, "unread", days=4).write(past.home)
    for days in (400, 0, 402, 0):
        with clock(days=days):
            harvest(library)
        assert history(library) == ["stored", "unread"]


def test_a_first_harvest_with_the_clock_ahead_is_made_up_for(past, library, clock):
    configure(library, history_days=90)
    with clock(days=400):
        past.read(said(past, "unread", days=4))
    harvest(library)
    assert history(library) == ["unread"]


def test_time_that_has_really_passed_prunes_a_day_later(past, library, clock):
    configure(library, history_days=90)
    past.read(said(past, "stored", days=5))
    for days in (100, 101.1):
        with clock(days=days):
            harvest(library)
    assert history(library) == []


@pytest.mark.parametrize(
    ("at_off", "talking", "at_on"), [(0, 8, 0), (0, 0, -8), (0, 0, 8), (8, 0, 0)]
)
def test_capture_off_blocks_its_own_turns_and_no_more(
    past, library, clock, monkeypatch, at_off, talking, at_on
):
    def after(minutes, *, wrong_by=0):
        monkeypatch.setattr("afterword.store.clock._uptime", lambda: 1000.0 + 60 * minutes)
        return clock(hours=wrong_by, minutes=minutes)

    library.remember("The library exists")
    with after(0, wrong_by=at_off):
        configure(library, for_project=True, capture="off")
    log = said(past, "while off", hours=-talking, minutes=-10).write(past.home)
    os.utime(log, (ago(hours=-talking, minutes=-10).timestamp(),) * 2)
    with after(20, wrong_by=at_on):
        configure(library, for_project=True, capture="work")
    with after(40):
        past.read(said(past, "later", minutes=-30))
        harvest(library)
    assert history(library) == ["later"]
