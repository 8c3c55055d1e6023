"""Parses the dates and times that people and other programs write."""

import re
from datetime import UTC, datetime, timedelta

from afterword.errors import InvalidInput

_YEAR_FIRST = r"\A(\d{4})[-/.年](\d{1,2})[-/.月](\d{1,2})日?"
_YEAR_LAST = r"\A(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})(?!\d)"
MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_WEEKDAY = r"(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]{0,6}\.?,? )?"
_DAY, _MONTH = r"(?P<day>\d{1,2})(?:ST|ND|RD|TH)?", r"(?P<month>[A-Z]{3,9})\.?"
_NAMED_MONTHS = (
    rf"{_WEEKDAY}{_DAY}\.?[ -]{_MONTH},?[ -](?P<year>\d{{4}})",
    rf"{_WEEKDAY}{_MONTH} {_DAY},? (?P<year>\d{{4}})",
)
_CLOCK = r"(?:,? (?:AT )?|T)(\d{1,2})((?::\d\d){1,2}(?:[.,]\d+)?)(?: ?([AP])\.?M\.?)? ?(.*)"
_RFC_3339 = r"(?a)\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)"
_MAX_LENGTH = 100
# As seconds this is the year 5138; as milliseconds, 1973.
_MILLISECONDS_FROM = 1e11
# The first and last years are placeholders, and overflow when they are shown in another zone.
_YEARS = range(2, 9999)


def parse_time(value: object, name: str, *, end_of_day: bool = False) -> datetime:
    """Parse an unambiguous date or time, or Unix seconds or milliseconds, into UTC.

    No zone means local. With `end_of_day`, a bare date means the end of that day. Raises
    InvalidInput, whose message calls the value `name`.
    """
    try:
        moment = value if isinstance(value, datetime) else _parse(str(value).strip(), end_of_day)
        if moment.year not in _YEARS:
            raise ValueError(moment.year)
        return moment.astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        raise InvalidInput(
            f"{name} is {str(value)[:40]!r}, which is not a clear date. "
            "Write it year first, as 2026-03-05 or 2026-03-05T14:30:00Z."
        ) from None


def _parse(text: str, end_of_day: bool) -> datetime:
    # Fast path: a harvest parses one for each message, and those need no rewriting.
    if re.fullmatch(_RFC_3339, text):
        return datetime.fromisoformat(text)
    if re.fullmatch(r"\d{9,}(\.\d+)?", text):
        number = float(text)
        seconds = number / 1000 if number >= _MILLISECONDS_FROM else number
        return datetime.fromtimestamp(seconds, UTC)
    if len(text) > _MAX_LENGTH:
        raise ValueError(text)
    iso = _to_iso_date(" ".join(text.upper().split()))
    if clock := re.fullmatch(_CLOCK, iso[len("YYYY-MM-DD") :]):
        hour, rest, half, zone = int(clock[1]), *clock.groups()[1:]
        if half and hour > 12:
            raise ValueError(text)
        if half:
            hour = hour % 12 + (12 if half == "P" else 0)
        iso = f"{iso[:10]}T{hour:02}{rest}{zone}"
    moment = datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$", "Z", iso))
    return moment + timedelta(days=end_of_day and len(iso) <= len("YYYY-MM-DD"))


def _to_iso_date(text: str) -> str:
    """Rewrite a leading date as YYYY-MM-DD."""
    if found := re.match(_YEAR_FIRST, text):
        year, month, day = map(int, found.groups())
    elif found := re.match(_YEAR_LAST, text):
        month, day = sorted(map(int, found.groups()[:2]))
        year = int(found[3])
        if month != day <= len(MONTHS):
            raise ValueError("either number could be the month")
    elif found := next(filter(None, (re.match(each, text) for each in _NAMED_MONTHS)), None):
        name = found["month"].lower()
        month = next((n for n, each in enumerate(MONTHS, 1) if each.startswith(name)), 0)
        year, day = int(found["year"]), int(found["day"])
    else:
        return text
    return f"{year:04}-{month:02}-{day:02}{text[found.end() :]}"
