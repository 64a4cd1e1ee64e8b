from itertools import islice

import pytest

from fsmcron.cli.next import coming
from fsmcron.schedule.notation import parse_instant
from fsmcron.schedule.spec import Schedule
from fsmcron.schedule.timetable import Timetable
from fsmcron.schedule.tzdb import load_zone

NEW_YORK = load_zone("America/New_York")


@pytest.mark.parametrize(
    ("fields", "start", "expected"),
    [
        ({"every": "7m"}, "2027-03-13T09:01", "03-13T09:01-05 03-13T09:08-05 03-13T09:15-05"),
        ({"every": "12h"}, "2027-03-13T09:00", "03-13T09:00-05 03-13T21:00-05 03-14T10:00-04"),
        ({"every": "1d"}, "2027-03-13T02:30", "03-13T02:30-05 03-14T03:00-04 03-15T02:30-04"),
        ({"every": "1d"}, "2027-03-14T02:30", "03-14T03:00-04 03-15T02:30-04 03-16T02:30-04"),
        ({"every": "1d"}, "2027-11-06T01:30", "11-06T01:30-04 11-07T01:30-04 11-08T01:30-05"),
        ({"every": "1d"}, "2027-11-07T06:30Z", "11-07T01:30-05 11-08T01:30-05 11-09T01:30-05"),
        ({"every": "2w"}, "2027-03-01T14:00Z", "03-01T09:00-05 03-15T09:00-04 03-29T09:00-04"),
        ({"every": "1w"}, "2001-07-02T09:00", "01-04T09:00-05 01-11T09:00-05 01-18T09:00-05"),
        ({"cron": "0 0 * * *"}, "2027-06-01", "06-01T00:00-04 06-02T00:00-04 06-03T00:00-04"),
    ],
)
def test_slots_count_from_the_start_and_whole_days_keep_their_local_time(fields, start, expected):
    table = Timetable(Schedule(start=start, **fields), NEW_YORK)
    now = parse_instant("2027-01-01", NEW_YORK)
    slots = [due for due, _ in islice(coming(table, "a", now, now), 400)]
    assert [f"{NEW_YORK.local(due):%m-%dT%H:%M%z}"[:-2] for due in slots[:3]] == expected.split()
    assert table.between(now, slots[0] - 0.5)[0] == 0
    for count, due in enumerate(slots, 1):
        assert table.between(now, due) == (count, due)
        assert table.between(now, due - 0.5)[0] == count - 1


def test_next_the_simulator_and_the_proof_agree_on_a_start(world):
    schedule = {"every": "2d", "start": "2024-07-01T07:00Z", "timezone": "Europe/Berlin"}
    world.flow("a", command="true", schedule=schedule)
    expected = ["2027-03-24T09:00:00+01:00", "2027-03-26T09:00:00+01:00"]
    expected += ["2027-03-28T09:00:00+02:00"]
    rows = world.lines("next", "a", "--after", "2027-03-24", "--count", "3")
    assert [row["due"] for row in rows] == expected
    kept = str(world.user / "kept")
    span = ("--start", "2027-03-24", "--for", "6d", "--timezone", "Europe/Berlin", "--keep", kept)
    rows = world.lines("simulate", str(world.home / "flows/a.json"), *span)
    assert [row["due"] for row in rows] == expected
    world.cli("replay", "--verify", "--home", kept)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"start": "monday"}, "is not an ISO time"),
        ({"start": "2027-05-02", "until": "2027-05-01"}, "it is later than schedule.until"),
        ({"start": "2019-07-01T09:00+02:00"}, "write it as a local time"),
    ],
)
def test_a_start_that_cannot_work_is_refused(world, fields, cause):
    world.flow("a", command="true", schedule={"every": "1d"} | fields)
    assert cause in world.cli("validate", status=1).stdout


def test_a_start_that_leaves_no_slot_in_a_span_names_the_first(world):
    schedule = {"cron": "0 9 * * mon", "start": "2037-06-02"}
    path = world.flow("a", command="true", schedule=schedule)
    assert "first slot after it is at 2037-06-08 09:00" in world.cli("simulate", path).stdout
    world.flow("a", command="true", schedule=schedule | {"until": "2037-06-07"})
    assert "the first would be at 2037-06-08T09:00" in world.cli("validate").stdout
