"""Reads the dates and times that people and other programs write."""

import re
from datetime import UTC, datetime, timedelta

from afterword.errors import InvalidInput

_YEAR_FIRST = r"\A(\d{4})[-/.年](\d{1,2})[-/.月](\d{1,2})日?"
# As seconds this is the year 5138; as milliseconds, 1973.
_MILLISECONDS_FROM = 1e11
# The first and last years are placeholders, and overflow when they are shown in another zone.
_YEARS = range(2, 9999)


def parse_time(given: object, name: str, *, end_of_day: bool = False) -> datetime:
    """A year-first date or time, or seconds or milliseconds since 1970. No zone means local.

    With `end_of_day`, a bare date stands for the moment at which that day is over.
    """
    try:
        moment = given if isinstance(given, datetime) else _read(str(given).strip(), end_of_day)
        if moment.year not in _YEARS:
            raise ValueError(moment.year)
        return moment.astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        raise InvalidInput(
            f"{name} is {str(given)[:40]!r}, which is not a clear date. "
            "Write it year first, as 2026-03-05 or 2026-03-05T14:30:00Z."
        ) from None


def _read(spelling: str, end_of_day: bool) -> datetime:
    if re.fullmatch(r"\d{9,}(\.\d+)?", spelling):
        number = float(spelling)
        seconds = number / 1000 if number >= _MILLISECONDS_FROM else number
        return datetime.fromtimestamp(seconds, UTC)
    iso = re.sub(_YEAR_FIRST, lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}", spelling)
    moment = datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$", "Z", iso.upper()))
    return moment + timedelta(days=end_of_day and len(iso) <= len("YYYY-MM-DD"))
