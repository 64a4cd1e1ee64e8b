"""Find a flow's live run, and its tmux session."""

import os
from typing import NoReturn

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.core.state import Slot, State, Step
from fsmcron.keeper import journal


def session_name(flow: str, step: str) -> str:
    return f"{flow}-{step.replace('.', '-')}"


def interactive_run(home: Home, state: State, flow_id: str) -> tuple[Slot, Step]:
    """Raises UserError, saying what to do instead, unless the flow is running in tmux."""
    flow = state.find(flow_id, past=True)
    slot = flow.busy_slot
    step = slot.step if slot else None
    if not slot or not step or step.kind != "run" or not journal.is_alive(home.journal(step.id)):
        raise UserError(f"{flow.id} is not running; fsmcron logs {flow.id} shows its last run")
    if not step.spec.interactive:
        raise UserError(f"{flow.id} is running headless; fsmcron logs -f {flow.id} follows it")
    return slot, step


def attach(home: Home, session: str) -> NoReturn:
    """Become a tmux client. Without $TMUX it nests in any multiplexer, our own included."""
    environment = {name: value for name, value in os.environ.items() if name != "TMUX"}
    command = ["tmux", "-u", "-S", home.socket("tmux"), "attach-session", "-t", f"={session}"]
    try:
        os.execvpe("tmux", command, environment)
    except FileNotFoundError:
        raise UserError("tmux is not on PATH") from None
