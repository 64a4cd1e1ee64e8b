"""Flows that live only in the log, and flows that set their own next fire."""

from zlib import crc32

from msgspec import structs

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.core import alerts, calendar, definitions, rights, slots
from fsmcron.core.budgets import payer_of
from fsmcron.core.decision import Decision
from fsmcron.core.events import Archived, Defined, Noted, WakeupSet
from fsmcron.core.inputs import CreateJob, DeleteJob, SetWakeup
from fsmcron.core.state import FlowState
from fsmcron.core.values import JOB_PREFIX, Job, Logins, Origin, Payload, Wakeup, base36
from fsmcron.flow.spec import Flow, Notify, Sandbox
from fsmcron.schedule.timetable import timetable
from fsmcron.schedule.zone import DAY

LIFETIME_SECONDS = 7 * DAY
# "In one second" can be over by the time that the request arrives.
TRANSIT_SECONDS = 30
# For an agent, which could otherwise spend money as fast as it can be started.
SOONEST_WAKEUP_SECONDS = 60
# A job that expired under a wrong date comes back when the clock is put right.
EXPIRED_KEPT = 100


def on_create(d: Decision, request: CreateJob) -> None:
    if request.reopens:
        _reopen(d, request, request.reopens)
    else:
        _schedule(d, request)


def _schedule(d: Decision, request: CreateJob) -> None:
    state, spec, by = d.state, request.spec, request.by
    if not (schedule := spec.schedule) or schedule.timezone:
        raise UserError("a job needs a schedule, in the machine's time zone")
    table = timetable(schedule, state.zone)
    first = table.after(d.now if table.once is None else d.now - TRANSIT_SECONDS)
    if first is None:
        raise UserError("that time has already passed")
    expires = (d.now if table.once is None else first) + LIFETIME_SECONDS
    payer: str | None = None
    logins: Logins = ()
    if by.agent:
        creator, slot = rights.calling_run(state, by) or (None, None)
        spec = _as_agents_job(d, request, slot.plan.spec if slot else None)
        if creator:
            payer = payer_of(creator) or creator.id
            # It has its creator's env_file but not its env, in which the login may have been.
            has_env = slot and slot.plan.spec.context.env
            suffix = "-job" if has_env else ""
            logins = tuple((agent, login + suffix) for agent, login in creator.logins)
        if creator and creator.job:
            _check_within_life(d, creator.job, first)
            expires = min(expires, creator.job.expires)
            if table.once is None:  # a successor gets no last fire after its expiry
                spec = structs.replace(
                    spec, schedule=structs.replace(schedule, until=state.zone.iso(expires))
                )
    job = Job(by, expires, payer, request.conversation, request.session)
    calendar.rebase(d, _define(d, spec, job, logins))


def _reopen(d: Decision, request: CreateJob, origin: Origin) -> None:
    """It keeps the run's limits for any job that its agent makes, and is launched without them."""
    rights.check_person(request.by, "reopen a run")
    if d.state.reopened(request.conversation):
        return
    own, flow = request.spec, d.state.flows.get(origin.flow) or FlowState(origin.flow)
    spec = structs.replace(
        d.state.defaults,
        name=f"{origin.flow} {origin.run}, reopened",
        agent=own.agent,
        interactive=True,
        failure_patterns=(),
        safety=structs.replace(own.safety, retries=0, lock=None, daily_budget_usd=None),
        context=structs.replace(own.context, worktree=False, resume=False),
        notify=Notify(on=()),
    )
    job = Job(
        request.by, d.now + LIFETIME_SECONDS, origin.payer, request.conversation, None, origin
    )
    made = _define(d, spec, job, flow.logins, flow.directory)
    d.emit(Noted(origin.flow, origin.run, "reopened", request.by))
    slots.open_slot(d, made, "manual", d.now, force=True, by=request.by)


def _define(d: Decision, spec: Flow, job: Job, logins: Logins, directory: str = "") -> FlowState:
    number = d.seq
    while (id := JOB_PREFIX + base36(number)) in d.state.flows:
        number += 1
    version = f"{crc32(id.encode()):08x}"  # it has only one
    d.emit(Defined(id, structs.replace(spec, id=id), version, "", directory, job, logins))
    return d.state.flows[id]


