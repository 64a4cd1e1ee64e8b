"""What the log cannot know yet: whether the daemon is there, and whether it is keeping up."""

from typing import Any

from fsmcron import __version__
from fsmcron.base.home import Home, is_markdown
from fsmcron.base.text import encodable
from fsmcron.control.protocol import daemon_pid, ping
from fsmcron.core.state import State

OVERDUE_SECONDS = 1.0


def daemon_status(home: Home, state: State, now: float) -> dict[str, Any]:
    """`problems` are what `status --check` fails for."""
    pid = daemon_pid(home)
    pong = ping(home) if pid is not None else None
    status: dict[str, Any] = {"running": pid is not None, "pid": pong.pid if pong else pid}
    problems = []
    if pid is None:
        problems.append("the daemon is not running; start it with fsmcron start")
    elif not pong:
        problems.append("the daemon is stuck: it does not answer; try fsmcron restart")
    elif pong.trouble:
        problems.append(pong.trouble)
    if pid is not None and problems:
        late = (f for f in state.flows.values() if f.fires and f.fires < now - OVERDUE_SECONDS)
        status["overdue"] = [{"flow": f.id, "due": state.zone.iso(f.due or 0)} for f in late]
        problems += [f"{slot['flow']} is overdue since {slot['due']}" for slot in status["overdue"]]
    if state.folder_error:
        problems.append(f"all flows are held: {state.folder_error}")
    if state.config_error:
        problems.append(f"the last good settings are in force: {state.config_error}")
    if pong:
        status["version"], status["outdated"] = pong.version, pong.version != __version__
    if not pong or pong.trouble:
        status["unrecorded"] = _unrecorded(home, state)
    if pid is None:
        status["unloaded"] = _unloaded(home, state)
    return status | {"problems": problems}


def _unloaded(home: Home, state: State) -> list[str]:
    """Flow files that the log has never heard of."""
    known = {flow.source for flow in state.flows.values() if flow.exists}
    names = [name for name in map(encodable, home.flow_files()) if name not in known]
    if any(map(is_markdown, names)):
        from fsmcron.control.lookup import other_files

        others = other_files(home)
        return [name for name in names if name not in others]
    return names


def _unrecorded(home: Home, state: State) -> list[dict[str, Any]]:
    """Runs that are over, which the log still has as running."""
    if not state.open_flows:
        return []
    from fsmcron.keeper import journal

    found = []
    for flow, slot, process in state.live_slots():
        if not journal.is_alive(path := home.journal(process.id)):
            result = journal.read_at(path).get("result", {})
            found.append({"flow": flow.id, "run": slot.id, "exit_code": result.get("code")})
    return found
