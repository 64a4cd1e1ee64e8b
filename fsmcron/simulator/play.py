"""Play a scenario's story on the simulator."""

from collections.abc import Callable

from fsmcron.base.errors import UserError
from fsmcron.core import inputs as i
from fsmcron.core.values import Payload
from fsmcron.schedule.notation import format_duration
from fsmcron.simulator.driver import YOU, Simulator
from fsmcron.simulator.scenario import SCRIPTED, ParsedAction, Story

PROGRESS_STEPS = 200


def play(
    story: Story, sim: Simulator, progress: Callable[[float], None] | None = None
) -> list[tuple[float, str]]:
    """Returns when each action happened, with a sentence. `progress` gets the share done."""
    scenario = story.scenario
    for name, kind in SCRIPTED.items():
        for flow, scripts in getattr(scenario, name).items():
            sim.keeper.script(kind, flow, scripts)
    sim.keeper.script("health", None, scenario.health)
    sim.see_config(scenario.config)
    for define in story.flows:
        sim.see_file(define)
    sim.restart()
    done = []
    for index, parsed in enumerate(story.actions):
        _run_until(story, sim, parsed.at, progress)
        at = sim.now
        try:
            done.append((at, _act(sim, parsed, _length(story, index, at))))
        except UserError as refusal:
            done.append((at, f"{parsed.action.do} is refused: {refusal}"))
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
    seconds = story.actions[index].action.seconds or 0
    if not seconds or index < story.last_clock_step:
        return seconds
    return max(min(seconds, story.until - now), 0)


def _act(sim: Simulator, parsed: ParsedAction, seconds: float) -> str:
    action = parsed.action
    if action.do == "sleep":
        sim.suspend(seconds)
        return f"the machine sleeps for {format_duration(seconds)}"
    if action.do == "down":
        sim.crash(seconds)
        return f"the daemon is down for {format_duration(seconds)}"
    if action.do == "set_clock":
        sim.step_clock(parsed.time or 0)
        return f"the clock is set to {action.to}"
    if action.do == "set_timezone":
        sim.set_timezone(action.to or "")
        return f"the machine moves to {action.to}"
    if parsed.define:
        sim.see_file(parsed.define)
        return f"{parsed.define.flow} is edited"
    id = action.flow if isinstance(action.flow, str) else ""
    if action.do == "remove":
        sim.see_file(i.Undefine(id))
        return f"{id} is removed"
    if action.do in ("approve", "reject", "reply"):
        sim.answer(action.do, id)
        verb = "reply to" if action.do == "reply" else action.do
        return f"you {verb} the run of {id}"
    if action.do.endswith("_pull_request"):
        sim.close_pull_request(id, merge=action.do.startswith("merge"))
        return f"you {action.do.partition('_')[0]} a pull request of {id}"
    requests: dict[str, i.Request] = {
        "run": i.Run(id, YOU, bool(action.force)),
        "queue": i.Queue(id, Payload("queue"), YOU),
        "pause": i.Pause(YOU, id or None, parsed.time),
        "resume": i.Resume(YOU, id or None),
        "kill": i.Kill(id, YOU),
    }
    sim.submit(requests[action.do])
    return f"you {action.do} {id or 'all flows'}"
