"""Read an agent's JSON Lines into a report, in words common to all vendors."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from fsmcron.agents.answer import Answer
from fsmcron.agents.records import MISSHAPEN, Record, describe_call
from fsmcron.agents.task import AgentTask
from fsmcron.core import quota
from fsmcron.core.values import Report, Window
from fsmcron.sandbox.denials import denials_in

WARNINGS_KEPT = 10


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
