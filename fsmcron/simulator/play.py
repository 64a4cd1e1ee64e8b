"""Play a scenario's story on the simulator."""

from collections.abc import Callable, Iterator

from fsmcron.base.errors import UserError
from fsmcron.core import inputs as i
from fsmcron.core.values import Payload
from fsmcron.schedule.notation import format_duration
from fsmcron.schedule.timetable import timetable
from fsmcron.schedule.tzdb import load_zone
from fsmcron.schedule.zone import DAY
from fsmcron.simulator.driver import YOU, Simulator
from fsmcron.simulator.scenario import SCRIPTED, Cue, Story

MOST_SLOTS = 2_000_000
MOST_YEARS = 10
PROGRESS_STEPS = 200


def check_size(story: Story) -> None:
    """Refuse, before it starts, a story that would take too long. Time asleep or down is free."""
    spans = list(_spans_awake(story))
    if sum(end - start for start, end, _ in spans) > MOST_YEARS * 366 * DAY:
        raise UserError(f"until: the daemon would be awake past the limit of {MOST_YEARS} years")
    slots = cues_seen = 0
    flows = {each.flow: each for each in story.flows}
    for start, end, cues_done in spans:
        flows |= {c.define.flow: c.define for c in story.cues[cues_seen:cues_done] if c.define}
        cues_seen = cues_done
        for define in flows.values():
            if schedule := define.spec and define.spec.schedule:
                zone = load_zone(schedule.timezone or story.scenario.timezone)
                slots += timetable(schedule, zone).between(start, end)[0]
            if slots > MOST_SLOTS:
                raise UserError(
                    f"until: more slots would come than the limit of {MOST_SLOTS:,}; "
                    "simulate less time or fewer flows"
                )


def play(
    story: Story, sim: Simulator, progress: Callable[[float], None] | None = None
) -> list[tuple[float, str]]:
    """Returns when each action happened, with a sentence. `progress` gets the share done."""
    scenario = story.scenario
    for name, kind in SCRIPTED.items():
        for flow, turns in getattr(scenario, name).items():
            sim.keeper.script(kind, flow, turns)
    sim.keeper.script("health", None, scenario.health)
    sim.see_config(scenario.config)
    for define in story.flows:
        sim.see_file(define)
    sim.restart()
    done = []
    for index, cue in enumerate(story.cues):
        _run_until(story, sim, cue.at, progress)
        at = sim.now
        try:
            done.append((at, _act(sim, cue, _length(story, index, at))))
        except UserError as refusal:
            done.append((at, f"{cue.action.do} is refused: {refusal}"))
    _run_until(story, sim, story.until, progress)
    if not sim.is_up:
        sim.restart()  # so that the slots up to the end have their rows
    return done


def _run_until(
    story: Story, sim: Simulator, wall: float, progress: Callable[[float], None] | None
) -> None:
    whole = max(story.until - story.start, 1)
    while progress and sim.now + whole / PROGRESS_STEPS + 1 < min(wall, story.until):
        sim.run_until(int(sim.now + whole / PROGRESS_STEPS) + 1)
        progress(max(sim.now - story.start, 0) / whole)
    sim.run_until(wall)


def _length(story: Story, index: int, now: float) -> float:
    """A sleep or downtime ends with the story, unless the clock is yet to be set."""
    seconds = story.cues[index].action.seconds or 0
    if not seconds or index < story.last_clock_step:
        return seconds
    return max(min(seconds, story.until - now), 0)


def _spans_awake(story: Story) -> Iterator[tuple[float, float, int]]:
    """Each stretch in which the daemon fires slots, with how many cues come before it."""
    start = story.start
    for index, cue in enumerate(story.cues):
        if cue.action.do in ("sleep", "down", "set_clock", "edit"):
            if cue.at > start:
                yield start, cue.at, index
            if cue.action.do == "set_clock":
                start = cue.time or 0
            elif cue.action.do == "sleep":
                start = max(start, cue.at) + (cue.action.seconds or 0)
            else:
                start = max(start, cue.at + (cue.action.seconds or 0))
    if story.until > start:
        yield start, story.until, len(story.cues)


def _act(sim: Simulator, cue: Cue, seconds: float) -> str:
    action = cue.action
    if action.do == "sleep":
        sim.suspend(seconds)
        return f"the machine sleeps for {format_duration(seconds)}"
    if action.do == "down":
        sim.crash(seconds)
        return f"the daemon is down for {format_duration(seconds)}"
    if action.do == "set_clock":
        sim.step_clock(cue.time or 0)
        return f"the clock is set to {action.to}"
    if action.do == "set_timezone":
        sim.set_timezone(action.to or "")
        return f"the machine moves to {action.to}"
    if cue.define:
        sim.see_file(cue.define)
        return f"{cue.define.flow} is edited"
    id = action.flow if isinstance(action.flow, str) else ""
    if action.do == "remove":
        sim.see_file(i.Undefine(id))
        return f"{id} is removed"
    if action.do in ("approve", "reject", "reply"):
        sim.answer(action.do, id)
        return f"you {action.do}{' to' * (action.do == 'reply')} the run of {id}"
    if action.do.endswith("_pull_request"):
        sim.close_pull_request(id, merge=action.do.startswith("merge"))
        return f"you {action.do.partition('_')[0]} a pull request of {id}"
    requests: dict[str, i.Request] = {
        "run": i.Run(id, YOU, bool(action.force)),
        "queue": i.Queue(id, Payload("queue"), YOU),
        "pause": i.Pause(YOU, id or None, cue.time),
        "resume": i.Resume(YOU, id or None),
        "kill": i.Kill(id, YOU),
    }
    sim.submit(requests[action.do])
    return f"you {action.do} {id or 'all flows'}"
