"""Test flows from Python, on a fake clock, through the daemon's own core. Nothing is executed.

    with Simulation(start="2027-01-04T09:00Z") as sim:
        sim.add_flow({"id": "sync", "schedule": {"every": "10m"}, "command": "./sync"})
        sim.script_runs("sync", {"exit": 1})
        sim.advance("2h")
        sim.expect(flow="sync", outcome="failed", count=5)
        assert sim.status("sync")["paused_reason"] == "circuit_breaker"

Under pytest, the fixture `simulation` is one of these, and `make_simulation` makes more.
"""

import os
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, TypeVar, overload

import msgspec

from fsmcron.base.clock import FakeClock
from fsmcron.core import inputs
from fsmcron.core.events import Event
from fsmcron.core.values import Payload, Report
from fsmcron.flow.config import Config
from fsmcron.flow.document import Invalid, convert
from fsmcron.flow.validation import after_cycles
from fsmcron.log.reader import Log
from fsmcron.schedule.notation import parse_duration, parse_instant
from fsmcron.schedule.tzdb import load_zone
from fsmcron.schedule.zone import Zone
from fsmcron.simulator.driver import YOU, Simulator
from fsmcron.simulator.expect import Expectation, difference
from fsmcron.simulator.scenario import definition_of
from fsmcron.simulator.scripts import ListingScript, PullRequestScript, RunScript, StepScript
from fsmcron.views.history import Row, history
from fsmcron.views.items import items
from fsmcron.views.proof import Proof, verify
from fsmcron.views.status import flow_status

__all__ = [
    "YOU",
    "FakeClock",
    "ListingScript",
    "PullRequestScript",
    "Report",
    "Row",
    "RunScript",
    "Simulation",
    "StepScript",
]

Time = str | float | datetime
"""ISO text, epoch seconds or a datetime. With no offset, it is in the simulated machine's zone."""
Duration = str | float | timedelta
"""Text such as "90s" or "7d", seconds or a timedelta."""
Script = Mapping[str, Any] | StepScript
"""The fields of a StepScript or a RunScript, or one itself."""

START = "2027-01-04T00:00:00+00:00"
E = TypeVar("E")


