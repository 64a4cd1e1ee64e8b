"""The keeper's part in a simulation: steps that follow a script, and run nothing."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, repeat
from math import inf
from typing import Any, get_args

from msgspec import Struct, structs

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.core import health, quota
from fsmcron.core.inputs import Exit
from fsmcron.core.state import Slot
from fsmcron.core.values import ACCOUNT_REASONS, Listing, Report, Window
from fsmcron.flow.plan import OWN_KINDS, Step, StepKind
from fsmcron.flow.spec import Flow
from fsmcron.keeper.evidence import (
    FAILED,
    NOTHING,
    PASS,
    declared_failure,
    last_line_marker,
    marker_in,
    matching_line,
)
from fsmcron.schedule.notation import parse_instant
from fsmcron.schedule.zone import Zone
from fsmcron.simulator.fake_work import FakeWork
from fsmcron.simulator.scripts import (
    ListingScript,
    PullRequestScript,
    RunScript,
    StepScript,
)

SIGTERM = 15


class FakeProcess(Struct, gc=False):
    """A step in flight. `began`, `ends` and `limit` are in awake time, which stops in sleep."""

    id: str
    flow: str | None
    step: Step | None
    spec: Flow | None
    script: StepScript
    began: float
    limit: float
    ends: float = inf
    stopped: str | None = None
    slot: Slot | None = None
    listing: Listing | UserError | None = None


_DEFAULTS: dict[str, StepScript] = dict.fromkeys((*get_args(StepKind), "health"), StepScript())
_DEFAULTS |= {"run": RunScript(), "follow": PullRequestScript(), "list": ListingScript()}


class FakeKeeper:
    """Starts, times out and ends scripted steps. It outlives the daemon, as keepers do."""

    def __init__(self, on_listing: Callable[[FakeProcess], Listing | UserError]) -> None:
        self.on_listing = on_listing
        self.live: dict[str, FakeProcess] = {}
        self.next_end = inf
        self.work = FakeWork()
        self._scripts: dict[tuple[str, str | None], Iterator[StepScript]] = {}

    def script(self, kind: str, flow: str | None, scripts: Sequence[StepScript]) -> None:
        """What the coming steps of this kind do, in turn. The last entry repeats.

        For one item's steps alone, `flow` is FLOW/KEY.
        """
        self._scripts[kind, flow] = chain(
            scripts, repeat(scripts[-1] if scripts else _DEFAULTS[kind])
        )

    def start(self, id: str, flow: str | None, slot: Slot | None, awake: float) -> None:
        """With no `slot`, it is the health check."""
        step, spec = (slot.step, slot.step_spec) if slot else (None, None)
        kind = step.kind if step else "health"
        own = self._scripts.get((kind, f"{flow}/{slot.item.key}")) if slot and slot.item else None
        scripts = own or self._scripts.get((kind, flow))
        script = next(scripts) if scripts else _DEFAULTS[kind]
        limit = (step.timeout_seconds or inf) if step else health.TIMEOUT_SECONDS
        process = self.live[id] = FakeProcess(id, flow, step, spec, script, awake, limit, slot=slot)
        if kind == "list":  # it looks at the log as it begins, and much may happen before it ends
            process.listing = self.on_listing(process)
        self._schedule_end(process, process.limit)

    def extend(self, id: str, seconds: float) -> None:
        """`seconds` is the sum of all its extensions."""
        if (process := self.live.get(id)) and process.stopped != "kill":
            self._schedule_end(process, process.limit + seconds)
            self._find_next_end()

    def kill(self, id: str, awake: float) -> None:
        if process := self.live.get(id):
            process.ends, process.stopped = awake, "kill"
            self._find_next_end()

    def reap(self, awake: float, wall: float, zone: Zone) -> list[tuple[FakeProcess, Exit]]:
        """The steps that have ended by now, in the order in which they began."""
        ended = [process for process in self.live.values() if process.ends <= awake]
        for process in ended:
            del self.live[process.id]
        self._find_next_end()
        return [(each, self._with_findings(each, _exit_of(each, wall, zone))) for each in ended]

    def _with_findings(self, process: FakeProcess, exit: Exit) -> Exit:
        script, step, slot = process.script, process.step, process.slot
        if not (step and slot) or script.never_started:
            return exit
        if isinstance(script, RunScript) and step.kind == "run":
            said_nothing = NOTHING in (script.output or "")
            if script.changes or (script.changes is None and not said_nothing):
                self.work.change(slot.place, script.concern)
        elif step.kind == "list" and exit.code == 0:
            if isinstance(listing := process.listing, UserError):
                return structs.replace(exit, code=2, output=str(listing))
            return structs.replace(exit, output="", listing=listing)
        elif step.kind in OWN_KINDS and exit.code == 0:
            found = script if isinstance(script, PullRequestScript) else PullRequestScript()
            findings = self.work.findings(
                step.kind, slot, found.state, found.checks, found.has_moved
            )
            return structs.replace(exit, **findings)
        return exit

    def _schedule_end(self, process: FakeProcess, limit: float) -> None:
        seconds = process.script.seconds
        process.stopped = "timeout" if seconds > limit else None
        process.ends = round(process.began + min(seconds, limit), 3)
        self.next_end = min(self.next_end, process.ends)

    def _find_next_end(self) -> None:
        self.next_end = min([each.ends for each in self.live.values()]) if self.live else inf


def _exit_of(process: FakeProcess, wall: float, zone: Zone) -> Exit:
    script, step = process.script, process.step
    if script.lost or script.never_started:
        lost = "its keeper ended without a result"
        return Exit(
            process.id, process.flow, lost=lost, ended=wall, never_started=script.never_started
        )
    if step and step.agent and not isinstance(script, RunScript):  # a reviewer
        verdict = script.output or (f"{FAILED} the script says so" if script.exit else PASS)
        script = RunScript(output=verdict, signal=script.signal)
    output = script.output or ""
    found: dict[str, Any] = {}
    if step and isinstance(script, RunScript) and step.agent:
        report = found["report"] = script.report or _report_of(script, process, wall, zone)
        output = output or report.answer
    elif step and output and step.kind == "run":
        found["marker"] = last_line_marker(output)
    if step and (output or script.output is not None):
        found["matched"] = matching_line(
            output, step.skip_when, step.failure_patterns, is_agent=bool(step.agent)
        )
    signal = SIGTERM if process.stopped else script.signal
    return Exit(
        process.id,
        process.flow,
        None if signal else script.exit,
        signal,
        process.stopped,
        ended=wall,
        output=_excerpt(output),
        stderr=_excerpt(script.stderr),
        cursor=script.cursor,
        **found,
    )


def _report_of(script: RunScript, process: FakeProcess, wall: float, zone: Zone) -> Report:
    """What an adapter would have made of an agent that behaved as the script says."""
    assert process.spec is not None
    if script.usage_limit_until:
        resets_at = parse_instant(script.usage_limit_until, zone)
        if resets_at > wall:
            detail = f"the usage limit is reached until {zone.iso(resets_at)}"
            return Report(True, "", "usage_limit", detail, resets_at, cost_usd=script.cost_usd)
    cause, detail = _cause_of(script, process.spec)
    work = int(cause not in ACCOUNT_REASONS)
    answer = _excerpt(script.output or "")
    report = Report(
        True, answer, cause, detail, cost_usd=script.cost_usd, turns=work, tool_calls=work
    )
    if use := script.quota:
        minutes = quota.WEEK if use.weekly else quota.FIVE_HOURS
        window = Window(minutes, use.percent, parse_instant(use.until, zone))
        report = structs.replace(report, quota=(window,))
    if process.stopped:
        return structs.replace(report, finished=False, cause=None)
    if not answer:
        return report
    return structs.replace(report, gave_up=declared_failure(answer), marker=marker_in(answer))


def _cause_of(script: RunScript, spec: Flow) -> tuple[str | None, str]:
    if script.cause:
        return script.cause, script.output or f"the script says {script.cause}"
    limit = spec.safety.max_cost_usd
    if limit and (script.cost_usd or 0) > limit:
        return "budget", f"it passed its max_cost_usd of ${limit:.2f}"
    return None, ""


def _excerpt(text: str) -> str:
    return text.strip()[-limits.EXCERPT_CHARS :]
