"""Times as people type them, at 15:00 on Friday 12 March 2027 in New York."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsmcron.base.errors import UserError
from fsmcron.mcp.tools import cron_schedule
from fsmcron.schedule.notation import parse_instant
from fsmcron.schedule.tzdb import load_zone
from fsmcron.schedule.when import parse_when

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
        ("yesterday 9:00", "not a time"),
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
        ("2027-02-30 9:00", "not an ISO time"),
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


WORDS = ["in", "at", "9", "00", ":", ".", " ", "pm", "m", "sun", "9999-12-31", "t", "z", "+", "٣"]


@given(st.lists(st.sampled_from(WORDS), max_size=7).map("".join) | st.text(max_size=12))
def test_any_text_is_a_future_instant_or_a_refusal(text):
    try:
        instant = parse_when(text, NOW, ZONE)
    except UserError:
        return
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
