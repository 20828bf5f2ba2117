import itertools
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from interlock.protocol import cron
from interlock.protocol.errors import Invalid

PARIS = ZoneInfo("Europe/Paris")
# In Paris, 02:00 becomes 03:00 on the first of these nights, and 03:00 becomes 02:00 on the second.
SPRING, AUTUMN = (datetime(2030, *day, 23, 30, tzinfo=UTC) for day in ((3, 30), (10, 26)))


def coming(expression, after, count):
    times = cron.Cron(expression, "Europe/Paris").times_after(after)
    return [f"{each.astimezone(PARIS):%d %H:%M %Z}" for each in itertools.islice(times, count)]


@pytest.mark.parametrize(
    ("expression", "after", "expected"),
    [
        ("30 2 * * *", SPRING, ["31 03:00 CEST", "01 02:30 CEST"]),
        ("0,30 2,3 * * *", SPRING, ["31 03:00 CEST", "31 03:30 CEST", "01 02:00 CEST"]),
        ("0 * * * *", SPRING, ["31 01:00 CET", "31 03:00 CEST", "31 04:00 CEST"]),
        ("30 2 * * *", AUTUMN, ["27 02:30 CEST", "28 02:30 CET"]),
        ("0 * * * *", AUTUMN, ["27 02:00 CEST", "27 02:00 CET", "27 03:00 CET"]),
    ],
)
def test_a_change_of_the_clocks_neither_drops_nor_doubles_a_time(expression, after, expected):
    assert coming(expression, after, len(expected)) == expected


def test_asking_in_the_repeated_hour_does_not_bring_its_first_pass_back():
    second_pass = datetime(2030, 10, 27, 2, 10, tzinfo=PARIS, fold=1)
    assert coming("30 2 * * *", second_pass, 1) == ["28 02:30 CET"]


@pytest.mark.parametrize("zone", ["America/Santiago", "Australia/Lord_Howe", "America/Havana"])
@pytest.mark.parametrize("expression", ["0 0 * * *", "30 23 * * *", "15 2 * * *"])
def test_a_daily_time_comes_once_a_day_all_year_when_asked_one_at_a_time(zone, expression):
    timing, start = cron.Cron(expression, zone), datetime(2030, 1, 1, tzinfo=ZoneInfo(zone))
    moment, days = start - timedelta(seconds=1), []
    for _ in range(365):
        moment = next(timing.times_after(moment))
        days.append(moment.astimezone(start.tzinfo).date())
    assert days == [start.date() + timedelta(days=number) for number in range(365)]


@pytest.mark.parametrize(
    ("zone", "expression", "after", "expected"),
    [
        # 00:00 becomes 01:00.
        ("America/Santiago", "*/30 1 * * SUN", "2027-09-03T12:00Z", "2027-09-05T01:00-03:00"),
        # 02:45 becomes 03:45.
        ("Pacific/Chatham", "*/15 3 * * *", "2027-09-25T12:00Z", "2027-09-26T03:45+13:45"),
        # 02:00 becomes 01:30.
        ("Australia/Lord_Howe", "0 */2 * * *", "2027-04-03T13:00Z", "2027-04-04T02:00+10:30"),
        ("Europe/Paris", "*/40 2 * * *", "2030-10-27T02:40+02:00", "2030-10-27T02:00+01:00"),
    ],
)
def test_no_time_is_lost_around_any_change_of_the_clocks(zone, expression, after, expected):
    times = cron.Cron(expression, zone).times_after(datetime.fromisoformat(after))
    assert next(times) == datetime.fromisoformat(expected)


def test_an_expression_whose_times_are_always_skipped_has_none():
    assert coming("*/30 2 * 3 0L", SPRING, 1) == []


@pytest.mark.parametrize(
    "typed",
    ["", "daily", "* * * * * *", "61 * * * *", "0 0 30 2 *", "0 0 */31 2 1#5", "0 0 * * 5L/2"],
)
def test_an_expression_that_cannot_fire_is_refused(typed):
    with pytest.raises(Invalid) as refusal:
        cron.clean_expression(typed)
    assert list(refusal.value.fields) == ["schedule"]


def test_a_time_zone_is_found_in_any_case_and_is_never_a_path():
    assert cron.clean_time_zone(" america/new york") == "America/New_York"
    for typed in ("Mars/Olympus", "../zoneinfo/UTC", "localtime", ""):
        with pytest.raises(Invalid):
            cron.clean_time_zone(typed)
