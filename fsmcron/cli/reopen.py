"""Continue a finished run's conversation in tmux, with the run's own tier and sandbox.

It lasts until you exit the agent, and what it costs is charged to the flow. With no terminal it is
left detached; call reopen again to join it.

examples:
  fsmcron reopen r7k2
  fsmcron reopen build-fixer     # its latest run
  fsmcron reopen r7k2 --tier standard
"""

import argparse
import os
import subprocess
from contextlib import suppress
from shutil import which

from msgspec.structs import replace

from fsmcron.base.children import module_command
from fsmcron.base.errors import UnknownFlow, UserError
from fsmcron.base.git import git
from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option, print_result
from fsmcron.control.caller import current_caller
from fsmcron.control.follow import follow
from fsmcron.control.lookup import current_flow
from fsmcron.control.requests import submit
from fsmcron.core.events import Opened
from fsmcron.core.inputs import CreateJob
from fsmcron.core.rights import check_person
from fsmcron.core.values import Caller, Origin
from fsmcron.flow.spec import TIERS, Flow, Tier
from fsmcron.keeper import journal
from fsmcron.log.reader import Log
from fsmcron.runner.sessions import session_name
from fsmcron.views.changes import definition_of
from fsmcron.views.history import Row, find_run
from fsmcron.views.waiting import latest_run, refuse_if_waiting


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run's id, or a flow for its latest run")
    parser.add_argument("--tier", choices=TIERS, help="default: the tier that the run had")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    log, by = Log.open(home), current_caller(home)
    check_person(by, "reopen a run")
    if not which("tmux"):
        raise UserError("tmux is not on PATH")
    row = _finished_run(log, args.run)
    job, slot = _open(log, _request(log, row, by, args.tier), args.tier)
    step = _wait_for_agent(log, job, slot)
    if os.isatty(0) and not args.json:
        return _attach(log, job, slot, step)
    print_result(
        args,
        f"It is open in tmux, as {job}; join it from a terminal with fsmcron reopen {row.slot}",
        flow=row.flow,
        run=row.slot,
        job=job,
        socket=home.socket("tmux"),
        session=session_name(job, home.name_on_disk(step)),
    )
    return 0


def _finished_run(log: Log, name: str) -> Row:
    if not (row := find_run(log, name)):
        with suppress(UnknownFlow):
            row = find_run(log, latest_run(log.find(name)) or name)
    if not row or not row.run:
        raise UserError(f"there is no run {name}; fsmcron history lists them")
    refuse_if_waiting(flow := log.find(row.flow), row.run, "is not over")
    if slot := flow.slot_meant(row.run):
        way = "join it with fsmcron attach" if slot.in_tmux else "see fsmcron why"
        raise UserError(f"run {row.run} is not over; {way} {row.run}")
    item = flow.items.get(row.item) if row.item is not None else None
    if item and item.slot and flow.slot(item.slot).is_busy:
        raise UserError(f"run {item.slot} has gone on with its item; see fsmcron why {item.slot}")
    if not row.report or not row.report.conversation:
        raise UserError(f"run {row.run} had no conversation with an agent")
    return row


def _request(log: Log, row: Row, by: Caller, tier: Tier | None) -> CreateJob:
    """The rights are those that the run had, and the variables those that its flow has now."""
    assert row.slot and row.report
    if not (found := definition_of(log, log.find(row.flow), row)):
        raise UserError(f"the log has lost the definition of run {row.run}, and so its tier")
    _, defined = found
    spec, job = _at_tier(defined.spec, tier), defined.job
    if row.item is not None and not spec.items:
        spec = spec.in_directory(row.item)
    payer = (job and job.payer) or row.flow
    origin = (job and job.reopens) or Origin(row.flow, row.slot, payer, place=row.place)
    try:
        current, file = current_flow(log.home, log.state, origin.flow)
    except UserError:
        current, file = spec, None
    env_file = current.context.env_file
    context = replace(
        spec.context,
        working_directory=_directory(spec, row.worktree(log.home)),
        env=current.context.env if file else {},
        env_file=env_file if file or os.path.exists(env_file or "") else None,
    )
    origin = replace(origin, file=os.path.basename(file.path) if file else None)
    return CreateJob(by, replace(spec, context=context), row.report.conversation, reopens=origin)


def _at_tier(spec: Flow, tier: Tier | None) -> Flow:
    safety = spec.safety
    if not tier or tier == safety.tier:
        return spec
    if tier == "standard" and not spec.context.working_directory:
        raise UserError("the tier standard needs a working directory, and this run had none")
    # A command that a sandbox held would run unconfined at `readonly`.
    is_lower = TIERS.index(tier) < TIERS.index(safety.tier)
    tools = () if is_lower else safety.allowed_tools
    safety = replace(safety, tier=tier, allowed_tools=tools, sandbox=safety.sandbox or True)
    return replace(spec, safety=safety)


def _directory(spec: Flow, worktree: str) -> str | None:
    directory = spec.context.directory
    if spec.context.worktree and os.path.isdir(worktree):
        with suppress(UserError, OSError):
            inside = git(directory or os.path.expanduser("~"), "rev-parse", "--show-prefix")
            if os.path.isdir(twin := os.path.normpath(f"{worktree}/{inside}")):
                return twin
        return worktree
    if directory and not os.path.isdir(directory):
        raise UserError(f"its working directory, {directory}, is gone")
    return directory


def _open(log: Log, request: CreateJob, tier: Tier | None) -> tuple[str, str]:
    """The job and the slot in which the conversation is open, whether or not it already was."""
    events = submit(log.home, request)
    log.catch_up()
    for event in events:
        if isinstance(event, Opened) and event.by:
            return event.flow, event.slot
    if not (job := log.state.reopened(request.conversation)) or not job.spec:
        raise UserError("it was open, and has just been closed; reopen it again")
    if tier not in (None, job.spec.safety.tier):
        remedy = f"exit the agent there, or run fsmcron kill {job.id}"
        raise UserError(f"it is already open at the tier {job.spec.safety.tier}; {remedy}")
    return job.id, job.slots[0].id


def _wait_for_agent(log: Log, job: str, slot: str) -> str:
    """The id of its step, once the agent is on the screen."""
    for _ in follow(log):
        if not (live := log.state.live_slot(slot)):
            break
        if "activity" in journal.read_at(log.home.journal(live[2].id)):
            return live[2].id
    raise _ended_early(log, job, slot)


def _attach(log: Log, job: str, slot: str, step: str) -> int:
    """It outlasts the client, so that with no daemon up the session is still charged at once."""
    environment = os.environ | {"FSMCRON_HOME": log.home.path}
    status = subprocess.call(module_command("fsmcron", "attach", job), env=environment)
    for _ in follow(log):
        if not log.state.live_slot(slot):
            break
        path = log.home.journal(step)
        if journal.is_alive(path) and "result" not in journal.read_at(path):
            return status
    if (row := find_run(log, slot)) and row.outcome == "failed":
        raise _ended_early(log, job, slot)
    return 0


def _ended_early(log: Log, job: str, slot: str) -> UserError:
    row = find_run(log, slot)
    why = (row and row.detail) or "the agent exited"
    return UserError(f"the reopened session has ended: {why}; see fsmcron logs {job}")
