"""An agent's answer, and the rule that a success needs a model to have worked on the prompt."""

import re

from msgspec import structs

from fsmcron.core.values import Report
from fsmcron.keeper.evidence import MARKERS, declared_failure, marker_in

# A gateway, or an older CLI, passes one of these on as if the model had said it.
LIMIT_NOTICE = re.compile(
    r"(You['’]ve (hit|reached) your [\w -]{0,30}limit|You['’]re out of (extra )?usage"
    r"|Your org is out of usage|Credit balance is too low"
    r"|(Claude (AI )?usage|Usage|5-hour|(Opus |Sonnet )?weekly|Session) limit reached)"
    r"( credits)?( for [\w.-]+)?(\|(?P<reset>\d{10})|[.!]|(\.| [·∙•]) .{1,200})?",
    re.IGNORECASE,
)


class Answer:
    """The text that closed each turn since the agent was last told something.

    A background task or a hook can start another turn, whose last word does not undo the first's.
    """

    def __init__(self) -> None:
        self._closings: list[str] = []
        self._asides: list[str] = []
        self._open = ""

    @property
    def text(self) -> str:
        """If no turn closed with any words, it is those before the last tool call."""
        closings = filter(str.strip, (*self._closings, self._open))
        return "\n\n".join(closings) or "".join(self._asides[-1:])

    @property
    def gave_up(self) -> str | None:
        texts = (*self._closings, self._open, *self._asides)
        return next(filter(None, map(declared_failure, texts)), None)

    @property
    def marker(self) -> str | None:
        """Words before a tool call are not yet its conclusion. Of the rest, the last question."""
        found = filter(None, map(marker_in, (self._open, *reversed(self._closings))))
        return min(found, key=lambda each: MARKERS.index(each.partition(":")[0]), default=None)

    def add(self, text: str) -> None:
        self._open += text

    def set_aside(self) -> None:
        """A tool call follows, so what it has just said does not close its turn."""
        if self._open.strip():
            self._asides.append(self._open)
        self._open = ""

    def end_turn(self) -> None:
        self._closings.append(self._open)
        self._open = ""


def require_work(report: Report) -> Report:
    """Every CLI has ways to report success when no model has worked. `detail` is what it said."""
    if report.cause or not report.finished:
        return report
    if not report.turns:
        said = report.detail or "a hook or a plugin may have stopped the prompt"
        return structs.replace(report, cause="agent_error", detail=f"no model was called: {said}")
    if report.tool_calls:
        return report
    if not (answer := report.answer.strip()):
        detail = "the model gave no text and called no tool"
        return structs.replace(report, cause="agent_error", detail=detail)
    if notice := LIMIT_NOTICE.fullmatch(answer):
        resets_at = float(notice["reset"]) if notice["reset"] else report.resets_at
        return structs.replace(
            report, cause="usage_limit", detail=answer, resets_at=resets_at, answer="", turns=0
        )
    return report
