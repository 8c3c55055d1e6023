"""Fuzz target: a date raises InvalidInput, or can be stored, displayed and parsed again."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.text.date_formats import parse_time
from afterword.text.date_ranges import find_date_ranges, parse_date_range
from fuzz import seeding

# The ends of a leap month and of a year are where arithmetic on days goes wrong.
TODAYS = (datetime(2028, 2, 29, 12, tzinfo=UTC), datetime(2026, 12, 31, 12, tzinfo=UTC))
FAR_ZONES = (timezone(timedelta(hours=14)), timezone(timedelta(hours=-12)))


def seeds() -> list[bytes]:
    return seeding.lines("dates")


def check(data: bytes, folder: Path) -> None:
    text = data.decode(errors="surrogateescape")
    for end_of_day in (False, True):
        try:
            moment = parse_time(text, "it", end_of_day=end_of_day)
        except InvalidInput:
            continue
        assert moment.utcoffset() == timedelta(0)
        # What an export writes, an import must read.
        assert parse_time(moment.isoformat(), "it") == moment
        assert all(moment.astimezone(zone) == moment for zone in FAR_ZONES)
    for today in TODAYS:
        ranges = find_date_ranges(text, today)
        with suppress(InvalidInput):
            ranges.append(parse_date_range(text, today))
        for date_range in ranges:
            assert date_range.start.timestamp() < date_range.end.timestamp()
