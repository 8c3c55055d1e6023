"""Parses the dates and date ranges that a query mentions, in English or in Chinese."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import NamedTuple

from afterword.errors import InvalidInput
from afterword.text.date_formats import MONTHS

YEARS_BACK = 5
# The open ends of a range. Windows cannot put an earlier time in a local zone.
BEGINNING = datetime(1970, 1, 2, tzinfo=UTC)
FOREVER = datetime(3000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class DateRange:
    """A date range: from `start` up to but not including `end`, in this machine's time zone."""

    start: datetime
    end: datetime


def find_date_ranges(text: str, today: datetime) -> list[DateRange]:
    """Return the date ranges that `text` mentions, in order.

    A date without a year gives a range for each recent year. Weeks begin on Monday. `today` is any
    moment of the present day, in any zone.
    """
    found = _find_expressions(text, today.astimezone().date())
    return [
        _to_date_range(days)
        for days in dict.fromkeys(days for *_, ranges in found for days in ranges)
    ]


def parse_date_range(expression: str, today: datetime) -> DateRange:
    """Parse one date expression, or a range of two with either left out. Raises InvalidInput."""
    day = today.astimezone().date()
    ends = re.split(
        r" ?(?:\.{2,3}|[~〜至到–—]) ?| to | - ", _normalize(" ".join(expression.split()))
    )
    readings = [_parse_standalone(end, day) for end in ends[:3]]
    shown = repr(expression[:60])
    is_valid = all(ranges or not end for end, ranges in zip(ends, readings, strict=False))
    if len(ends) > 2 or not any(ends) or not is_valid:
        raise InvalidInput(
            f"{shown} is not a clear date. Write it year first, as 2026-03-05, 2026-03 or 2026, "
            'in words, as "last week", or as a range, as 2026-03-01..2026-03-15.'
        )
    if len(ends) == 1:
        return _to_date_range(readings[0][0])
    firsts, lasts = readings
    if not firsts:
        return DateRange(BEGINNING, _to_date_range(lasts[0]).end)
    if not lasts:
        return DateRange(_to_date_range(firsts[0]).start, FOREVER)
    for start, _ in firsts:
        if later := [end for _, end in lasts if end > start]:
            return _to_date_range((start, min(later)))
    raise InvalidInput(f"The range {shown} ends before it begins. Put the earlier date first.")


_Days = tuple[date, date]
_Match = re.Match[str]

_MONTHS = {
    expression: number for number, name in enumerate(MONTHS, 1) for expression in (name, name[:3])
} | {"sept": 9}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_COUNTS = "one two three four five six seven eight nine ten eleven twelve"
_DIGITS = "零一二三四五六七八九"
_UNITS = {"天": "day", "日": "day", "周": "week", "星期": "week", "礼拜": "week"}
_UNITS |= {"月": "month", "年": "year", "季度": "quarter"}
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_STEPS_BACK = {"this": 0, "last": 1, "previous": 1, "今": 0, "本": 0, "这": 0}
_STEPS_BACK |= {"昨": 1, "去": 1, "上": 1, "前": 2, "上上": 2, "大前": 3}

