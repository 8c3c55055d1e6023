from datetime import UTC, date, datetime

import pytest

from afterword.errors import InvalidInput
from afterword.text.date_formats import parse_time


@pytest.mark.parametrize(
    "given",
    [
        "2026-03-05T14:30:00Z",
        "2026/3/5 14:30 UTC",
        "2026年3月5日 22:30+08:00",
        "Thu, 05 Mar 2026 14:30:00 GMT",
        "March 5th, 2026 at 9:30 AM -05:00",
        "5-Mar-2026 2:30\u202fpm UTC",
        "2026-03-05 15:30:00 +0100",
        1772721000,
        "1772721000000",
    ],
)
def test_spellings_of_one_moment(given):
    assert parse_time(given, "time") == datetime(2026, 3, 5, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize("given", ["25/12/2026", "12/25/2026", "25.12.2026 12:05 AM"])
def test_a_date_with_its_year_last_is_read_if_only_one_number_can_be_the_month(given):
    assert parse_time(given, "time").astimezone().date() == date(2026, 12, 25)


def test_a_last_day_lasts_until_its_local_midnight():
    assert parse_time("2026-03-05", "x", end_of_day=True).astimezone().date() == date(2026, 3, 6)


@pytest.mark.parametrize("given", ["01/02/2026", "soon", 5, "9" * 400, "0001-01-01T00:00:00Z"])
def test_an_unclear_date_is_refused(given):
    with pytest.raises(InvalidInput, match="year first"):
        parse_time(given, "time")
