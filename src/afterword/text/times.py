"""Reads the dates and times that people and other programs write."""

import re
from datetime import UTC, datetime, timedelta

from afterword.errors import InvalidInput

_YEAR_FIRST = r"\A(\d{4})[-/.年](\d{1,2})[-/.月](\d{1,2})日?"
# As seconds this is the year 5138; as milliseconds, 1973.
_MILLISECONDS_FROM = 1e11


def parse_time(given: object, name: str, *, end_of_day: bool = False) -> datetime:
    """A year-first date or time, or seconds or milliseconds since 1970. No zone means local.

    With `end_of_day`, a bare date stands for the moment at which that day is over.
    """
    try:
        if isinstance(given, datetime):
            return given.astimezone(UTC)
        spelling = str(given).strip()
        if re.fullmatch(r"\d{9,}(\.\d+)?", spelling):
            number = float(spelling)
            seconds = number / 1000 if number >= _MILLISECONDS_FROM else number
            return datetime.fromtimestamp(seconds, UTC)
        iso = re.sub(_YEAR_FIRST, lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}", spelling)
        moment = datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$", "Z", iso.upper()))
        if end_of_day and len(iso) <= len("YYYY-MM-DD"):
            moment += timedelta(days=1)
        return moment.astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        raise InvalidInput(
            f"{name} is {str(given)[:40]!r}, which is not a clear date. "
            "Write it year first, as 2026-03-05 or 2026-03-05T14:30:00Z."
        ) from None