# A date inside a name, a path, a version or a setting is not one that the person is asking about.
_BEFORE = r"(?<![\w./\\=@#$-])"
_AFTER = r"(?!\w|[-./:]\w|[%(=])"
_ON = r"(?:(?:on|in|during) )?"
_MONTH = f"(?P<month>{'|'.join(sorted(_MONTHS, reverse=True))})"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_OF_YEAR = rf"(?:(?:, ?| of |[ -])(?:{_YEAR}|(?P<which>last|this) year))"
_NO_UNIT = (
    r"(?! ?(?:ms|[kmg]i?b|px|(?:second|minute|hour|day|byte|line|row|file|time|item|record|token"
    r"|request|test|character|user|step|iteration|case|word|millisecond)s)\b)"
)
_COUNT = rf"(?P<count>\d{{1,3}}|an?|{_COUNTS.replace(' ', '|')}|(?:a )?(?:few|couple(?: of)?))"
_UNIT = "(?P<unit>day|week|month|quarter|year)"
_ZH_NUMBER = r"(?:\d{1,3}|[一二两三四五六七八九十]{1,3})"
_ZH_START = r"(?<![\d.第每一二两三四五六七八九十百])"
_ZH_COUNT = rf"(?P<count>{_ZH_NUMBER}|几|半) ?个?(?P<unit>天|日|周|星期|礼拜|月|年)"
_ZH_YEAR = r"(?:(?P<year>(?:19|20)?\d\d|[〇零一二三四五六七八九]{4}) ?|(?P<which>今|去|前))年"
_ZH_DAY = rf"(?: ?(?P<day>{_ZH_NUMBER}) ?[日号])"
# In 上周一直 and 上周日志 the last word is not a weekday.
_ZH_WEEKDAY = (
    "(?P<weekday>[一二三四五六1-7末](?![直起共些样个次般定天])|日(?![志期报常])|天(?![天气]))"
)
# 线上 and 马上 end with 上, but do not mean "last".
_ZH_WHICH = "(?<![线马加以晚早网版脚成基文])(?P<which>上上|上|本|这)个?"


def _parse_calendar_date(match: _Match, today: date) -> list[_Days]:
    """Parse any of a year, a month and a day. Without a year, return the recent occurrences."""
    parts = match.groupdict()
    month = _parse_number(parts["month"]) if parts.get("month") else None
    day = _parse_number(parts["day"]) if parts.get("day") else None

    def within(year: int) -> _Days:
        start = date(year, 1 if month is None else month, 1 if day is None else day)
        return _unit_range("year" if month is None else "month" if day is None else "day", start)

    if parts.get("year"):
        year = _parse_number(parts["year"])
        return [within(year + 2000 if len(parts["year"]) == 2 else year)]
    if parts.get("which"):
        return [within(today.year - _STEPS_BACK[parts["which"]])]
    latest = today.year - ((month or 1, day or 1) > (today.month, today.day))
    found = []
    for year in range(latest, latest - YEARS_BACK, -1):
        with suppress(ValueError):  # 29 February
            found.append(within(year))
    return found


def _parse_year_last(match: _Match, today: date) -> list[_Days]:
    """Parse a numeric date that ends in its year, unless either number could be the month."""
    month, day = sorted((int(match["one"]), int(match["other"])))
    if month != day <= 12:
        return []
    return [_unit_range("day", date(int(match["year"]), month, day))]


def _parse_named_month(match: _Match, today: date) -> list[_Days]:
    found = _parse_calendar_date(match, today)
    if match["lead"] == "last":
        return [days for days in found if days[1] <= today][:1]
    return found[:1] if match["lead"] == "this" else found


def _parse_quarter(match: _Match, today: date) -> list[_Days]:
    return [_unit_range("quarter", date(int(match["year"]), int(match["quarter"]) * 3, 1))]


def _parse_named_day(match: _Match, today: date) -> list[_Days]:
    words = match[0]
    back = 2 if "before" in words else 1 if "yesterday" in words or "last" in words else 0
    return [_unit_range("day", today, back)]


def _parse_relative(match: _Match, today: date) -> list[_Days]:
    """Parse the current or an earlier calendar unit ("last week"), or one day of it."""
    parts = match.groupdict()
    unit = parts.get("unit") or "day"
    start, end = _unit_range(_UNITS.get(unit, unit), today, _STEPS_BACK[parts["which"]])
    if parts.get("day"):
        return [_unit_range("day", start.replace(day=_parse_number(parts["day"])))]
    return [_in_week(start, parts["weekday"]) if parts.get("weekday") else (start, end)]


def _parse_weekday(match: _Match, today: date) -> list[_Days]:
    """Parse a weekday as its latest occurrence, or after "last" the latest that is over."""
    start, end = _in_week(_unit_range("week", today)[0], match["weekday"])
    which = match.groupdict().get("which")
    if which != "this" and (end if which == "last" else start) > today:
        return [(start - timedelta(7), end - timedelta(7))]
    return [(start, end)]


def _parse_ago(match: _Match, today: date) -> list[_Days]:
    unit, minimum, maximum = _parse_amount(match)
    return [(_unit_range(unit, today, maximum)[0], _unit_range(unit, today, minimum)[1])]