def on_delete(d: Decision, request: DeleteJob) -> None:
    flow = d.state.find(request.flow)
    rights.check_control(d.state, request.by, flow, to_end=True)
    if not flow.job:
        raise UserError(f"{flow.id} is a flow file, not a job; delete flows/{flow.source}")
    definitions.remove(d, flow, "deleted" if request.by else "session_ended", request.by)


def on_set_wakeup(d: Decision, request: SetWakeup) -> None:
    run = rights.calling_run(d.state, request.by)
    if not run:
        raise UserError("a wake-up can be set only from inside a run")
    flow = d.state.find(run[0].id)
    if flow.reopens:
        raise UserError("a reopened conversation has no next run to wake up for")
    wakeup = None
    if request.seconds is not None:
        seconds = max(request.seconds, SOONEST_WAKEUP_SECONDS if request.by.agent else 0)
        wakeup = Wakeup(d.now + seconds, request.reason, request.prompt)
        if flow.job:
            _check_within_life(d, flow.job, wakeup.at)
    d.emit(WakeupSet(flow.id, wakeup, request.by))
    d.wake(flow)


def open_wakeup(d: Decision, flow: FlowState, wakeup: Wakeup) -> None:
    """An agent may reword its own job. To a user's flow its words are only a payload."""
    prompt = wakeup.prompt if flow.job else None
    payload = Payload("wakeup", wakeup.prompt) if wakeup.prompt and not flow.job else None
    slots.open_slot(d, flow, "wakeup", wakeup.at, durable=True, prompt=prompt, payload=payload)


def archive(d: Decision) -> list[str]:
    """Take jobs that are over out of the state, which every command loads. Returns their ids."""
    over = [flow for id in d.state.removed_jobs if not (flow := d.state.flows[id]).slots]
    expired = [flow.id for flow in over if flow.removed == "expired"]
    kept = set(expired[-EXPIRED_KEPT:])
    for flow in (leaving := [flow for flow in over if flow.id not in kept]):
        alerts.forget(d, flow)
        d.emit(Archived(flow.id))
    return [flow.id for flow in leaving]


def _as_agents_job(d: Decision, request: CreateJob, creator: Flow | None) -> Flow:
    """Built afresh from the few fields that an agent may choose, so that no other slips through."""
    spec, defaults = request.spec, d.state.defaults
    if spec.prompt is None:
        raise UserError("an agent can schedule only a prompt, never a shell command")
    jobs = (d.state.flows[id].job for id in d.state.jobs)
    if sum(1 for job in jobs if job and job.by.agent) >= limits.AGENT_JOBS:
        raise UserError(f"agents already have the limit of {limits.AGENT_JOBS} jobs; delete one")
    tier, tools, outside = spec.safety.tier, spec.safety.allowed_tools, spec.safety.grants.outside
    sandbox = Sandbox(outside=outside) if outside else True
    safety = structs.replace(defaults.safety, tier=tier, allowed_tools=tools, sandbox=sandbox)
    directory, model = spec.context.working_directory, spec.context.model
    context = structs.replace(defaults.context, working_directory=directory, model=model)
    agent = spec.agent
    if creator:
        inherited = structs.replace(creator.safety, tier=tier, allowed_tools=tools, retries=0)
        if creator.safety.tier == "elevated":  # it has no sandbox to hand down
            inherited = structs.replace(inherited, sandbox=sandbox)
        safety = rights.limited_to(inherited, creator.safety)
        # A job that can write keeps out of others' way as its creator does. But a tmux run holds
        # its lock while it waits for this very job.
        writes = safety.tier != "readonly"
        if not writes or creator.interactive:
            safety = structs.replace(safety, lock=None)
        worktree = writes and creator.context.worktree
        context = structs.replace(creator.context, env={}, worktree=worktree, resume=False)
        agent = creator.agent
    return structs.replace(
        defaults,
        name=spec.name,
        prompt=spec.prompt,
        agent=agent,
        schedule=spec.schedule,
        safety=safety,
        context=context,
    )


def _check_within_life(d: Decision, job: Job, instant: float) -> None:
    if instant > job.expires:
        raise UserError(
            f"this job expires at {d.when(job.expires)}, and cannot schedule anything after that"
        )
