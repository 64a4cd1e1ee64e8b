"""Which events the daemon's own log shows, and with which keys."""

from collections.abc import Iterable
from typing import Any

from fsmcron.core import events as e

RENAMED = {"slot": "run", "dest": "destination"}
LEFT_OUT = {
    "spec",
    "config",
    "verdict",
    "payload",
    "defaults",
    "events",
    "prompt",
    "job",
    "wakeup",
    "path",
    "cursor",
}
QUIET = {
    e.Planned,
    e.Rebased,
    e.TroubleSeen,
    e.TroubleOver,
    e.Dequeued,
    e.ZoneLearned,
    e.SentBack,
    e.InboxAdded,
    e.Archived,
    e.FollowedUp,
    e.ItemQueued,
    e.ItemSettled,
}
# A transition is logged with the slot, and the reason, that led to it.
CAUSES = (e.Opened, e.Held, e.StepEnded, e.Ended, e.Paused, e.Resumed)


def log_events(logger: Any, events: Iterable[e.Event]) -> None:
    causes: dict[str, dict[str, Any]] = {}
    for event in events:
        if type(event) in QUIET:
            continue
        keys = _keys(event)
        if isinstance(event, e.Moved):
            keys |= causes.get(event.flow, {"run": None, "reason": None})
        elif isinstance(event, CAUSES):
            causes[event.flow] = {"run": keys.get("run"), "reason": keys.get("reason")}
        name = "transition" if isinstance(event, e.Moved) else event.__struct_config__.tag
        bad = (
            keys.get("error")
            or keys.get("failed")
            or keys.get("outcome") in ("failed", "lost", "missed")
        )
        (logger.warning if bad else logger.info)(name, **keys)


def _keys(event: e.Event) -> dict[str, Any]:
    keys = {
        RENAMED.get(name, name): value
        for name in event.__struct_fields__
        if name not in LEFT_OUT and (value := getattr(event, name)) is not None
    }
    if isinstance(event, (e.Ended, e.StepEnded)) and (verdict := event.verdict):
        keys |= {"outcome": verdict.outcome, "reason": verdict.reason, "detail": verdict.detail}
    elif isinstance(event, e.Missed):
        keys["outcome"] = "missed"
    elif isinstance(event, e.AlertRaised):
        keys = {"flow": event.alert.flow, "kind": event.alert.kind, "alert": event.alert.id}
    return keys