def _parse_recent(match: _Match, today: date) -> list[_Days]:
    unit, _, maximum = _parse_amount(match)
    if unit in _MONTHS_IN:
        first, after = _unit_range("month", today, maximum * _MONTHS_IN[unit])
        start = min(first + timedelta(today.day - 1), after - timedelta(1))
    else:
        start = today - timedelta(maximum * (7 if unit == "week" else 1))
    return [(start, today + timedelta(1))]


def _parse_amount(match: _Match) -> tuple[str, int, int]:
    """Return a unit, and the minimum and maximum count that the words can mean."""
    unit, count = _UNITS.get(match["unit"], match["unit"]), match["count"] or "a"
    if count == "半":
        return {"year": ("month", 6, 6), "month": ("week", 2, 2)}.get(unit, (unit, 0, 0))
    if count == "几" or "few" in count or "couple" in count:
        return unit, 2, 3 if "couple" in count else 5
    number = 1 if count in ("a", "an") else _parse_number(count)
    return unit, number, number


class _Rule(NamedTuple):
    cues: str
    """Words or Chinese characters, one of which must occur. A prefilter, as compiling is slow."""
    pattern: str
    read: Callable[[_Match, date], list[_Days]]


_A_YEAR = "0000"
"""The cue that stands for any four digits that look like a year."""


@cache
def _rules(chinese: bool) -> list[_Rule]:
    """Return the rules in order of precedence."""
    if chinese:
        return [
            _Rule("月", f"{_ZH_WHICH}(?P<unit>月)(?![份度]){_ZH_DAY}?", _parse_relative),
            _Rule(
                "月",
                rf"(?<![\d.每过统])(?:{_ZH_YEAR}的? ?)?{_ZH_START}(?P<month>{_ZH_NUMBER}) ?月"
                rf"(?![前内])(?:{_ZH_DAY}|份)?",
                _parse_calendar_date,
            ),
            _Rule("前", rf"{_ZH_START}(?!\d{{3}} ?年){_ZH_COUNT}[以之]?前(?!端)", _parse_ago),
            _Rule("近 过", f"(?:最近|过去|(?<![将接附])近)的? ?{_ZH_COUNT}内?", _parse_recent),
            _Rule("前 这", f"(?<![提之])(?:这|前(?=[几两])){_ZH_COUNT}", _parse_recent),
            _Rule(
                "年",
                r"(?<![\d.过失之以目当提如])(?:(?P<year>(?:19|20)\d\d|[一二][〇零九]"
                r"[〇零一二三四五六七八九]{2}) ?|(?P<which>今|去|前))年",
                _parse_calendar_date,
            ),
            _Rule(
                "周 期 拜",
                f"{_ZH_WHICH}(?P<unit>周|星期|礼拜)(?!期){_ZH_WEEKDAY}?",
                _parse_relative,
            ),
            _Rule("季", f"{_ZH_WHICH}(?P<unit>季度)", _parse_relative),
            _Rule(
                "周 期 拜",
                rf"(?<![每下个\d一两三四])(?:周|星期|礼拜){_ZH_WEEKDAY}",
                _parse_weekday,
            ),
            _Rule(
                "今 昨 前",
                "(?<![之以目当提如])(?P<which>今|昨|大前|前)(?:天|(?<!前)[日晚早])",
                _parse_relative,
            ),
        ]
    months, weekdays = " ".join(_MONTHS), " ".join(_WEEKDAYS) + " weekend"
    weekday = f"(?P<weekday>{weekdays.replace(' ', '|')})"
    rules = [
        (
            _A_YEAR,
            rf"{_ON}{_YEAR}(?P<mark>[-/])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)"
            r"(?:t\d\d:[\d:.]{2,15}(?:z|[+-][\d:]{2,5})?)?",
            _parse_calendar_date,
        ),
        (_A_YEAR, rf"{_ON}(?P<one>\d\d?)[/-](?P<other>\d\d?)[/-]{_YEAR}", _parse_year_last),
        (_A_YEAR, rf"{_ON}{_YEAR}-(?P<month>\d\d)", _parse_calendar_date),
        (months, rf"{_ON}(?:the )?{_DAY}(?: of |[ -]){_MONTH}\.?{_OF_YEAR}", _parse_calendar_date),
        (months, rf"{_ON}{_MONTH}\.? (?:the )?{_DAY}{_OF_YEAR}?{_NO_UNIT}", _parse_calendar_date),
        (months, rf"{_ON}{_MONTH}\.?{_OF_YEAR}{_NO_UNIT}", _parse_calendar_date),
        (months, rf"{_ON}(?:the )?{_DAY}(?: of)? {_MONTH}", _parse_calendar_date),
        (
            months,
            r"(?:in (?=early|mid|late))?(?P<lead>in|during|since|from|of|last|this|early|mid|late)"
            f"[ -]{_MONTH}",
            _parse_named_month,
        ),
        ("q", rf"{_ON}q(?P<quarter>[1-4]) (?:of )?{_YEAR}", _parse_quarter),
        (
            _A_YEAR,
            rf"(?:in|during|since|throughout) (?P<year>199\d|20[0-3]\d){_NO_UNIT}",
            _parse_calendar_date,
        ),
        ("ago", f"{_COUNT} {_UNIT}s? ago", _parse_ago),
        ("last past", f"{_ON}(?:the )?(?:last|past) {_COUNT} {_UNIT}s?(?! of)", _parse_recent),
        (
            "last past",
            f"(?:(?:in|over) the last|(?:the )?past) (?P<count>){_UNIT}(?! of)",
            _parse_recent,
        ),
        (
            weekdays,
            f"{_ON}{weekday},? (?:of )?(?P<which>last|this) (?P<unit>week)",
            _parse_relative,
        ),
        (weekdays, f"(?P<which>last|this) (?P<unit>week),? (?:on )?{weekday}", _parse_relative),
        (
            weekdays,
            f"(?P<which>last|this|on|since|from)(?: past| the)? {weekday}(?! of)",
            _parse_weekday,
        ),
        (
            "week month quarter year",
            f"(?P<which>last|this|previous) (?!day){_UNIT}(?! of)(?:['’]s)?",
            _parse_relative,
        ),
        (
            "yesterday today tonight night morning afternoon evening",
            "(?:(?:(?:the )?day before )?yesterday|today|tonight|last night"
            "|this (?:morning|afternoon|evening))(?:['’]s)?",
            _parse_named_day,
        ),
    ]
    return [_Rule(cues, _BEFORE + pattern + _AFTER, read) for cues, pattern, read in rules]


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    # In ASCII mode a Chinese character is no letter, so a date may touch one.
    return re.compile(pattern, re.ASCII)


