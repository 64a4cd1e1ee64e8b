"""A random story from a seed: flows, and the sleeps, crashes, edits and commands that befall them.

`play(seed)` raises if any promise is broken. benchmarks/seeds.py plays them by the thousand.
"""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from random import Random

from fsmcron.base.errors import UserError
from fsmcron.core import events as e
from fsmcron.core.agenda import Agenda
from fsmcron.core.inputs import DeleteJob, DropItem, Kill, RetryItem, SetWakeup
from fsmcron.core.values import Caller
from fsmcron.log.reader import Log
from fsmcron.log.record import LogError
from fsmcron.simulator.scripts import QuotaScript
from fsmcron.testing import YOU, Report, RunScript, Simulation, StepScript
from fsmcron.views.items import items
from fsmcron.views.status import flow_faults
from tests.core import work
from tests.core.item_count import ItemCount
from tests.core.oracle import EVERY, FIXED_CRONS, WALL_CLOCK_CRONS, Oracle
from tests.core.tracker import Tracker, with_items
from tests.support.jobs import create, soon

ACTIONS = 20
IDS = ("a", "b", "c")
ZONES = ("UTC", "America/New_York", "Europe/London", "Asia/Kolkata")
# An ordinary night, and the hours before the clocks change in New York and in London.
STARTS = [
    datetime.fromisoformat(text).timestamp()
    for text in ("2027-01-04T00:00Z", "2027-03-14T05:00Z", "2027-11-07T04:00Z", "2027-10-30T23:00Z")
]
GATES = [
    *[StepScript()] * 3,
    StepScript(seconds=40),
    StepScript(seconds=100),
    StepScript(exit=1),
    StepScript(exit=75),
    StepScript(exit=2, stderr="no network"),
    StepScript(lost=True),
]
RUNS = [
    *[RunScript(), RunScript(exit=1)] * 2,
    RunScript(seconds=600, cost_usd=1),
    RunScript(seconds=2000.5, exit=1, cost_usd=2),
    RunScript(seconds=5000),
    RunScript(lost=True),
    RunScript(cause="auth"),
    RunScript(cause="unreachable"),
    RunScript(cause="incompatible"),
    RunScript(exit=1, report=Report(cause="usage_limit", turns=1, tool_calls=1)),
    RunScript(exit=1, report=Report(cause="usage_limit", limited_model="opus")),
    RunScript(exit=1, report=Report(cause="daily_budget", turns=1, tool_calls=1, cost_usd=60)),
]
LOOKS = ("gate", "list", "access", "follow")
CHECKS = [StepScript(), StepScript(seconds=5), StepScript(exit=1)]


def iso(instant):
    return datetime.fromtimestamp(instant, UTC).isoformat()


def play(seed, actions=ACTIONS):
    """Returns a count of what came about, by outcome and reason."""
    random = Random(seed)
    start, zone = random.choice(STARTS) - random.choice((0, 0.3)), random.choice(ZONES)
    with Simulation(start, timezone=zone) as sim:
        story = Story(sim, random, zone)
        for _ in range(actions):
            story.act()
        return story.finish()


