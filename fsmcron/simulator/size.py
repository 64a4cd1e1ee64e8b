"""Refuse a scenario that would take too long to play."""

from collections.abc import Iterator

from fsmcron.base.errors import UserError
from fsmcron.schedule.timetable import timetable
from fsmcron.schedule.tzdb import load_zone
from fsmcron.schedule.zone import DAY
from fsmcron.simulator.scenario import Story

MOST_SLOTS = 2_000_000
MOST_YEARS = 10


def check_size(story: Story) -> None:
    """Raises UserError. Time asleep or down does not count."""
    spans = list(_spans_awake(story))
    if sum(end - start for start, end, _ in spans) > MOST_YEARS * 366 * DAY:
        raise UserError(f"until: the daemon would be awake past the limit of {MOST_YEARS} years")
    slots = actions_seen = 0
    flows = {each.flow: each for each in story.flows}
    for start, end, actions_done in spans:
        flows |= {
            each.define.flow: each.define
            for each in story.actions[actions_seen:actions_done]
            if each.define
        }
        actions_seen = actions_done
        for define in flows.values():
            if schedule := define.spec and define.spec.schedule:
                zone = load_zone(schedule.timezone or story.scenario.timezone)
                slots += timetable(schedule, zone).between(start, end)[0]
            if slots > MOST_SLOTS:
                raise UserError(
                    f"until: more slots would come than the limit of {MOST_SLOTS:,}; "
                    "simulate less time or fewer flows"
                )


def _spans_awake(story: Story) -> Iterator[tuple[float, float, int]]:
    """Each stretch in which the daemon fires slots, with how many actions come before it."""
    start = story.start
    for index, parsed in enumerate(story.actions):
        if parsed.action.do in ("sleep", "down", "set_clock", "edit"):
            if parsed.at > start:
                yield start, parsed.at, index
            if parsed.action.do == "set_clock":
                start = parsed.time or 0
            elif parsed.action.do == "sleep":
                start = max(start, parsed.at) + (parsed.action.seconds or 0)
            else:
                start = max(start, parsed.at + (parsed.action.seconds or 0))
    if story.until > start:
        yield start, story.until, len(story.actions)
