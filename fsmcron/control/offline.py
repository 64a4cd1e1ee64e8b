"""Drive the core with no daemon, for one turn. No schedule fires."""

import os

from fsmcron.base.clock import SystemClock
from fsmcron.base.disk import try_lock
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.control.follow import awaits_mending
from fsmcron.control.home_files import HomeFiles, see_machine_zone
from fsmcron.core.events import Event
from fsmcron.core.inputs import Approve, Input, Pause, Queue, Reply, Request, Run
from fsmcron.core.state import FlowState, State
from fsmcron.flow.spec import Flow
from fsmcron.keeper import journal
from fsmcron.log.ledger import Ledger
from fsmcron.log.turn import Mode, take_turn
from fsmcron.runner import exits, leftovers
from fsmcron.runner.keepers import Keepers

RECORDS_WORTH_CACHING = 200


def try_turn(home: Home, request: Request | None = None) -> list[Event] | None:
    """The request's events, or None if another process is writing the log."""
    if (lock := try_lock(home.writer_lock)) is None:
        return None
    try:
        return _take_turn(home, request)
    finally:
        os.close(lock)


def _take_turn(home: Home, request: Request | None) -> list[Event]:
    """Record the steps that have ended and then the request, and carry out what follows."""
    ledger, files = Ledger(home, SystemClock()), HomeFiles(home)
    keepers = Keepers(home, files.env)
    state = ledger.state
    try:
        leftovers.forget_unlogged(home, state)
        ended = [
            exits.wait_for_exit(home, step, flow)
            for step, flow in exits.expected_steps(state)
            if not journal.is_alive(home.journal(step))
        ]
        turn = take_turn(
            ledger,
            Mode.WAITING,
            news=ended,
            read_files=lambda state: _definitions(home, files, state, request),
            requests=[request] if request else [],
            prepare=keepers.prepare,
        )
        events = turn.events
        while True:
            for exit in ended:
                exits.file_away(home, exit.step)
            if not (ended := keepers.act(state, events)):
                break
            events = take_turn(ledger, Mode.RECORDING, news=ended, prepare=keepers.prepare).events
        if state.seq - ledger.log.saved_seq > RECORDS_WORTH_CACHING:
            ledger.log.save_snapshot()
    finally:
        keepers.close()
        ledger.close()
    return turn.answer()


def _has_env(flow: FlowState) -> bool:
    """A run that has begun keeps its own definition, whatever the flow's is now."""
    specs = (flow.spec, *(slot.plan.spec for slot in flow.slots))
    return any(spec and spec.context.env for spec in specs)


def _definitions(
    home: Home, files: HomeFiles, state: State, request: Request | None
) -> list[Input]:
    """Only what the request needs: a shell's PATH and zone need not be the daemon's."""
    seen: list[Input] = [] if state.zones else [see_machine_zone()]
    config = files.read_config()
    if isinstance(request, Run):
        if config.error:
            raise UserError(config.error)
        seen.append(config)
    named = getattr(request, "flow", None)
    if isinstance(request, Pause) and (named is None or request.ahead):
        return seen if request.ahead else [*seen, *files.read_flows(state)]
    flows = [state.flows[id] for id in state.open_flows]
    wanted = {flow.id for flow in flows if awaits_mending(flow)}
    known = state.flows.get(named or "")
    is_current = (
        known and known.exists and (known.job or os.path.lexists(f"{home.flows}/{known.source}"))
    )
    if named and (isinstance(request, Run | Queue) or not is_current):
        wanted.add(named)
    # An edit may have mended a delivery, or have broken the file that has the values of `env`.
    if isinstance(request, Approve | Reply) and known and (known.undelivered or _has_env(known)):
        wanted.add(known.id)
    if any(map(_has_env, flows)):
        list(files.read_flows(state))  # for the values of `env`, should this turn start a step

    def is_wanted(id: str, spec: Flow | None) -> bool:
        """A flow that follows this one must be known by the time that this one's run ends."""
        return id in wanted or bool(spec and any(on.after in wanted for on in spec.on))

    return [*seen, *files.read_flows(state, is_wanted)] if wanted else seen
