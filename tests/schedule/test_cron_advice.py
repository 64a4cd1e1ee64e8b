import re

import pytest

from fsmcron.base.errors import UserError
from fsmcron.mcp.tools import cron_schedule
from fsmcron.schedule.cron import parse_cron
from fsmcron.schedule.cron_advice import check_cron, cron_warnings
from fsmcron.schedule.tzdb import load_zone
from fsmcron.schedule.zone import UTC


@pytest.mark.parametrize(
    ("cron", "ending"),
    [
        ("0 0 4 * * ?", 'write "0 4 * * *"'),
        ("0 */5 * * * *", 'write "*/5 * * * *"'),
        ("0 0 9 * * 1-5", 'write "0 9 * * 1-5"'),
        ("0 9 ? * MON-FRI", 'write "0 9 * * MON-FRI"'),
        ("0 0 9 ? * 2-6", 'as for Spring, or "0 9 * * MON-FRI" if 1 is Sunday'),
        ("0 0 9 ? * 2-6 *", 'write "0 9 * * MON-FRI"'),
        ("cron(0 9 ? * 1,7 *)", 'write "0 9 * * SUN,SAT"'),
        ("0 9 1 1 ? 2030", '"0 9 1 1 *", which fires in every year'),
        ("*/10 * * * * *", 'use every "10s" in place of cron'),
        ("@every 90m", 'use every "90m" in place of cron'),
        ("'0 9 * * *'", 'write "0 9 * * *"'),
        ("0 9 * * * /bin/backup", 'if the rest is a command, write "0 9 * * *"'),
        ("0 22-2 * * *", "write 22-23,0-2"),
        ("0 0 9 L * ?", "let a gate choose"),
        ("0 0 9 13 * FRI", "month, day of week"),
        (
            "CRON_TZ=Asia/Tokyo 0 9 * * *",
            'write "0 9 * * *", and give Asia/Tokyo as schedule.timezone or --timezone',
        ),
        ("1," * 600 + "1 * * * *", "limited to 1000 characters"),
    ],
    ids=lambda text: text[:30],
)
def test_another_dialect_gets_the_rewrite_that_means_the_same(cron, ending):
    with pytest.raises(UserError) as refusal:
        check_cron(cron)
    assert str(refusal.value).endswith(ending)


def test_an_agent_is_not_sent_to_an_option_that_its_tool_lacks():
    with pytest.raises(UserError, match=r"with the time in UTC$"):
        cron_schedule("CRON_TZ=Asia/Tokyo 0 9 * * *", True, 0, UTC)
    with pytest.raises(UserError, match=r"day of week$"):
        cron_schedule("*/10 * * * * *", True, 0, UTC)


@pytest.mark.parametrize(
    ("cron", "said"),
    [
        ("*/90 * * * *", 'matches only 0, and is not an interval of 90; use every "90m"'),
        ("*/45 9-17 * * *", "matches only 0,45, and is not an interval of 45; write 0,45"),
        ("0 */36 * * *", 'use every "36h"'),
        ("0 0 */30 * *", "matches only 1,31"),
    ],
)
def test_a_step_that_is_no_interval_gets_a_warning(cron, said):
    [warning] = cron_warnings(cron)
    assert said in warning


def test_such_a_step_still_means_what_it_does_to_cron():
    assert parse_cron("*/90 * * * *").after(0, UTC) == 3600


@pytest.mark.parametrize("cron", ["*/7 * * * *", "*/60 */24 */15 */6 */7", "@daily"])
def test_an_ordinary_step_gets_none(cron):
    assert list(cron_warnings(cron)) == []


@pytest.mark.parametrize("zone", ["UTC+3", "CET-1CEST", "asia/tokyo", '"Asia/Tokyo"'])
def test_each_zone_that_is_advised_exists(zone):
    with pytest.raises(UserError) as refusal:
        check_cron(f"TZ={zone} 0 9 * * *")
    advised = re.findall(r"\w+/[\w+-]+", str(refusal.value).partition(", and give")[2])
    assert advised and all(map(load_zone, advised))
