"""What each tool does. The caller is always an agent, whatever its environment says."""

import os
import time
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import structs

from fsmcron.base import limits
from fsmcron.base.errors import UnknownFlow, UserError
from fsmcron.base.home import Home
from fsmcron.base.platform import birth_of
from fsmcron.control.caller import current_caller
from fsmcron.control.protocol import daemon_pid
from fsmcron.control.requests import submit
from fsmcron.core.inputs import DeleteJob, SetWakeup
from fsmcron.core.state import FlowState
from fsmcron.core.values import Caller, Session
from fsmcron.flow.spec import Context, Flow, Safety
from fsmcron.log.reader import Log
from fsmcron.mcp import schemas
from fsmcron.ops import jobs
from fsmcron.ops.missing_grants import job_warnings
from fsmcron.schedule.cron_advice import ZONE_PREFIX, check_cron, cron_warnings
from fsmcron.schedule.notation import format_duration
from fsmcron.schedule.spec import Schedule
from fsmcron.schedule.timetable import timetable
from fsmcron.schedule.when import user_zone
from fsmcron.schedule.zone import Zone
from fsmcron.views.history import Row, history
from fsmcron.views.jobs import answer_of, job_facts

Facts = dict[str, Any]

HISTORY_ROWS = 10
LISTED_PROMPT_CHARS = 1000
ROW_FIELDS = ("run", "count", "due", "started", "ended", "outcome", "reason", "detail", "cost_usd")
# A match this many times nearer behind than ahead is the one that was meant.
JUST_PASSED_RATIO = 12
SHORT_WAIT_SECONDS = 3600


class Tools:
    """One session's tools. `safety` is what the user has allowed this server's jobs."""

    def __init__(self, home: Home, safety: Safety, agent: str) -> None:
        self._home, self._safety, self._agent = home, safety, agent
        self._caller = current_caller(home)
        self._wakeup_job: str | None = None

    def call(self, arguments: schemas.Arguments, client: str) -> Facts:
        """Raises UserError with what the model should be told."""
        by = structs.replace(self._caller, name=f"{client} over MCP", agent=True)
        match arguments:
            case schemas.CronCreate():
                timing = partial(cron_schedule, arguments.cron, arguments.recurring)
                facts = self._create(by, arguments.prompt, timing, durable=arguments.durable)
                warnings = [*facts.get("warnings", ()), *cron_warnings(arguments.cron, is_job=True)]
                return facts | ({"warnings": warnings} if warnings else {})
            case schemas.CronDelete():
                _agents_job(Log.open(self._home), arguments.id)
                submit(self._home, DeleteJob(arguments.id, by))
                return {"id": arguments.id, "deleted": True}
            case schemas.CronHistory():
                return self._history(arguments.id)
            case schemas.ScheduleWakeup():
                return self._wakeup(by, arguments)
        return self._list()

    def _create(
        self, by: Caller, prompt: str, timing: jobs.Timing, *, durable: bool, name: str = ""
    ) -> Facts:
        if not prompt.strip():
            raise UserError("prompt: it is empty")
        draft = Flow(
            name=jobs.title_of(name or prompt),
            prompt=prompt,
            agent=self._agent,
            safety=self._safety,
            context=Context(os.getcwd()),
        )
        # The server lives exactly as long as its session: it ends when its input closes.
        session = None if durable else Session(os.getpid(), birth_of(os.getpid()) or "")
        flow, state = jobs.make_job(self._home, by, draft, timing, session)
        facts = job_facts(flow, state.zone) | {"answer_goes_to": _destination(flow)}
        warnings = job_warnings(flow.spec or draft)
        return facts | ({"warnings": warnings} if warnings else {})

    def _list(self) -> Facts:
        state = Log.open(self._home).state
        is_up = daemon_pid(self._home) is not None
        zone = state.zone if is_up else user_zone()
        listed = [
            job_facts(flow, zone)
            | {"prompt": (flow.spec.prompt or "")[:LISTED_PROMPT_CHARS], "state": flow.state}
            for flow in sorted(map(state.flows.__getitem__, state.jobs), key=lambda f: f.defined_at)
            if flow.spec and flow.job and flow.job.by.agent
        ]
        now = zone.iso(time.time())
        return {"now": now, "timezone": zone.name, "daemon_running": is_up, "jobs": listed}

    def _history(self, id: str) -> Facts:
        log = Log.open(self._home)
        flow, zone = _agents_job(log, id), log.state.zone
        return {
            "id": id,
            "state": flow.removed or flow.state,
            "next_fire": job_facts(flow, zone)["next_fire"] if flow.exists else None,
            "runs": [_run_facts(log, row) for row in history(log, id, HISTORY_ROWS)],
        }

    def _wakeup(self, by: Caller, wanted: schemas.ScheduleWakeup) -> Facts:
        seconds = None if wanted.stop else wanted.delay_seconds
        if seconds is None and not wanted.stop:
            raise UserError("give delaySeconds, or stop: true")
        if len(wanted.prompt.encode()) > limits.PROMPT_BYTES:
            raise UserError(f"prompt: it is limited to {limits.PROMPT_BYTES // 1024} KiB")
        if by.run:
            zone = jobs.ensure_daemon(self._home, by).zone
            request = SetWakeup(by, seconds, wanted.reason, wanted.prompt or None)
            fires = jobs.set_wakeup(self._home, request)
            return {"id": by.flow, "next_fire": fires and zone.iso(fires)}
        # Outside a run there is no flow to wake, so the wake-up is a one-shot job.
        facts: Facts = {"id": None, "next_fire": None}
        if seconds is not None:
            timing, name = partial(_after, seconds), f"wake-up: {wanted.reason or wanted.prompt}"
            facts = self._create(by, wanted.prompt, timing, durable=True, name=name)
        earlier, self._wakeup_job = self._wakeup_job, facts["id"]
        if earlier:
            with suppress(UserError):  # it has fired already
                submit(self._home, DeleteJob(earlier, by))
        return facts