class Simulation(Simulator):
    """A machine whose daemon is running, at `start` and in `timezone`, with no flows yet.

    Each call returns once all that is due has happened. Bad input and refused requests raise
    `fsmcron.errors.UserError`. With `keep`, the home is left in that new folder.
    """

    def __init__(
        self,
        start: Time = START,
        *,
        timezone: str = "UTC",
        config: Mapping[str, Any] | None = None,
        keep: str | os.PathLike[str] | None = None,
    ) -> None:
        settings = convert(config or {}, Config)
        super().__init__(_instant(start, load_zone(timezone)), timezone, keep)
        self.see_config(settings)
        self.restart()

    def add_flow(self, flow: Mapping[str, Any] | str | os.PathLike[str]) -> str:
        """Add or replace a flow, given as its fields or as a file. Returns its id."""
        source = dict(flow) if isinstance(flow, Mapping) else os.fspath(flow)
        define = definition_of(source, os.getcwd())
        files = self._files | {define.flow: define}
        if cycles := after_cycles({id: each.spec for id, each in files.items() if each.spec}):
            raise Invalid([cycles[define.flow]])
        self.see_file(define)
        return define.flow

    def break_flow(self, flow: str, error: str = "line 1: the file is broken") -> None:
        """Spoil the flow's file, until it is added again."""
        self.see_file(inputs.Define(flow, error=error, source=f"{flow}.json"))

    def remove_flow(self, flow: str) -> None:
        self.see_file(inputs.Undefine(flow))

    def configure(self, config: Mapping[str, Any]) -> None:
        """Replace config.json."""
        self.see_config(convert(config, Config))

    def script_runs(self, flow: str, *runs: Script) -> None:
        """What the flow's coming runs do, in turn. The last repeats.

        Here and below, "FLOW/KEY" scripts the steps of one item alone.
        """
        self.keeper.script("run", flow, [_script(each, RunScript) for each in runs])

    def script_gates(self, flow: str, *gates: Script) -> None:
        """What the flow's coming gates do, in turn. The last repeats."""
        self.keeper.script("gate", flow, [_script(each, StepScript) for each in gates])

    def script_verify(self, flow: str, *checks: Script) -> None:
        """What the flow's `verify` does each time. The last repeats."""
        self.keeper.script("verify", flow, [_script(each, StepScript) for each in checks])

    def script_listings(self, flow: str, *listings: Script | list[Any]) -> None:
        """What `items.command` does each time. A list is the items that it prints."""
        scripts = ({"items": each} if isinstance(each, list) else each for each in listings)
        self.keeper.script("list", flow, [_script(each, ListingScript) for each in scripts])

    def script_setup(self, flow: str, *setups: Script) -> None:
        self.keeper.script("setup", flow, [_script(each, StepScript) for each in setups])

    def script_push(self, flow: str, *pushes: Script) -> None:
        """What each push of a pull request does. Exit 75 is being offline."""
        self.keeper.script("push", flow, [_script(each, StepScript) for each in pushes])

    def script_pr_checks(self, flow: str, *looks: Script) -> None:
        """What each look at a pull request finds, such as {"checks": "red"}. The last repeats."""
        self.keeper.script("follow", flow, [_script(each, PullRequestScript) for each in looks])

    def script_merge(self, flow: str, *merges: Script) -> None:
        self.keeper.script("merge", flow, [_script(each, StepScript) for each in merges])

    def script_deliver(self, flow: str, *tries: Script) -> None:
        """What the flow's `deliver.command` does each time. The last repeats."""
        self.keeper.script("send", flow, [_script(each, StepScript) for each in tries])

    def script_health(self, *checks: Script) -> None:
        """What the health check does each time. The last repeats."""
        self.keeper.script("health", None, [_script(each, StepScript) for each in checks])

    def advance(self, duration: Duration) -> None:
        """Let time pass, awake."""
        self.run_until(round(self.now + _seconds(duration), 3))

    def advance_to(self, time: Time) -> None:
        self.run_until(self.instant(time))

    def sleep(self, duration: Duration) -> None:
        """Close the lid. Runs and timeouts stand still."""
        self.suspend(_seconds(duration))

    def down(self, duration: Duration) -> None:
        """`crash`, `advance` and `restart`."""
        self.crash()
        self.advance(duration)
        self.restart()

    def set_clock(self, time: Time) -> None:
        """Step the wall clock, forward or back."""
        self.step_clock(self.instant(time))

    def run(self, flow: str, *, force: bool = False, trial: bool = False) -> None:
        self.submit(inputs.Run(flow, YOU, force, is_trial=trial))

    def queue(self, flow: str, payload: str | None = None) -> None:
        """Send the flow an event, as `run --queue` does."""
        self.submit(inputs.Queue(flow, Payload("queue", payload), YOU))

    def pause(self, flow: str | None = None, *, until: Time | None = None) -> None:
        """Pause one flow, or all."""
        self.submit(inputs.Pause(YOU, flow, None if until is None else self.instant(until)))

    def resume(self, flow: str | None = None) -> None:
        self.submit(inputs.Resume(YOU, flow))

    def kill(self, name: str) -> None:
        """A flow's run, by the flow's id or by its own."""
        flows = self.state.flows.values()
        flow = next((flow.id for flow in flows for slot in flow.slots if slot.id == name), None)
        self.submit(inputs.Kill(flow, YOU, name) if flow else inputs.Kill(name, YOU))

    def approve(self, run: str) -> None:
        """Like `reject` and `reply`, it takes a flow's id too, if only one run can be meant."""
        self.answer("approve", run)

    def reject(self, run: str) -> None:
        self.answer("reject", run)

    def reply(self, run: str, text: str) -> None:
        self.answer("reply", run, text)

    def retry_item(self, flow: str, key: str) -> None:
        is_done = self.listings.index(flow).last(key) is not None
        self.submit(inputs.RetryItem(flow, YOU, key, is_done))

    def drop_item(self, flow: str, key: str) -> None:
        self.submit(inputs.DropItem(flow, YOU, key))

    def skip_backlog(self, flow: str) -> None:
        self.submit(inputs.Run(flow, YOU, force=True, skips_backlog=True))

    def edit_worktree(self, run: str) -> None:
        """Change a run's files by hand, as a person might before approving it."""
        self.keeper.work.change(run)

    def extend(self, flow: str, duration: Duration) -> None:
        self.submit(inputs.Extend(flow, YOU, _seconds(duration)))

    def instant(self, time: Time) -> float:
        """A time in epoch seconds, as rows and events have it."""
        return _instant(time, self._zone)

    def rows(self, flow: str | None = None) -> list[Row]:
        """The history, oldest first."""
        return history(self.log, flow)

    def items(self, flow: str) -> list[dict[str, Any]]:
        """The rows of `items --json`."""
        return items(self.state.find(flow, past=True), self.listings.index(flow).finished())

    def status(self, flow: str) -> dict[str, Any]:
        """The flow's entry in `status --json`."""
        return flow_status(self.state, self.log.find(flow), self.now)

    @overload
    def events(self) -> list[Event]: ...
    @overload
    def events(self, kind: type[E]) -> list[E]: ...
    def events(self, kind: type = object) -> list[Any]:
        """The log's events, or those of one class from `fsmcron.core.events`."""
        records = Log(self.home).follow()
        return [event for record in records for event in record.events if isinstance(event, kind)]

    def expect(self, **fields: Any) -> None:
        """Assert that `count` history rows, or at least one, match these fields."""
        __tracebackhide__ = True
        if found := difference(convert(fields, Expectation), self.rows(), self._zone):
            raise AssertionError(found)

    def verify(self) -> Proof:
        """Do what `replay --verify` does. Raises LogError, naming the first fault."""
        return verify(self.home)


def _script(script: Script, kind: type[StepScript]) -> StepScript:
    return script if isinstance(script, kind) else convert(msgspec.to_builtins(script), kind)


def _instant(time: Time, zone: Zone) -> float:
    if isinstance(time, int | float):
        return float(time)
    return parse_instant(time if isinstance(time, str) else time.isoformat(), zone)


def _seconds(duration: Duration) -> float:
    if isinstance(duration, str):
        return float(parse_duration(duration))
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else float(duration)
    if not 0 <= seconds < float("inf"):
        raise Invalid([f"{duration} is not a length of time; to go back, use set_clock"])
    return seconds
