"""Turn a record of an older format into one of today's, as it is read. No file is ever rewritten.

This is the only module that knows an older format. The numbers and names in it are those of that
format, and do not follow today's rules.
"""

from collections.abc import Sequence
from typing import Any

from fsmcron.core import events as e
from fsmcron.core.state import FlowState, State
from fsmcron.core.values import JOB_PREFIX, queued_event_id

Values = dict[str, Any]

_SESSION_GATE = "fsmcron.runtime.tether"
_UNREAD_KEPT = 1000
_MAY_DIFFER = frozenset((e.Removed, e.Held, e.StepEnded, e.Defined))


def is_unchanged(version: int, events: Sequence[e.Event], state: State | None) -> bool:
    """Whether an old record that today's types could decode also means what they say."""
    if state and not state.has_had_jobs and _MAY_DIFFER.isdisjoint(map(type, events)):
        return version == 1  # as nearly all are, and sooner than the rest of this would say
    for event in events:
        if type(event) in (e.Removed, e.Held) or (type(event) is e.StepEnded and event.verdict):
            return False
        if isinstance(event, (e.Defined, e.Ended)) and event.flow.startswith(JOB_PREFIX):
            return False
    return version == 1


def upgrade(record: Values, state: State | None) -> None:
    """Change `record` in place. With no `state` it can be shown, but not folded."""
    if record["v"] != 1:
        raise LookupError(f"format {record['v']}")
    if record["input"]:
        _input_from_1(record["input"])
    events = _EventsFrom1(record["seq"], state or State())
    record["events"] = [new for old in record["events"] for new in events.upgrade(old)]


def _input_from_1(input: Values) -> None:
    match input["type"]:
        case "define":
            input.pop("stamp", None)
        case "queue":
            input["payload"] = input.pop("signal")
        case "deliver":
            input["type"] = "alert_result"


class _EventsFrom1:
    """The events of one record. Format 1 left to its fold some of what the core now decides.

    The state is that before the record, so what the record itself changes is followed here.
    """

    def __init__(self, seq: int, state: State) -> None:
        self._seq, self._state = seq, state
        self._queues: dict[str, list[str]] = {}
        self._jobs: dict[str, Values] = {}
        self._unread = [each.run for each in state.inbox]

    def upgrade(self, event: Values) -> list[Values]:
        match event["type"]:
            case "defined" if event.get("job"):
                self._job_defined(event)
            case "removed" if event["reason"] != "expired" and (job := self._job(event)):
                job["directory"] = None
            case "removed" if not self._job(event):
                return [event, {"type": "wakeup_set", "flow": event["flow"]}]
            case "held":  # it never said that a hold was over, so each is timed afresh
                return [{"type": "hold_over", "flow": event["flow"]}, event]
            case "queued":
                queue = self._queue(event)
                event["id"] = queued_event_id(self._seq, queue[-1] if queue else None, len(queue))
                event["payload"] = event.pop("signal")
                queue.append(event["id"])
            case "step_started" if "events" in event:
                event["events"] = self._queue(event)[: event["events"]]
            case "dequeued" if "count" in event:
                event["events"] = self._queue(event)[: event.pop("count")]
                del self._queue(event)[: len(event["events"])]
            case "extended":
                event["slot"] = event["step"].partition(".")[0]
            case "step_ended" if event.get("verdict"):
                return self._attempt_ended(event)
            case "ended" if event["verdict"]["outcome"] not in ("skipped", "killed"):
                return [event, *self._into_inbox(event)]
        return [event]

    def _job_defined(self, event: Values) -> None:
        """The session's gate named a module. The plan now adds that gate."""
        spec, job = event["spec"], event["job"]
        if job.get("session") and _SESSION_GATE in str(spec.get("preflight")):
            del spec["preflight"]
        directory = spec.get("context", {}).get("working_directory")
        self._jobs[event["flow"]] = {"directory": directory, "maker": job["by"].get("run")}

    def _attempt_ended(self, event: Values) -> list[Values]:
        if not event.get("deferred"):
            passed = event["verdict"]["outcome"] == "succeeded"
            return [event | {"dest": "verifying" if passed else "retrying"}]
        slots = self._flow(event).slots
        is_retry = any(slot.id == event["slot"] and slot.failed_attempts for slot in slots)
        sent_back = {"type": "sent_back", "flow": event["flow"], "slot": event["slot"]}
        return [event | {"dest": "retrying" if is_retry else "waiting"}, sent_back]

    def _into_inbox(self, event: Values) -> list[Values]:
        if not (job := self._job(event)):
            return []
        self._unread.append(event["slot"])
        oldest, self._unread = self._unread[:-_UNREAD_KEPT], self._unread[-_UNREAD_KEPT:]
        unread = {"flow": event["flow"], "run": event["slot"], **job}
        dropped = [{"type": "inbox_read", "runs": oldest}] if oldest else []
        return [{"type": "inbox_added", "unread": unread}, *dropped]

    def _flow(self, event: Values) -> FlowState:
        return self._state.flows.get(event["flow"]) or FlowState(event["flow"])

    def _queue(self, event: Values) -> list[str]:
        if event["flow"] not in self._queues:
            self._queues[event["flow"]] = [each.id for each in self._flow(event).queue]
        return self._queues[event["flow"]]

    def _job(self, event: Values) -> Values | None:
        """What the inbox keeps about the event's flow, if that is a job."""
        if (flow := self._flow(event)).id not in self._jobs and flow.job:
            directory = flow.spec.context.directory if flow.spec else None
            self._jobs[flow.id] = {"directory": directory, "maker": flow.job.by.run}
        return self._jobs.get(flow.id)