def _find_expressions(text: str, today: date) -> list[tuple[int, int, list[_Days]]]:
    """Return the start, end and possible date ranges of each date expression in `text`."""
    normalized = _normalize(text)
    present = set(_compiled("[a-z]+").findall(normalized))
    if _compiled(r"(?:19|20)\d\d").search(normalized):
        present.add(_A_YEAR)
    rules = _rules(False)
    if not text.isascii():
        present.update(character for character in set(normalized) if not character.isascii())
        rules = _rules(True) + rules
    consumed = bytearray(len(text))
    found = []
    for rule in rules:
        if present.isdisjoint(rule.cues.split()):
            continue
        for match in _compiled(rule.pattern).finditer(normalized):
            start, end = match.span()
            if any(consumed[start:end]) or _is_lookalike(match, text):
                continue
            # An impossible date consumes its span too, or a part of it would be parsed instead.
            consumed[start:end] = b"\1" * (end - start)
            if readings := list(_valid_ranges(rule.read, match, today)):
                found.append((start, end, readings))
    return sorted(found)


def _valid_ranges(
    read: Callable[[_Match, date], list[_Days]], match: _Match, today: date
) -> Iterator[_Days]:
    with suppress(ValueError, OverflowError):
        for start, end in read(match, today):
            if start.year > BEGINNING.year and end.year < FOREVER.year:
                yield start, end


