"""Read an agent's JSON Lines into a report, in words common to all vendors."""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from fsmcron.agents.answer import Answer
from fsmcron.agents.task import AgentTask
from fsmcron.core import quota
from fsmcron.core.values import Report, Window
from fsmcron.sandbox.denials import denials_in

Record = dict[str, Any]
# What a record of a shape that we do not know can raise. A newer CLI must do no harm.
MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, msgspec.ValidationError)
WARNINGS_KEPT = 10
CALL_CHARS = 200
QUOTE_CHARS = 280


class Refusal(Exception):
    """The run must not go ahead. `cause` becomes its reason."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(detail)
        self.cause, self.detail = cause, detail


class CannotResume(Exception):
    """The run's conversation is gone, or the API will not take it. No model has been called."""


def record_in(line: bytes) -> Record | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


class RecordFile:
    """A file of JSON Lines that an agent is writing. Each `read` gives its new, whole records."""

    def __init__(self, path: str, *, from_end: bool) -> None:
        self.path = path
        self._position = os.path.getsize(path) if from_end and os.path.exists(path) else 0

    def read(self) -> Iterator[Record]:
        with suppress(OSError), open(self.path, "rb") as file:
            file.seek(self._position)
            while (line := file.readline()).endswith(b"\n"):
                self._position += len(line)
                if record := record_in(line):
                    yield record


def describe_call(tool: str, arguments: object) -> str:
    """A tool call on one line, by the argument that says most about it."""
    telling = (
        "command",
        "cmd",
        "file_path",
        "notebook_path",
        "url",
        "pattern",
        "query",
        "description",
    )
    given = arguments if isinstance(arguments, dict) else {}
    words = next((given[name] for name in telling if isinstance(given.get(name), str)), None)
    if words is None:
        words = json.dumps(arguments, ensure_ascii=False) if arguments else ""
    words = " ".join(words[: CALL_CHARS + 1].splitlines())
    return f"{tool}({words[:CALL_CHARS]}{'…' if len(words) > CALL_CHARS else ''})"


class Stream:
    """One agent's output so far. The other attributes tell of the time since it last replied.

    `retries` counts its notices of trouble, `halt` says what has stopped its turn short of the end,
    and `was_rejected` is whether the API has found fault with the request itself.
    """

    def __init__(self, task: AgentTask | None = None) -> None:
        self._policy = task.policy if task and task.flow.is_sandboxed else None
        self._quota_percent = task.quota_percent if task else None
        self.report = Report()
        self.answer = Answer()
        self.retries = 0
        self.halt = ""
        self.was_rejected = False
        self._calls: dict[str, tuple[str, Any]] = {}
        self._refused: set[str] = set()

    @property
    def is_over(self) -> bool:
        """Whether it has given its final result, and has nothing left to wake it."""
        return self.report.finished

    def feed(self, record: Record) -> None:
        with suppress(*MISSHAPEN):
            self._read(record)

    def note(self, **changes: object) -> None:
        self.report = msgspec.convert(msgspec.structs.asdict(self.report) | changes, Report)

    def fail(self, cause: str, detail: str) -> None:
        self.note(cause=cause, detail=detail)

    def finish(self) -> None:
        """The agent has given a result, which may yet be followed by another."""
        self.answer.end_turn()
        answer = self.answer
        self.note(finished=True, answer=answer.text, gave_up=answer.gave_up, marker=answer.marker)
        if self.halt and not self.report.cause:
            self.fail("agent_error", self.halt)

    def warn(self, warning: str) -> None:
        if warning not in self.report.warnings and len(self.report.warnings) < WARNINGS_KEPT:
            self.note(warnings=(*self.report.warnings, warning))

    def see_output(self, said: str) -> list[str]:
        """What a command printed is the only sign that the sandbox stopped it."""
        for denial in (denials := denials_in(said, self._policy) if self._policy else []):
            self.warn(denial)
        return denials

    def refused(self, id: str, tool: str, arguments: object) -> None:
        self._called(id, tool, arguments)
        self._was_refused(id)

    def add_tokens(self, read: int, written: int) -> None:
        self.note(
            input_tokens=(self.report.input_tokens or 0) + read,
            output_tokens=(self.report.output_tokens or 0) + written,
        )

    def see_quota(self, readings: Iterable[tuple[int, float, float]]) -> None:
        """Each has a window's minutes, the percent of it that is used, and when it resets."""
        windows = {window.minutes: window for window in self.report.quota}
        for minutes, percent, resets_at in readings:
            if 0 < resets_at < time.time() + 2 * minutes * 60 and 0 <= percent < 1e6:
                windows[minutes] = Window(int(minutes), round(percent, 1), float(resets_at))
        self.note(quota=tuple(windows.values()))

    def reserve_reached(self) -> tuple[str, str] | None:
        """The cause and the detail, if it must do no more until its subscription has room."""
        limit = self._quota_percent
        window = quota.full_window(self.report.quota, limit, time.time())
        return (quota.QUOTA, quota.why_held(window, limit)) if window else None

    def enforce_turns(self, limit: int | None) -> None:
        """For an agent with no limit of its own: a reply past the limit ends the run."""
        if limit and self.report.turns > limit and not self.report.cause:
            self.fail("max_turns", f"it used all of its {limit} turns")

    def exited(self, status: int, stderr: str) -> None:
        """The process has ended, perhaps with nothing but `stderr` to say why."""
        if not self.report.finished and not self.report.cause and stderr:
            self.note(detail=stderr.splitlines()[-1])

    def _read(self, record: Record) -> None:
        raise NotImplementedError

    def _remedy(self, tool: str, arguments: Any) -> str:
        return "its tier does not allow that"

    def _replied(self) -> None:
        self.retries, self.halt, self.was_rejected = 0, "", False
        self.note(turns=self.report.turns + 1, finished=False, cause=None, detail="")
        self.note(resets_at=None, limited_model=None)

    def _retrying(self, cause: str, detail: str) -> None:
        """The cause stands only if the run ends before the model replies."""
        self.retries += 1
        self.fail(cause, detail)

    def _called(self, id: str, tool: str, arguments: object) -> None:
        if id not in self._calls:
            if self.report.denied:
                self.warn(self.report.denied)
            self._calls[id] = tool, arguments
            self.note(tool_calls=len(self._calls), denied=None)

    def _was_refused(self, id: str, why: str = "") -> None:
        """`why` is for a refusal that is not the tier's, and so has no remedy in the flow."""
        if id in self._refused:
            return
        tool, arguments = self._calls[id]
        self._refused.add(id)
        sentence = self._refusal(tool, arguments, why)
        if id == next(reversed(self._calls)):
            self.note(denied=sentence)
        else:
            self.warn(sentence)

    def _refusal(self, tool: str, arguments: object, why: str = "") -> str:
        why = why or self._remedy(tool, arguments)
        return f"{describe_call(tool, arguments)} was refused; {why}"


def one_line(said: str) -> str:
    """The start of what a CLI or a hook said, short enough that the log keeps all of a detail."""
    words = " ".join(said.split())
    return words if len(words) <= QUOTE_CHARS else f"{words[:QUOTE_CHARS]}…"
