"""Continue a finished run's conversation in tmux, as a session of your own.

It has your own settings and no limits, and what it costs is not counted against the flow. With no
terminal it is left detached; call reopen again to join it.

examples:
  fsmcron reopen r7k2
  fsmcron reopen build-fixer     # its latest run
"""

import argparse
import json
import os
import subprocess
from contextlib import suppress
from shutil import which

from fsmcron.agents.environment import agent_environment
from fsmcron.agents.task import task_in
from fsmcron.agents.vendor import vendor
from fsmcron.base.children import module_command
from fsmcron.base.errors import UnknownFlow, UserError
from fsmcron.base.home import Home
from fsmcron.cli.options import add_json_option, report
from fsmcron.control.caller import current_caller
from fsmcron.control.lookup import current_flow
from fsmcron.control.requests import submit
from fsmcron.core.inputs import Note
from fsmcron.core.rights import check_person
from fsmcron.core.state import State
from fsmcron.flow.variables import own_variables
from fsmcron.keeper import pane
from fsmcron.keeper.spec import DETACHED_MARK
from fsmcron.log.reader import Log
from fsmcron.runner import sessions
from fsmcron.views.history import Row, find_run


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run's id, or a flow for its latest run")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    log, by = Log.open(home), current_caller(home)
    check_person(by, "reopen a run")
    if not which("tmux"):
        raise UserError("tmux is not on PATH")
    row = _finished_run(log, args.run)
    assert row.slot is not None
    socket, session = home.socket("tmux", create=True), f"{row.flow}-{row.slot}-reopened"
    look = ["tmux", "-S", socket, "has-session", "-t", f"={session}"]
    if subprocess.run(look, capture_output=True, timeout=pane.HANDOVER_SECONDS).returncode:
        _start(home, socket, session, _launch(home, log.state, row))
        submit(home, Note(row.flow, by, "reopened", row.slot))
    if os.isatty(0) and not args.json:
        sessions.attach(home, session)
    sentence = f"It is open in tmux; join it from a terminal with fsmcron reopen {row.slot}"
    report(args, sentence, flow=row.flow, run=row.slot, socket=socket, session=session)
    return 0


def _finished_run(log: Log, name: str) -> Row:
    if not (row := find_run(log, name)):
        with suppress(UnknownFlow):
            row = find_run(log, log.find(name).last_run_id or name)
    if not row or not row.run:
        raise UserError(f"there is no run {name}; fsmcron history lists them")
    if row.outcome in ("running", "held"):
        raise UserError(f"run {row.run} is not over; join it with fsmcron attach {row.flow}")
    if not row.report or not row.report.conversation:
        raise UserError(f"run {row.run} had no conversation with an agent")
    return row


def _launch(home: Home, state: State, row: Row) -> tuple[list[str], str, dict[str, str]]:
    """The command, its directory and its environment."""
    assert row.slot and row.report and row.report.conversation
    task = task_in(home.run_folder(row.slot))
    flow, own = task.flow if task else None, {}
    try:
        current, file = current_flow(home, state, row.flow)
        flow, own = flow or current, own_variables(current, (file and file.env) or {})
    except UserError:
        if not flow:
            raise
    passed = (*state.config.pass_env, *flow.context.pass_env, *own)
    environment = agent_environment({**os.environ, **own}, passed)
    directory = flow.context.working_directory or os.path.expanduser("~")
    if os.path.isdir(kept := home.worktree(row.flow, row.slot)):
        directory = kept
    if not which(flow.agent, path=environment.get("PATH")):
        raise UserError(f"{flow.agent} is not on PATH")
    if not os.path.isdir(directory):
        raise UserError(f"its working directory, {directory}, is gone")
    argv = vendor(flow.agent).reopen_argv(row.report.conversation, flow.context.model)
    return argv, directory, environment


def _start(home: Home, socket: str, session: str, launch: object) -> None:
    pipe = f"{home.path}/{session}.{os.getpid()}.pipe"
    command = module_command("fsmcron.runner.reopened", pipe)
    server = {name: os.environ[name] for name in pane.SERVER_VARIABLES if name in os.environ}
    os.mkfifo(pipe, 0o600)
    try:
        done = subprocess.run(
            module_command("fsmcron.runner.tmux", socket, session, os.devnull, *command),
            env=server | {DETACHED_MARK: "1"},
            stderr=subprocess.PIPE,
            text=True,
            timeout=pane.HANDOVER_SECONDS,
        )
        if done.returncode:
            raise UserError(f"tmux: {done.stderr.strip()}")
        # Opening a pipe waits for its reader, and only a process can be given a deadline for that.
        subprocess.run(
            ["tee", pipe],
            input=json.dumps(launch).encode(),
            stdout=subprocess.DEVNULL,
            timeout=pane.HANDOVER_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"tmux did not answer within {pane.HANDOVER_SECONDS} s") from None
    finally:
        with suppress(OSError):
            os.unlink(pipe)
