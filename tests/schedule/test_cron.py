"""Debian's cron is the authority. These read like timetables, offsets included."""

import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsmcron.base.errors import UserError
from fsmcron.schedule.cron import parse_cron
from fsmcron.schedule.tzdb import load_zone
from tests.support.world import ROOT

CASES = ROOT.parent / "shared" / "cron" / "cases.jsonl"


def coming(cron, zone_name, after, count):
    zone, instant, found = load_zone(zone_name), datetime.fromisoformat(after).timestamp(), []
    for _ in range(count):
        instant = parse_cron(cron).after(instant, zone)
        found.append(zone.iso(instant))
    return found


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "03-13T12:00-05:00", ["03-14T03:00:00-04:00", "03-15T02:30:00-04:00"]),
        ("30 1 * * *", "11-06T12:00-04:00", ["11-07T01:30:00-04:00", "11-08T01:30:00-05:00"]),
        ("30 1 * * *", "11-07T01:10-05:00", ["11-08T01:30:00-05:00"]),
        ("30 * * * *", "11-07T01:00-04:00", ["11-07T01:30:00-04:00", "11-07T01:30:00-05:00"]),
        ("0 */2 * * *", "03-13T23:00-05:00", ["03-14T00:00:00-05:00", "03-14T04:00:00-04:00"]),
        ("*/20 2 * * *", "03-13T23:00-05:00", ["03-15T02:00:00-04:00"]),
        ("5-5 9-9 * * MON", "01-01T00:00-05:00", ["01-04T09:05:00-05:00", "01-11T09:05:00-05:00"]),
        ("0 0 13 * fri", "01-07T00:00-05:00", ["01-08T00:00:00-05:00", "01-13T00:00:00-05:00"]),
        ("0 0 */2 * sat", "01-01T00:00-05:00", ["01-09T00:00:00-05:00", "01-23T00:00:00-05:00"]),
        ("0 0 * * sat-sun", "01-01T00:00-05:00", ["01-02T00:00:00-05:00", "01-03T00:00:00-05:00"]),
        ("5/45 0 * * *", "01-01T00:00-05:00", ["01-01T00:05:00-05:00", "01-01T00:50:00-05:00"]),
        (" @Daily ", "01-01T00:00-05:00", ["01-02T00:00:00-05:00"]),
    ],
)
def test_new_york_in_2027(cron, after, expected):
    found = coming(cron, "America/New_York", f"2027-{after}", len(expected))
    assert found == [f"2027-{each}" for each in expected]


@pytest.mark.parametrize(
    ("cron", "cause"),
    [
        ("0 0 30 2 *", "never occurs"),
        ("0 */5 * * * *", "has 6 fields"),
        ("61 * * * *", "minute must be from 0 to 59"),
        ("0 22-2 * * *", "runs backwards"),
        ("R * * * *", "minute"),
        ("@reboot", "not a known alias"),
        ("", "has 0 fields"),
    ],
)
def test_a_bad_expression_names_its_fault(cron, cause):
    with pytest.raises(UserError, match=cause):
        parse_cron(cron)


@given(
    st.sampled_from(["*/7 * * * *", "30 0-23 * * *", "0,30 23,0 * * *", "15 2 * * 0", "0 0 1 * *"]),
    st.sampled_from(
        ["America/New_York", "Australia/Lord_Howe", "America/Santiago", "America/Nuuk"]
    ),
    st.integers(0, 3),
    st.integers(-200_000, 0),
    st.integers(0, 400_000),
)
def test_counting_slots_agrees_with_listing_them(cron, zone_name, change, offset, seconds):
    zone = load_zone(zone_name)
    start = zone.changes[14 + change] + offset
    listed = [start]
    while (due := parse_cron(cron).after(listed[-1], zone)) <= start + seconds:
        listed.append(due)
    assert parse_cron(cron).between(start, start + seconds, zone) == (len(listed) - 1, listed[-1])


@pytest.mark.skipif(not CASES.exists(), reason="the shared cron cases are not beside this checkout")
def test_the_shared_cases():
    cases = [json.loads(line) for line in CASES.read_text().splitlines()]
    assert len(cases) >= 204
    for case in cases:
        if case.get("invalid"):
            with pytest.raises(UserError):
                parse_cron(case["cron"])
        else:
            found = coming(case["cron"], case["timezone"], case["after"], len(case["next"]))
            assert found == case["next"], case
