"""Times as people type them, at 15:00 on Friday 12 March 2027 in New York."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsmcron.base.errors import UserError
from fsmcron.mcp.tools import cron_schedule
from fsmcron.schedule.notation import logged_duration, parse_duration, parse_instant
from fsmcron.schedule.tzdb import load_zone
from fsmcron.schedule.when import parse_time, parse_when

ZONE = load_zone("America/New_York")
NOW = parse_instant("2027-03-12T15:00", ZONE)


@pytest.mark.parametrize(
    ("text", "instant"),
    [
        ("in 30m", "2027-03-12T15:30:00-05:00"),
        ("30m", "2027-03-12T15:30:00-05:00"),
        ("  In 1 hour, 30 Minutes ", "2027-03-12T16:30:00-05:00"),
        ("in an hour", "2027-03-12T16:00:00-05:00"),
        ("now + 1.5h", "2027-03-12T16:30:00-05:00"),
        ("in 2d", "2027-03-14T16:00:00-04:00"),
        ("22:13", "2027-03-12T22:13:00-05:00"),
        ("22:13:05", "2027-03-12T22:13:05-05:00"),
        ("9:00", "2027-03-13T09:00:00-05:00"),
        ("5pm", "2027-03-12T17:00:00-05:00"),
        ("5.30 p.m.", "2027-03-12T17:30:00-05:00"),
        ("12am", "2027-03-13T00:00:00-05:00"),
        ("midnight", "2027-03-13T00:00:00-05:00"),
        ("tonight 9pm", "2027-03-12T21:00:00-05:00"),
        ("tomorrow 9:00", "2027-03-13T09:00:00-05:00"),
        ("Tomorrow at noon", "2027-03-13T12:00:00-05:00"),
        ("9am tomorrow", "2027-03-13T09:00:00-05:00"),
        ("mon 9:00", "2027-03-15T09:00:00-04:00"),
        ("5pm on friday", "2027-03-12T17:00:00-05:00"),
        ("friday 9am", "2027-03-19T09:00:00-04:00"),
        ("2027-08-16 8:00", "2027-08-16T08:00:00-04:00"),
        ("2027-08-16T08:00", "2027-08-16T08:00:00-04:00"),
        ("2027-08-16T08:00:00.250", "2027-08-16T08:00:00-04:00"),
        ("2027-08-16T08:00Z", "2027-08-16T04:00:00-04:00"),
        ("2027-11-07T01:30-05:00", "2027-11-07T01:30:00-05:00"),
        ("2027-08-16 08.30", "2027-08-16T08:30:00-04:00"),
        ("20270816T0800Z", "2027-08-16T04:00:00-04:00"),
        ("30 minutes from now", "2027-03-12T15:30:00-05:00"),
        ("in half an hour", "2027-03-12T15:30:00-05:00"),
        ("in an hour and a half", "2027-03-12T16:30:00-05:00"),
        ("two hours and ten minutes later", "2027-03-12T17:10:00-05:00"),
        ("+45 sec", "2027-03-12T15:00:45-05:00"),
        ("in 2 days", "2027-03-14T15:00:00-04:00"),
        ("in 3 days at 9am", "2027-03-15T09:00:00-04:00"),
        ("a month from now", "2027-04-12T15:00:00-04:00"),
        ("the day after tomorrow at 12 noon", "2027-03-14T12:00:00-04:00"),
        ("this Tues. 9am", "2027-03-16T09:00:00-04:00"),
        ("Jan 15 9am", "2028-01-15T09:00:00-05:00"),
        ("9am on the 1st of April", "2027-04-01T09:00:00-04:00"),
        ("March 20, 2027 at 5:30\u202fPM", "2027-03-20T17:30:00-04:00"),
        ("15-Sep-2027 9:00", "2027-09-15T09:00:00-04:00"),
        ("Feb 29 9am", "2028-02-29T09:00:00-05:00"),
        ("25/12 9:00", "2027-12-25T09:00:00-05:00"),
        ("25.12.2027 9:00", "2027-12-25T09:00:00-05:00"),
        ("2027/4/1 9:00", "2027-04-01T09:00:00-04:00"),
        ("14:00 UTC", "2027-03-13T09:00:00-05:00"),
        ("21:00Z", "2027-03-12T16:00:00-05:00"),
        ("9am +05:30", "2027-03-12T22:30:00-05:00"),
        ("23:00 GMT+2", "2027-03-12T16:00:00-05:00"),
        ("tomorrow 9:00 asia/tokyo", "2027-03-13T19:00:00-05:00"),
        ("5pm PST", "2027-03-12T20:00:00-05:00"),
        ("July 4 5pm PT", "2027-07-04T20:00:00-04:00"),
        ("Sun 2027-03-14 03:00:00 -0400", "2027-03-14T03:00:00-04:00"),
        ("Sat Mar 13 10:56:46 UTC 2027", "2027-03-13T05:56:46-05:00"),
        ("@1805000000", "2027-03-13T23:53:20-05:00"),
    ],
)
def test_it_is_understood(text, instant):
    assert ZONE.iso(parse_when(text, NOW, ZONE, needs_clock=True)) == instant


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("14:55", "already passed, 5m ago"),
        ("today 9:00", "already passed"),
        ("2026-01-01T09:00", "already passed"),
        ("yesterday 9:00", "already passed"),
        ("2h ago", "already passed"),
        ("Mar 12 9am", "already passed"),
        ("Mar 10 9am", "already passed"),
        ("now", "in 1s"),
        ("Jan 15", "add a time"),
        ("15 Jan", "add a time"),
        ("2027-08-16", "add a time"),
        ("Jan 15 9", "ambiguous"),
        ("Feb 30 9am", "never occurs"),
        ("Mon Mar 16 9am", "is a Tuesday"),
        ("9am CST", "CST is ambiguous"),
        ("July 4 9am EST", "write EDT"),
        ("9am +25", "not an offset"),
        ("9am Asia/Tokio", "did you mean Asia/Tokyo"),
        ("UTC", "not a time"),
        ("on", "not a time"),
        ("5pm-6", "ambiguous|not a time"),
        ("tomorrow -09:30", "not a time"),
        ("hour", "not a time"),
        ("in twenty five minutes", "not a duration"),
        ("9am 5pm", "not a time"),
        ("in 2h at 5pm", "not a time"),
        ("2027-03-14T02:30", "does not exist"),
        ("9", "ambiguous"),
        ("tomorrow 9", "ambiguous"),
        ("3/4 9:00", "the day or the month"),
        ("next friday 9:00", "ambiguous"),
        ("tonight 9:00", "add pm"),
        ("tomorrow midnight", "start or end"),
        ("tomorrow", "add a time"),
        ("sunday 2:30", "does not exist"),
        ("2027-11-07 1:30", "2027-11-07T01:30:00-04:00 or 2027-11-07T01:30:00-05:00"),
        ("25:00", "not a time of day"),
        ("13pm", "not a time of day"),
        ("2027-02-30 9:00", "no date 2027-02-30"),
        ("in 5", "not a duration"),
        ("", "empty"),
        ("9" * 10_000, "limited"),
    ],
)
def test_it_is_refused_with_the_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        parse_when(text, NOW, ZONE, needs_clock=True)


def test_a_pause_may_last_until_a_day():
    assert ZONE.iso(parse_when("monday", NOW, ZONE)) == "2027-03-15T00:00:00-04:00"


@pytest.mark.parametrize(
    ("text", "instant"),
    [
        ("yesterday 9:00", "2027-03-14T09:00:00-04:00"),
        ("9am", "2027-03-14T09:00:00-04:00"),
        ("0:15", "2027-03-15T00:15:00-04:00"),
        ("2:30", "2027-03-14T03:00:00-04:00"),
        ("last night 11pm", "2027-03-14T23:00:00-04:00"),
        ("a day ago", "2027-03-14T00:30:00-05:00"),
        ("2 days ago at 9am", "2027-03-13T09:00:00-05:00"),
        ("90m", "2027-03-14T23:00:00-04:00"),
        ("friday 5pm", "2027-03-12T17:00:00-05:00"),
        ("monday 9am", "2027-03-08T09:00:00-05:00"),
        ("last monday", "2027-03-08T00:00:00-05:00"),
        ("Dec 24 14:00 UTC", "2026-12-24T09:00:00-05:00"),
        ("Mar 15 9am", "2026-03-15T09:00:00-04:00"),
        ("2026-11-01T01:30", "2026-11-01T01:30:00-04:00"),
        ("now", "2027-03-15T00:30:00-04:00"),
    ],
)
def test_a_past_time_just_after_a_short_day(text, instant):
    now = parse_instant("2027-03-15T00:30", ZONE)
    assert ZONE.iso(parse_time(text, now, ZONE, past=True)) == instant


def test_a_time_just_before_midnight_is_not_put_off_for_a_day():
    with pytest.raises(UserError, match="already passed, 10m ago"):
        parse_when("23:55", parse_instant("2027-03-12T00:05", ZONE), ZONE)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("hour", 3600),
        ("Daily", 86400),
        ("half an hour", 1800),
        (" 1h\t30 m ", 5400),
        ("1w", 604800),
    ],
)
def test_a_duration(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("name", "hint"),
    [("PST", "America/Los_Angeles"), ("new york", "America/New_York"), ("UTC+2", "an IANA name")],
)
def test_an_unknown_zone_is_never_mistaken_for_one_that_is_spelt_like_it(name, hint):
    with pytest.raises(UserError, match=hint):
        load_zone(name)


WORDS = ["in", "at", "9", "00", ":", ".", " ", "pm", "m", "sun", "9999-12-31", "t", "z", "+", "٣"]
WORDS += [
    "0001-01-01 ",
    "feb ",
    "29 ",
    "9999 ",
    "years ",
    "weeks ",
    "ago",
    " est",
    "-",
    "@",
    "9am ",
]


@given(st.lists(st.sampled_from(WORDS), max_size=7).map("".join) | st.text(max_size=12))
def test_any_text_is_a_future_instant_or_a_refusal(text):
    with suppress(UserError):
        assert ZONE.iso(parse_time(text, NOW, ZONE, past=True))
    with suppress(UserError):
        instant = parse_when(text, NOW, ZONE)
        assert instant > NOW
        assert ZONE.iso(instant)


@pytest.mark.parametrize(
    ("cron", "at"),
    [
        ("8 15 12 3 *", "2027-03-12T15:08:00-05:00"),
        ("*/5 * * * *", "2027-03-12T15:05:00-05:00"),
        ("0 9 * * *", "2027-03-13T09:00:00-05:00"),
        ("0 9 25 12 *", "2027-12-25T09:00:00-05:00"),
    ],
)
def test_a_one_shot_is_pinned_to_the_next_match(cron, at):
    assert cron_schedule(cron, False, NOW, ZONE).at == at


@pytest.mark.parametrize("cron", ["0 15 12 3 *", "59 14 12 3 *", "0 9 10 3 *", "58 14 * * *"])
def test_a_one_shot_that_has_just_passed_is_not_put_off(cron):
    with pytest.raises(UserError, match="just passed"):
        cron_schedule(cron, False, NOW, ZONE)


@pytest.mark.parametrize("text", ["tomorrow 9:00-10:00", "9am-11", "mon 14:00-14:30", "in 1M"])
def test_a_range_and_a_capital_m_are_ambiguous(text):
    with pytest.raises(UserError, match="ambiguous"):
        parse_when(text, NOW, ZONE)


def test_a_capital_m_is_refused_in_a_flow_and_keeps_its_meaning_in_the_log(world):
    world.flow("job", command="true", schedule={"every": "1M"})
    assert "1M is ambiguous" in world.cli("validate", status=1).stdout
    assert (logged_duration("1M"), parse_duration("1H30M")) == (60, 5400)
