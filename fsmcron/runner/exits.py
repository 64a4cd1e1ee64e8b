"""Learn how steps ended, whether or not this process started them."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec

from fsmcron.base.home import Home
from fsmcron.core.inputs import Exit, Observe
from fsmcron.core.state import State
from fsmcron.core.values import Progress
from fsmcron.keeper import journal, strays


def expected_steps(state: State) -> Iterator[tuple[str, str | None]]:
    """Each step that the log says is alive, with its flow."""
    if state.health.step:
        yield state.health.step, None
    for flow, _, process in state.live_slots():
        yield process.id, flow.id


def finished_steps(home: Home, state: State) -> list[Exit]:
    """The exits that are ready now. A lost step is not, until what it left running is ended."""
    found = []
    marks = cache(strays.living_marks)
    for step, flow in expected_steps(state):
        if journal.is_alive(path := home.journal(step)):
            continue
        facts = journal.read_at(path)
        if "result" in facts or not (
            _living_child(facts) or _mark(path, facts) in marks() or strays.living_session(facts)
        ):
            found.append(_exit(step, flow, facts))
    return found


def wait_for_exit(home: Home, step: str, flow: str | None) -> Exit:
    """Block until the step's keeper is gone. If it left no result, end what it left running."""
    path = home.journal(step)
    try:
        with open(path, "rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            facts = journal.read(file.fileno())
    except FileNotFoundError:
        facts = {}
    if "result" not in facts:
        session = strays.living_session(facts)
        strays.end_all(_mark(path, facts), _living_child(facts), session=session)
    return _exit(step, flow, facts)


def observations(home: Home, state: State) -> Iterator[Observe]:
    """What live agents and tmux runs are doing, where the log does not yet say so."""
    for flow, slot, process in state.live_slots():
        if slot.step.in_tmux or slot.step.agent:
            facts = journal.read_at(home.journal(process.id))
            shown = {name: facts[name] for name in Progress.__struct_fields__ if name in facts}
            if not slot.step.agent:
                shown["activity"] = "working"
            with suppress(msgspec.ValidationError):
                if (progress := msgspec.convert(shown, Progress)) != process.progress:
                    yield Observe(flow.id, process.id, progress)


def file_away(home: Home, step: str) -> None:
    """Once its exit is in the log, a journal joins its run's output."""
    run, _, number = step.partition(".")
    try:
        os.rename(home.journal(step), f"{home.run_folder(run)}/step-{number}.jsonl")
    except OSError:
        with suppress(OSError):
            os.unlink(home.journal(step))


def _mark(path: str, facts: dict[str, Any]) -> str:
    return journal.mark_of(path, facts.get("version", journal.VERSION))


def _living_child(facts: dict[str, Any]) -> int | None:
    """The child's pid, unless that is now nobody's or a stranger's."""
    pid, born = facts.get("job", (None, None))
    return pid if born and strays.birth_of(pid) == born else None


def _exit(step: str, flow: str | None, facts: dict[str, Any]) -> Exit:
    result = facts.get("result")
    if result is None:
        cost = (facts.get("report") or {}).get("cost_usd")
        result = {"lost": f"it left no result: {_why_lost(facts)}"}
        if cost is not None:
            result["report"] = {"cost_usd": cost}
    try:
        return msgspec.convert({**result, "step": step, "flow": flow}, Exit)
    except (msgspec.ValidationError, TypeError) as error:
        return Exit(step, flow, lost=f"its result cannot be read: {error}")


def _why_lost(facts: dict[str, Any]) -> str:
    if "crash" in facts:
        return f"its keeper failed with {facts['crash']}"
    if "job" in facts:
        return "its keeper died, or the machine restarted"
    return "it may never have started"
