"""Find a flow's live run, and its tmux session."""

import os
from typing import NoReturn

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.core.state import FlowState, Process, Slot
from fsmcron.keeper import journal


def session_name(flow: str, step: str) -> str:
    return f"{flow}-{step.replace('.', '-')}"


def session_of(home: Home, flow: FlowState, slot: Slot) -> str:
    """Every round of a run is in the session that the first was."""
    return session_name(flow.id, home.name_on_disk(slot.first_run or f"{slot.id}.1"))


def interactive_run(home: Home, flow: FlowState, run: str | None = None) -> tuple[Slot, Process]:
    """Raises UserError, saying what to do instead, unless the flow is running in tmux."""
    slot = flow.slot_meant(run)
    process = slot.process if slot and slot.state == "running" else None
    if slot and slot.plan.spec.interactive and slot.is_busy and not slot.in_tmux:
        raise UserError(f"run {slot.id} is not in tmux just now; see fsmcron why {slot.id}")
    if not slot or not process or not journal.is_alive(home.journal(process.id)):
        raise UserError(f"{flow.id} is not running; fsmcron logs {flow.id} shows its last run")
    if not slot.in_tmux:
        raise UserError(
            f"{flow.id} is running headless; fsmcron logs -f {run or flow.id} follows it"
        )
    return slot, process


def attach(home: Home, session: str) -> NoReturn:
    """Become a tmux client. Without $TMUX it nests in any multiplexer, our own included."""
    environment = {name: value for name, value in os.environ.items() if name != "TMUX"}
    command = ["tmux", "-u", "-S", home.socket("tmux"), "attach-session", "-t", f"={session}"]
    try:
        os.execvpe("tmux", command, environment)
    except FileNotFoundError:
        raise UserError("tmux is not on PATH") from None
