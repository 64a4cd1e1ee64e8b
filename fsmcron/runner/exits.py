"""Learn how steps ended, whether or not this process started them."""

import fcntl
import os
import re
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec

from fsmcron.base.home import Home, private
from fsmcron.base.platform import birth_of
from fsmcron.core.inputs import Exit, Observe
from fsmcron.core.state import State
from fsmcron.core.values import Progress
from fsmcron.keeper import journal, strays
from fsmcron.runner import leftovers

KEPT_ELSEWHERE = "it runs on, but reports elsewhere: this home was copied, or its journal replaced"
# A file in live/ that has none of these is not ours.
JOURNAL_SIGNS = {"prepared", "job", "result"}

_as_step = re.compile(r"([a-z0-9-]+)\.([0-9]+)").fullmatch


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
        facts: dict[str, Any] = {}
        with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
            facts = _facts_in(file.fileno())
        if exit := _exit_if_over(path, step, flow, facts, marks):
            found.append(exit)
    return found


def wait_for_exit(home: Home, step: str, flow: str | None) -> Exit:
    """Block until the step's keeper is gone. If it left no result, end what it left running."""
    with suppress(FileNotFoundError), open(home.journal(step), "rb", buffering=0) as file:
        return wait_on_journal(home, step, flow, file.fileno())
    return wait_on_journal(home, step, flow, None)


def wait_on_journal(home: Home, step: str, flow: str | None, fd: int | None) -> Exit:
    """As `wait_for_exit`, with the journal already open, or else known to be missing."""
    facts = _final_facts(fd, fcntl.LOCK_EX)
    if "result" not in facts:
        mark, session = _mark(home.journal(step), facts), strays.living_session(facts)
        if strays.has_keeper(mark, _living_child(facts)):
            return Exit(step, flow, lost=KEPT_ELSEWHERE)
        strays.end_all(mark, _living_child(facts), session=session)
    return _exit(step, flow, facts)


def ready_exit(home: Home, step: str, flow: str | None, fd: int | None) -> Exit | None:
    """As `wait_on_journal`, but None if that would have to wait."""
    with suppress(BlockingIOError):
        facts = _final_facts(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return _exit_if_over(home.journal(step), step, flow, facts, strays.living_marks)
    return None


def unfiled_steps(home: Home, state: State) -> Iterator[str]:
    """Steps whose exits are in the log, and whose journals a crash has left in live/."""
    expected = dict(expected_steps(state))
    for found in filter(None, map(_as_step, leftovers.names_in(home.live))):
        path, name = f"{home.live}/{found[0]}", found[1]
        run = name if name == "health" else leftovers.run_named(home, state, name)
        if run and (step := f"{run}.{found[2]}") not in expected and os.path.isfile(path):
            with suppress(OSError):
                if not journal.is_alive(path) and JOURNAL_SIGNS & journal.read_at(path).keys():
                    yield step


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


def file_away(home: Home, step: str, fd: int | None = None) -> None:
    """Once its exit is in the log, a journal joins its run's output. `fd` has it open."""
    run, _, number = step.partition(".")
    filed = f"{home.run_folder(run)}/step-{number}.jsonl"
    try:
        os.rename(home.journal(step), filed)
    except OSError:
        if fd is not None:  # live/ has been deleted, or is on another disk
            with suppress(OSError), open(filed, "xb", opener=private) as copy:
                copy.write(os.pread(fd, os.fstat(fd).st_size, 0))
        with suppress(OSError):
            os.unlink(home.journal(step))


def _final_facts(fd: int | None, lock: int) -> dict[str, Any]:
    if fd is None:
        return {}
    fcntl.flock(fd, lock)
    fcntl.flock(fd, fcntl.LOCK_UN)
    return _facts_in(fd)


def _facts_in(fd: int) -> dict[str, Any]:
    facts = journal.read(fd)
    if "result" not in facts:
        facts["never_started"] = journal.never_started(fd, facts)
    return facts


def _exit_if_over(
    path: str,
    step: str,
    flow: str | None,
    facts: dict[str, Any],
    marks: Callable[[], Container[str | None]],
) -> Exit | None:
    """None while it has left something running that must first be ended."""
    if "result" not in facts:
        mark, child = _mark(path, facts), _living_child(facts)
        if child or mark in marks() or strays.living_session(facts):
            return Exit(step, flow, lost=KEPT_ELSEWHERE) if strays.has_keeper(mark, child) else None
    return _exit(step, flow, facts)


def _mark(path: str, facts: dict[str, Any]) -> str:
    return journal.mark_of(path, facts.get("version", journal.VERSION))


def _living_child(facts: dict[str, Any]) -> int | None:
    """The child's pid, unless that is now nobody's or a stranger's."""
    pid, born = facts.get("job", (None, None))
    return pid if born and birth_of(pid) == born else None


def _exit(step: str, flow: str | None, facts: dict[str, Any]) -> Exit:
    result = facts.get("result")
    if result is None:
        cost = (facts.get("report") or {}).get("cost_usd")
        result = {"lost": f"it left no result: {_why_lost(facts)}"}
        if cost is not None:
            result["report"] = {"cost_usd": cost}
        result["never_started"] = facts.get("never_started", False)
    try:
        return msgspec.convert(
            {**facts.get("findings", {}), **result, "step": step, "flow": flow}, Exit
        )
    except (msgspec.ValidationError, TypeError) as error:
        return Exit(step, flow, lost=f"its result cannot be read: {error}")


def _why_lost(facts: dict[str, Any]) -> str:
    if "crash" in facts:
        return f"its keeper failed with {facts['crash']}"
    if facts.get("never_started"):
        return "it never started"
    if "job" in facts:
        return "its keeper died, or the machine restarted"
    return "it may never have started, as when its directory or PATH is on a dead mount"
