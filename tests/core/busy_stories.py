"""A crowded hour from a seed, in which runs are forever being killed, retried, paused and edited.

It has no oracle. It is for comparing one core with another, and reaches every row of the tables.
"""

from contextlib import suppress
from random import Random

from fsmcron.core import events as e
from fsmcron.core import inputs as i
from fsmcron.core.values import Payload, Progress, Session
from fsmcron.errors import UserError
from fsmcron.flow.document import convert
from fsmcron.flow.spec import Flow
from fsmcron.testing import YOU, Report, RunScript, StepScript
from tests.core import work
from tests.core.tracker import Tracker, with_items
from tests.support.jobs import AGENT, inside, soon

GATES = [
    *[StepScript(seconds=20, cursor="gate")] * 4,
    StepScript(seconds=20, exit=1),
    StepScript(seconds=20, exit=75),
    *[StepScript(seconds=20, exit=2, stderr="no network")] * 2,
    StepScript(seconds=20, lost=True),
    StepScript(never_started=True),
]
CHECKS = [StepScript(seconds=20), StepScript(seconds=20, exit=1), StepScript(lost=True)]
REVIEWS = [StepScript(never_started=True), RunScript(cause="unreachable")]
RUNS = [
    *[RunScript(seconds=seconds, cursor="run", cost_usd=0.4) for seconds in (5, 20, 40, 200)],
    *[RunScript(seconds=20, exit=1)] * 3,
    *[
        RunScript(seconds=20, exit=1, report=Report(cause=cause, detail=cause, tool_calls=calls))
        for cause in ("auth", "unreachable", "usage_limit", "incompatible", "daily_budget")
        for calls in (0, 0, 1)
    ],
]


def play(sim, seed, actions=60):
    """Returns what was done (each step, row, alert, cursor and removal), and what was shown."""
    story = _Story(sim, Random(seed), delivers=seed % 2 == 0, lists=seed % 5 in (1, 4))
    shown = []
    for _ in range(actions):
        story.act()
        shown.append([flow.state for flow in sim.state.flows.values()])
    sim.restart()
    sim.advance("20m")
    return (story.work, [row.to_json(sim.state.zone) for row in sim.rows()], sim.alerts), shown


class _Story:
    def __init__(self, sim, random, delivers, lists):
        self.delivers, self.turns = delivers, 0
        self.trackers = [Tracker(sim, random, id) for id in "ab" if lists]
        self.sim, self.random, self.ids, self.work = sim, random, ["a", "b"], []
        sim.on_turn = self.note
        for id in self.ids:
            self.script(id)
            self.edit(id)

    def note(self, events):
        for event in events:
            if isinstance(event, e.StepStarted | e.KillOrdered | e.CursorSaved | e.Removed):
                self.work.append((self.sim.now, event))
        self.turns += 1
        assert self.turns < 3000 and len(self.work) < 3000, "it goes round in a loop"

    def script(self, id):
        self.sim.script_gates(id, *self.random.choices(GATES, k=30))
        runs, checks = RUNS, CHECKS
        if self.delivers:
            runs, checks = [*RUNS, *work.RUNS * 4], [*CHECKS, *CHECKS[:2] * 3, *REVIEWS]
        self.sim.script_runs(id, *self.random.choices(runs, k=30))
        self.sim.script_verify(id, *self.random.choices(checks, k=30))
        if self.delivers:
            work.script_work(self.sim, self.random, id)

    def edit(self, id):
        pick = self.random.choice
        safety = {"retries": pick((0, 2)), "max_failures": pick((2, 5)), "timeout_seconds": 100}
        flow = {
            "id": id,
            **pick(({"prompt": "go"}, {"prompt": "go"}, {"command": "go"})),
            "schedule": {"every": pick(("2m", "30m")), "catch_up_seconds": pick((60, 3600))},
            "preflight": [{"command": "gate"}] * pick((0, 1, 2)),
            "safety": safety | pick(({}, {"lock": "repo"})),
            **pick(({}, {"verify": "check"})),
            **pick(({}, {"on": [{"after": "a", "outcome": "any"}]}) if id != "a" else ({},)),
        }
        flow = work.with_work(self.random, flow) if self.delivers else flow
        lists = self.trackers and self.random.random() < 0.85
        self.sim.add_flow(with_items(self.random, flow) if lists else flow)

    def make_job(self):
        pick = self.random.choice
        spec = convert({"prompt": "go", "schedule": soon(self.sim, 30)}, Flow)
        request = i.CreateJob(pick((YOU, AGENT)), spec, session=pick((None, Session(1, "born"))))
        [id] = [event.flow for event in self.sim.submit(request) if type(event) is e.Defined]
        self.script(id)
        self.ids[2:] = [id]

    def kill_too_late(self, id):
        """The step has ended by itself when the order comes."""
        for flow, slot, process in self.sim.state.live_slots():
            if flow.id == id and self.sim.keeper.live.pop(process.id, None):
                self.sim.kill(slot.id)
                if flow.job:
                    self.sim.pause(id)
                report = Report(True) if flow.spec and flow.spec.is_agent else None
                self.sim.submit(i.Exit(process.id, id, self.random.choice((0, 1)), report=report))

    def inside_a_run(self, id):
        for flow, slot, process in self.sim.state.live_slots():
            if flow.id == id:
                self.sim.submit(i.Observe(id, process.id, Progress("working", answered=True)))
                self.sim.submit(i.Note(id, YOU, "steered", slot.id))
                self.sim.submit(i.SetWakeup(inside(self.sim, id), 90))

    def change_files(self, id):
        for _ in range(self.random.choice((1, 3))):
            self.sim.submit(i.ChangeFiles(id, Payload("files", "a.py"), self.sim.now))

    def act(self):
        sim, pick = self.sim, self.random.choice
        sim.advance(pick((0, 7, 15, 45)))
        id = pick(self.ids)
        actions = [
            *[lambda: sim.run(id, force=pick((False, True, True)))] * 4,
            *[lambda: sim.resume(id)] * 2,
            lambda: sim.pause(id),
            lambda: sim.kill(id),
            lambda: self.kill_too_late(id),
            lambda: sim.extend(id, 200),
            lambda: sim.queue(id, "payload"),
            lambda: self.edit(pick("ab")),
            lambda: sim.remove_flow("b"),
            lambda: self.inside_a_run(id),
            lambda: self.change_files(id),
            lambda: sim.advance(400),
            self.make_job,
            *[lambda: work.answer(sim, self.random, id)] * 8 * self.delivers,
            *(pick(self.trackers).actions() if self.trackers else ()),
        ]
        with suppress(UserError):
            pick(actions)()