def cron_schedule(cron: str, recurring: bool, now: float, zone: Zone) -> Schedule:
    """A one-shot is pinned to the expression's next match."""
    if not cron.strip():
        raise UserError("cron: it is empty; give five fields, like 7 9 * * *")
    if ZONE_PREFIX.fullmatch(cron):
        raise UserError(f"cron: it takes no zone; give five fields, with the time in {zone.name}")
    check_cron(cron, is_job=True)
    repeating = Schedule(cron=cron, jitter=True)
    table = timetable(repeating, zone)
    if (due := table.after(now)) is None:
        raise UserError(f"{cron!r} has no coming match")
    if recurring:
        return repeating
    passed, last = table.between(now - (due - now) / JUST_PASSED_RATIO, now)
    if passed and due - now > SHORT_WAIT_SECONDS:
        raise UserError(
            f"that time has just passed: it was {zone.iso(last)}, and it is now {zone.iso(now)}."
            f" The next match is {format_duration(due - now)} away. Pin a later minute and day."
        )
    return Schedule(at=zone.iso(due), jitter=True)


def _after(seconds: float, now: float, zone: Zone) -> Schedule:
    return Schedule(at=zone.iso(round(now + seconds)))


def _run_facts(log: Log, row: Row) -> Facts:
    whole = row.to_json(log.state.zone)
    facts = {name: whole[name] for name in (*ROW_FIELDS, "warnings")}
    return facts | {"answer": answer_of(log, row) if row.ended else None}


def _agents_job(log: Log, id: str) -> FlowState:
    flow = None
    with suppress(UnknownFlow):
        flow = log.find(id)
    if not flow or not flow.job or not flow.job.by.agent:
        raise UserError(
            f"no agent has made a job {id[:100]!r}; CronList has the ids."
            " These tools cannot touch the user's own flows."
        )
    return flow


def _destination(flow: FlowState) -> str:
    assert flow.job is not None
    start = "a copy of this conversation" if flow.job.conversation else "a fresh conversation"
    where = f"It runs unattended, in {start}."
    if flow.job.by.run:
        where += " If this is a tmux run, still open then and with no more rights, it lands here."
    return f"{where} Read the answer with CronHistory, `fsmcron inbox` or `fsmcron logs {flow.id}`."