def _is_lookalike(match: _Match, text: str) -> bool:
    """Whether the words are a version, the verb "may", a person called Jan or `sep` in code."""
    parts, normalized = match.groupdict(), match.string
    if normalized.endswith(("version ", "version: ", "port ", "版本", "版本 "), 0, match.start()):
        # A report of a day is no port.
        return match[0][0].isdigit() and not normalized.endswith("report ", 0, match.start())
    month = parts.get("month") or ""
    if month not in _MONTHS or len(month) > 3 or parts.get("year") or parts.get("which"):
        return False
    if parts.get("lead") in ("from", "of") and month == "jan":
        return True
    if text[match.start("month") : match.end("month")].istitle():
        return False
    if parts.get("day") and match.start("day") > match.start("month"):
        return month in ("dec", "oct", "sep") and match[0].startswith(month) and match[0][-1] < "a"
    if month != "may":
        return not parts.get("day") and (month in ("dec", "oct", "sep") or parts["lead"] != "in")
    verb_follows = _compiled(r"\s{1,9}(?!(?:we|i|you|and|or|when|about|for|to|the)\b)[a-z]")
    return parts.get("lead") == "this" or verb_follows.match(normalized, match.end()) is not None


def _parse_standalone(expression: str, today: date) -> list[_Days]:
    """Return the possible ranges of a text that is known to be a date, so needs no context."""
    for pattern in (
        r"(?P<year>\d{4})(?:[-/.](?P<month>\d\d?)(?:[-/.](?P<day>\d\d?))?)?",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
        rf"(?P<month>\d\d?)[-/]{_YEAR}",
    ):
        if match := _compiled(pattern).fullmatch(expression):
            return list(_valid_ranges(_parse_calendar_date, match, today))
    for lead in ("", "in ", "on "):
        text = (lead + expression).title()
        for start, end, readings in _find_expressions(text, today):
            # "Since May" is not May, and a time of day would be dropped silently.
            if (start, end) == (0, len(text)) and not re.search("^since|^from|:", expression):
                return readings
    return []


def _normalize(text: str) -> str:
    """Lower-case the text and convert full-width characters to ASCII, preserving offsets."""
    return text.lower() if text.isascii() else text.translate(_ascii_table()).lower()


@cache
def _ascii_table() -> dict[int, int]:
    full_width = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
    # U+0130 is the one character whose lower case is longer.
    return full_width | {0x130: ord("i"), 0xA0: ord(" "), 0x3000: ord(" ")}


def _parse_number(expression: str) -> int:
    if expression in _MONTHS:
        return _MONTHS[expression]
    if expression.isascii():
        return int(expression) if expression.isdigit() else _COUNTS.split().index(expression) + 1
    tens, ten, ones = expression.replace("两", "二").replace("〇", "零").partition("十")
    if ten:
        return _parse_number(tens or "一") * 10 + _parse_number(ones or "零")
    if 1 < len(tens) < 4:
        raise ValueError(expression)  # 两三 is "two or three", not 23.
    return int("".join(str(_DIGITS.index(digit)) for digit in tens))


def _unit_range(unit: str, day: date, back: int = 0) -> _Days:
    """Return the day, week, month, quarter or year of `day`, or the one `back` units earlier."""
    if unit not in _MONTHS_IN:
        length = 7 if unit == "week" else 1
        start = day - timedelta(day.weekday() % length + back * length)
        return start, start + timedelta(length)
    length = _MONTHS_IN[unit]
    first = ((day.year * 12 + day.month - 1) // length - back) * length
    after = first + length
    return date(first // 12, first % 12 + 1, 1), date(after // 12, after % 12 + 1, 1)


def _in_week(monday: date, name: str) -> _Days:
    if name in ("weekend", "末"):
        return monday + timedelta(5), monday + timedelta(7)
    if name in _WEEKDAYS:
        return _unit_range("day", monday + timedelta(_WEEKDAYS.index(name)))
    return _unit_range("day", monday + timedelta(6 if name in "日天" else _parse_number(name) - 1))


def _to_date_range(days: _Days) -> DateRange:
    # Each midnight takes its own offset, so a day on which the clocks change has 23 or 25 hours.
    return DateRange(*(datetime.combine(day, time()).astimezone() for day in days))