class Story:
    def __init__(self, sim, random, zone):
        self.sim, self.random, self.zone = sim, random, zone
        self.start = self.latest = sim.now
        self.was_set_back = False
        self.starts, self.stuck, self.queued = 0, {}, set()
        self.flows, self.oracles, self.launched = {}, defaultdict(Oracle), {}
        sim.on_turn = self.check_turn
        self.delivers = random.random() < 0.4
        self.lists, self.trackers, self.count = random.random() < 0.4, {}, ItemCount(sim)
        self.has_reserve = Random(repr(random.getstate())).random() < 0.2
        self.configure()
        sim.script_health(*random.choices(CHECKS, k=3), StepScript())
        limited = RunScript(usage_limit_until=iso(self.start + 5400))
        if self.has_reserve:
            limited = RunScript(quota=QuotaScript(90, iso(self.start + 5400)))
        for id in IDS[: random.randint(1, 3)]:
            sim.script_gates(id, *random.choices(GATES, k=4), StepScript())
            runs = [*RUNS, limited, *work.RUNS * 2 * self.delivers]
            sim.script_runs(
                id, *random.choices(runs, k=4 + 8 * self.delivers), random.choice(RUNS[:7])
            )
            work.script_work(sim, random, id)
            sim.script_verify(id, *random.choices(CHECKS, k=2))
            if self.lists:
                self.trackers[id] = Tracker(sim, random, id)
            self.edit(id)
        self.ids = list(self.flows)
        self.tell_oracles()

    def maybe(self, chance, **fields):
        return fields if self.random.random() < chance else {}

    def schedule(self):
        pick, maybe = self.random.choice, self.maybe
        once = iso(self.sim.now // 1800 * 1800 + pick((-3600, 1800, 3600, 5400)) + 7)
        cron = pick([*WALL_CLOCK_CRONS, *FIXED_CRONS])
        return {
            **pick([{"every": pick(list(EVERY))}, {"cron": cron}] * 2 + [{"at": once}]),
            "jitter": self.random.random() < 0.3,
            **maybe(0.3, timezone=pick(ZONES)),
            **maybe(0.2, catch_up="skip"),
            **maybe(0.2, catch_up_seconds=pick((20, 900))),
            **maybe(0.1, until=iso(self.start + 7200)),
        }

    def edit(self, id):
        pick, maybe = self.random.choice, self.maybe
        old = self.flows.get(id, {}).get("schedule")
        safety = {
            **maybe(0.3, retries=pick((1, 2))),
            **maybe(0.4, lock="repo"),
            **maybe(0.3, max_failures=2),
            **maybe(0.2, timeout_seconds=900),
        }
        agent = {"prompt": "go", "safety": safety | maybe(0.3, daily_budget_usd=1)}
        self.flows[id] = {
            "id": id,
            **pick((agent, {"command": "go", "safety": safety})),
            **maybe(0.9, schedule=pick((old, None)) or self.schedule()),
            **maybe(0.4, preflight=[{"command": "gate"}] * pick((1, 1, 2))),
            **maybe(0.15, verify="check"),
            **maybe(0.2 * (id != "a"), on=[{"after": "a", "outcome": pick(("any", "failed"))}]),
        }
        if self.delivers and self.random.random() < 0.8:
            self.flows[id] = work.with_work(self.random, self.flows[id])
        if self.lists and self.random.random() < 0.85:
            self.flows[id] = with_items(self.random, self.flows[id])
        if self.has_reserve and "prompt" in (flow := self.flows[id]):
            can_fall_back = not {"daily_budget_usd", "max_cost_usd"} & flow["safety"].keys()
            flow["fallback"] = [{"model": "small"}, *[{"agent": "codex"}] * can_fall_back]
        self.sim.add_flow(self.flows[id])

    def remove(self, id):
        self.flows.pop(id, None)
        self.sim.remove_flow(id)

    def configure(self):
        cap = self.maybe(0.5, max_concurrent_agents=1)
        cap |= {"quota_percent": 80} if self.has_reserve else {}
        self.sim.configure(cap | self.maybe(0.15, health_check="ping"))

    def move(self):
        self.zone = self.random.choice(ZONES)
        self.sim.set_timezone(self.zone)

    def set_back(self, seconds):
        self.was_set_back = True
        self.sim.set_clock(max(self.sim.now - seconds, self.start))

    def make_job(self, span):
        schedule = self.random.choice((soon(self.sim, span), {"cron": "0 9 * * *"}))
        self.sim.script_runs(create(self.sim, schedule), *self.random.choices(RUNS, k=2), {})

    def wake_up(self, span):
        for flow, slot, _ in self.sim.state.live_slots()[:1]:
            self.sim.submit(SetWakeup(Caller("you", flow.id, slot.id), span))

    def change_item(self, id):
        for row in items(self.sim.state.find(id))[-1:]:
            self.sim.submit(self.random.choice((RetryItem, DropItem))(id, YOU, row["key"]))

    def act(self):
        sim, pick = self.sim, self.random.choice
        # Often to a round time, so that actions land exactly on slots.
        round_times = (600 - sim.now % 600, 1800 - sim.now % 1800)
        sim.advance(pick((0, 0.25, 20, *round_times, max(pick(round_times) - 0.3, 0))))
        self.latest = max(self.latest, sim.now)
        id, span = pick(self.ids), pick((1, 45, 700, 4000, 20000))
        actions = [
            *[lambda: sim.sleep(span), lambda: self.edit(id), lambda: sim.down(span)] * 2,
            *[sim.crash if sim.is_up else sim.restart] * (1 if sim.is_up else 6),
            lambda: sim.set_clock(sim.now + span),
            lambda: self.set_back(min(span, 4000)),
            self.move,
            self.configure,
            lambda: self.remove(id),
            lambda: sim.break_flow(id) if sim.is_up and id in self.flows else None,
            lambda: sim.run(id, force=pick((False, True))),
            lambda: sim.queue(id, "payload"),
            lambda: sim.pause(pick((id, None)), until=pick((None, sim.now + span))),
            lambda: sim.resume(pick((id, None))),
            lambda: sim.kill(id),
            lambda: sim.extend(id, span),
            lambda: self.make_job(span),
            lambda: self.wake_up(span),
            lambda: self.change_item(id),
            *[lambda: work.answer(sim, self.random, id)] * 6 * self.delivers,
            *(self.trackers[id].actions() * 2 if self.lists else ()),
        ]
        try:
            pick(actions)()
        except LogError:
            raise
        except UserError:
            pass  # a refused request changes nothing, which the replay at the end confirms
        self.latest = max(self.latest, sim.now)
        self.tell_oracles()
        self.check_nothing_waits_in_vain()

    def tell_oracles(self):
        for id in self.ids if self.sim.is_up else ():
            self.oracles[id].see(self.sim.now, self.flows.get(id, {}).get("schedule"), self.zone)

    def check_turn(self, events):
        state = self.sim.state
        self.count.see(events)
        # A flow with no slot is not held, even if it is held again by the time of the next look.
        self.stuck = {id: since for id, since in self.stuck.items() if id in state.open_flows}
        for event in events:
            self.starts += type(event) in (e.Started, e.Removed, e.KillOrdered)
            if type(event) is e.Queued:
                self.queued.add((event.flow, event.id))
            elif type(event) in (e.Dequeued, e.ItemDropped):
                for id in getattr(event, "events", None) or getattr(event, "key", "").split():
                    self.queued.remove((event.flow, id))
            elif type(event) is e.StepStarted:
                flow = state.flows[event.flow]
                slot = flow.slot(event.slot)
                if event.kind == "run" and slot.trigger == "schedule":
                    first = self.launched.setdefault((flow.id, slot.due), slot.id)
                    assert first == slot.id, "a slot was launched twice"
                is_launch = event.kind in ("gate", "list", "access", "setup") or (
                    event.kind == "run" and slot.round == 1 and not slot.plan.spec.setup
                )
                if is_launch and not (slot.force or slot.restarts):
                    was_later = any(type(it) is e.Paused for it in events[events.index(event) :])
                    assert not flow.pause or was_later, "a paused flow was started"
                    assert state.settled <= state.at, "a step started just after a wake"
                self.check_processes(slot)

    def check_processes(self, slot):
        live = [each for each in self.sim.keeper.live.values() if each.step]
        locks = [each for each in live if each.slot.lock]
        places = {(each.flow, each.slot.item and each.slot.item.key) for each in live}
        assert len(places) == len(live), "a flow or an item overlaps itself"
        if slot.item and slot.steps_started == 1:
            mine = [it for it in live if it.flow == self.sim.state.live[slot.id] and it.slot.item]
            at_work = sum(each.step.kind in ("setup", "run") for each in mine)
            assert at_work <= slot.plan.spec.item_options.parallel, "items.parallel was passed"
        assert len(locks) <= 1, "two flows hold one lock"
        # A slot that has its place keeps it, even if the cap is lowered.
        if (
            slot.steps_started == 1
            and slot.plan.spec.is_agent
            and not (slot.force or slot.is_listing or self.delivers)
        ):
            slots = (self.sim.state.flows[each.flow].slot(each.slot.id) for each in live)
            agents = sum(it.plan.spec.is_agent and not (it.force or it.is_listing) for it in slots)
            assert agents <= self.sim.state.config.max_concurrent_agents, "the cap was passed"

    def check_nothing_waits_in_vain(self):
        state = self.sim.state
        assert self.sim.next_deadline == Agenda(state).next_deadline()
        if not self.sim.is_up:
            return
        assert self.sim.next_deadline > self.sim.now
        for flow in state.flows.values():
            running = any(slot.process and slot.step.kind not in LOOKS for slot in flow.slots)
            assert (flow.state == "running") == running
            assert flow.state != "idle" or not (flow.slots or flow.pause)
            assert flow.state != "paused" or flow.pause
            assert flow.state != "gated" or flow.slots
            for slot in flow.slots:
                obstacle = {
                    "lock": state.locks or state.health.step,
                    "capacity": state.agents_busy or state.health.step,
                    "overlap": flow.busy_slot,
                    "parallel": any(each.item and each.process for each in flow.slots),
                    "paused": flow.pause,
                    "invalid": flow.error or slot.plan.spec.context.env,
                    "unhealthy": state.health.error,
                    "health_check": state.health.step,
                }.get(slot.held)
                assert slot.process or slot.until or obstacle, f"{flow.id} waits in vain: {slot}"
            self.check_no_item_waits_in_vain(flow)
            self.check_nothing_stops_in_silence(flow)

    def check_no_item_waits_in_vain(self, flow):
        slots = [slot for slot in flow.slots if slot.item]
        assert len({slot.item.key for slot in slots}) == len(slots), "an item has two slots"
        for key, item in flow.items.items():
            assert not item.newer or item.slot, f"a new version of {key} waits for nothing"
            if not (item.is_set_aside or key in flow.backoffs or flow.pause or flow.removed):
                is_full = len(slots) >= (flow.spec.item_options.parallel if flow.spec else 0)
                assert item.slot or is_full or "max_open" in [slot.held for slot in slots], key

    def check_nothing_stops_in_silence(self, flow):
        """Counted apart from the core: from when a slot was last seen not to be held."""
        sim, reasons = self.sim, {slot.held for slot in flow.slots if not slot.process}
        is_stuck = reasons and reasons <= {"lock", "capacity", "unhealthy", "usage_limit", "auth"}
        mark = (flow.last_run, flow.last_result, flow.pause, flow.last_pause, self.starts)
        if not is_stuck or flow.busy_slot or flow.pause:
            self.stuck.pop(flow.id, None)
        elif self.stuck.setdefault(flow.id, (mark, sim.clock.awake))[0] != mark:
            self.stuck[flow.id] = mark, sim.clock.awake
        elif sim.clock.awake - self.stuck[flow.id][1] > 3601:
            assert flow_faults(sim.state, flow) and sim.alerts, f"{flow.id} stopped in silence"

    def work_through(self, id, tracker):
        """The flow comes back, and now all goes well. Nothing that is listed may be left undone."""
        sim, listing = self.sim, {"command": "list", "key": "n", "version": "v"}
        sim.configure({})
        tracker.script()
        for name in (id, f"{id}/x"):
            sim.script_runs(name, {})
        sim.add_flow({"id": id, "command": "go", "items": listing})
        sim.resume(id)
        for row in sim.items(id):
            if (row["trigger"], row["state"]) == ("item", "set_aside"):
                sim.retry_item(id, row["key"])
        sim.advance("1h")
        sim.run(id)
        sim.advance("1h")
        assert not sim.state.flows[id].items, "an item was never settled"
        self.count.check_all_done(id, tracker.open)

    def finish(self):
        sim = self.sim
        if not sim.is_up:
            sim.restart()
            self.tell_oracles()
        sim.advance_to(self.latest + 60)
        self.check_nothing_waits_in_vain()
        steady = {
            id for id, it in self.oracles.items() if (it.changes, it.since) == (1, self.start)
        }
        for id in self.ids:
            self.remove(id)
        for id in sorted(sim.state.jobs):
            sim.submit(DeleteJob(id, YOU))
        self.tell_oracles()
        sim.resume()
        sim.advance("1d")
        for flow in list(sim.state.flows.values()):
            for slot in [slot for slot in flow.slots if slot.held in ("paused", "invalid")]:
                assert slot.state == "resuming"
                sim.submit(Kill(flow.id, YOU, slot.id))
        sim.advance("4d")
        assert max(sim.keeper.work.merges.values(), default=1) == 1, "one was merged twice"
        assert not sim.state.open_flows, "a slot was never closed"
        for id, tracker in self.trackers.items():
            self.work_through(id, tracker)
        left = {(flow.id, row["key"]) for flow in sim.state.flows.values() for row in items(flow)}
        assert left == self.queued, "a queued event was lost or invented"
        rows = sim.rows()
        for id in self.ids:
            mine = [row for row in rows if (row.flow, row.trigger) == (id, "schedule")]
            # Time that is lived twice under two schedules has no one list of slots.
            self.oracles[id].check(mine, exact=id in steady or not self.was_set_back)
        replayed = Log(sim.home)
        replayed.catch_up()
        assert replayed.state == sim.state
        sim.verify()
        return Counter((row.outcome, row.reason) for row in rows)
