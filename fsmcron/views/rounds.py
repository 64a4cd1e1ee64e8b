"""Each round of a run, with what it cost and how it ended, for `why` and `logs`."""

from msgspec import Struct

from fsmcron.core import events as e
from fsmcron.log.reader import Log
from fsmcron.views.history import Row, add_cost
from fsmcron.views.terminal import dollars
from fsmcron.views.waiting import WAITS_FOR


class Round(Struct):
    """Its cost includes that of its reviewers. `ending` says why another followed, if one did."""

    round: int
    cost_usd: float | None = None
    ending: str = ""

    def __str__(self) -> str:
        cost = "" if self.cost_usd is None else f" ({dollars(self.cost_usd)})"
        return f"round {self.round}{cost}: {self.ending}"


def rounds_of(log: Log, row: Row) -> list[Round]:
    """Empty for a run of one round, whose row says it all."""
    if row.rounds < 2:
        return []
    rounds = [Round(1)]
    for event in _events_of(log, row):
        last = rounds[-1]
        if type(event) is e.Charged:
            last.cost_usd = add_cost(last.cost_usd, event.usd)
        elif type(event) is e.Held and event.reason == "question":
            last.ending = f"it asked: {event.detail}; "
        elif type(event) is e.Held and event.reason == "approval":
            last.ending = "it passed, and waited for approval; "
        elif type(event) is e.Approved:
            last.ending = ""
        elif type(event) is e.RoundBegan:
            last.ending += why_another_round(event)
            rounds.append(Round(len(rounds) + 1))
    waits = WAITS_FOR.get(row.reason or "") if row.outcome == "held" else None
    outcome = f"it {waits}" if waits else row.outcome
    separator = " " if (row.outcome, row.reason) == ("failed", "verify") else ": "
    rounds[-1].ending = separator.join(filter(None, (outcome, row.detail)))
    return rounds


def why_another_round(began: e.RoundBegan) -> str:
    feedback = began.feedback
    return f"failed {feedback.detail}" if feedback.kind == "verify" else feedback.detail


def _events_of(log: Log, row: Row) -> list[e.Event]:
    found: list[e.Event] = []
    for record in log.backward(row.flow, containing=f'"slot":"{row.slot}"'.encode(), upto=row.seq):
        found += (it for it in reversed(record.events) if getattr(it, "slot", None) == row.slot)
        if found and type(found[-1]) is e.Opened:
            break
    return found[::-1]
