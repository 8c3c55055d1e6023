import time
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterword.errors import InvalidInput
from afterword.text.date_ranges import find_date_ranges, parse_date_range

# A Thursday.
TODAY = datetime(2024, 6, 13, 12).astimezone()


def shown(period):
    last = period.end.date() - timedelta(1)
    return str(last) if last == period.start.date() else f"{period.start.date()} {last}"


def found(text, today=TODAY):
    return [shown(period) for period in find_date_ranges(text, today)]


@pytest.fixture
def new_york():
    if not hasattr(time, "tzset"):
        pytest.skip("the zone cannot be set here")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        ("2024-06-13", "today|this morning|今天"),
        ("2024-06-12", "yesterday|Yesterday's|last night|昨天|昨晚|a day ago"),
        ("2024-06-11", "last Tuesday|on Tuesday|the day before yesterday|前天|周二|本周二"),
        ("2024-06-10", "3 days ago|three days ago|三天前|3天之前|大前天"),
        ("2024-06-06", "last Thursday"),
        ("2024-06-04", "上周二|上个星期二|Tuesday last week|last week on Tuesday"),
        ("2024-06-08 2024-06-09", "last weekend|上周末"),
        ("2024-06-03 2024-06-09", "last week|上周|a week ago|一周前"),
        ("2024-05-27 2024-06-02", "two weeks ago|上上周|两周前"),
        ("2024-06-06 2024-06-13", "in the last 7 days|the past week|最近一周|过去7天"),
        ("2024-06-08 2024-06-11", "a few days ago|几天前"),
        ("2024-05-01 2024-05-31", "last month|上个月|last May|May 2024|2024-05|2024年5月"),
        ("2024-05-05", "上个月5号"),
        ("2024-01-01 2024-03-31", "last quarter|Q1 2024|上季度"),
        ("2023-12-01 2023-12-31", "去年十二月|December last year|Dec. 2023|半年前|23年12月"),
        ("2023-05-08", "on 8 May, 2023|May 8th, 2023|the 8th of may 2023|8-May-2023"),
        ("2022-01-01 2022-12-31", "in 2022|2022年|前年|二〇二二年|2 years ago"),
        ("2024-03-05", "2024-03-05|2024/3/5|2024年3月5日|２０２４／３／５|今年三月五号"),
        ("2023-12-25", "25/12/2023|12/25/2023"),
    ],
)
def test_expressions(expected, spellings):
    for spelling in spellings.split("|"):
        assert found(f"what broke {spelling}?") == [expected], spelling
        assert found(f"查{spelling}的记录") == [expected], spelling
        assert shown(parse_date_range(spelling, TODAY)) == expected, spelling


@pytest.mark.parametrize("text", ["March 5th", "on 5 March", "3月5日", "三月五号", "mar 5"])
def test_a_date_without_a_year_is_each_recent_one(text):
    assert found(text) == [f"{year}-03-05" for year in range(2024, 2019, -1)]


def test_only_occurrences_that_have_begun_and_that_exist():
    assert found("in December") == [f"{y}-12-01 {y}-12-31" for y in range(2023, 2018, -1)]
    assert found("in June")[0] == "2024-06-01 2024-06-30"
    assert found("what changed in may?")[0] == "2024-05-01 2024-05-31"
    assert found("Feb 29") == ["2024-02-29", "2020-02-29"]


def test_several_come_in_order_without_repeats():
    assert found("today, 2024-03-05T10:00:00Z or 今天") == ["2024-06-13", "2024-03-05"]


@pytest.mark.parametrize("text", ["上周一直失败", "上周日志"])
def test_the_next_word_is_not_taken_for_a_weekday(text):
    assert found(text) == ["2024-06-03 2024-06-09"]


@pytest.mark.parametrize(
    "text",
    [
        "it may fail",
        "May I deploy?",
        "this may break, and step 5 may too",
        "logging in may fail",
        "version 2024.3.5 or v2024-03-05 or version 2024-03-05",
        "model-2024-03-05 and logs/2024/03/05/app.log",
        "port 2022, localhost:2024",
        "done in 2000 ms, in 2048 bytes",
        "01/02/2024",
        "2024-13-45, on February 30, 2024",
        "999 years ago",
        "date.today() and the last day",
        "a mail from Jan, printed in dec",
        "every Friday, on Fridays, next Friday",
        "每周五 下周一 3个月 生命周期 目前天气 线上周期 两三天前",
    ],
)
def test_lookalikes(text):
    assert found(text) == []


def test_days_are_local_and_follow_the_clocks(new_york):
    (period,) = find_date_ranges("yesterday", datetime(2024, 3, 12, 2, tzinfo=UTC))
    assert period.start.isoformat() == "2024-03-10T00:00:00-05:00"
    assert period.end.isoformat() == "2024-03-11T00:00:00-04:00"


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        ("2024", "2024-01-01 2024-12-31"),
        (" 2024.3 ", "2024-03-01 2024-03-31"),
        ("20240305", "2024-03-05"),
        ("may", "2024-05-01 2024-05-31"),
        ("tuesday", "2024-06-11"),
        ("December 5", "2023-12-05"),
        ("2024-03-01..2024-03-15", "2024-03-01 2024-03-15"),
        ("2023 to yesterday", "2023-01-01 2024-06-12"),
        ("2024-01 ~ 2024-02", "2024-01-01 2024-02-29"),
        ("3月1日至3月5日", "2024-03-01 2024-03-05"),
        ("November..February", "2023-11-01 2024-02-29"),
        ("March 2022..May", "2022-03-01 2022-05-31"),
    ],
)
def test_option(spelling, expected):
    assert shown(parse_date_range(spelling, TODAY)) == expected


def test_open_ranges():
    march = parse_date_range("2024-03", TODAY)
    since, until = parse_date_range("2024-03..", TODAY), parse_date_range("..2024-03", TODAY)
    assert (since.start, until.end) == (march.start, march.end)
    assert until.start.year == 1970 and since.end.year > 2900


@pytest.mark.parametrize(
    "spelling",
    [
        "",
        "..",
        "soon",
        "01/02/2024",
        "2024-02-30",
        "2024-00",
        "0000",
        "9999",
        "2022..2023..2024",
        "2024..x",
        "since May",
        "yesterday maybe",
    ],
)
def test_an_unclear_option_names_the_remedy(spelling):
    with pytest.raises(InvalidInput, match="year first"):
        parse_date_range(spelling, TODAY)


def test_a_backward_range():
    with pytest.raises(InvalidInput, match="earlier date first"):
        parse_date_range("2024..2022", TODAY)


PIECES = "0|5|31|2024|-|/| |in |may|last |week| ago|年|月|日|十|两|半|前|上|周|末|近|İ|²"


@settings(deadline=None)
@given(st.lists(st.sampled_from(PIECES.split("|"))).map("".join))
def test_any_text_gives_valid_date_ranges(text):
    assert all(period.start < period.end for period in find_date_ranges(text, TODAY))
