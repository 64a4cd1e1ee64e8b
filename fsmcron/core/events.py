"""Everything that the core can decide. Some events are also orders, which a driver carries out
once they are safely in the log: StepStarted, HealthAsked, KillOrdered, Extended and AlertRaised.
"""

from typing import Literal

from msgspec import Struct

from fsmcron.core.values import (
    Alert,
    Caller,
    Change,
    Feedback,
    Job,
    Listed,
    Logins,
    Past,
    Payload,
    Progress,
    PullRequestStatus,
    Report,
    Sentence,
    Unread,
    Verdict,
    Wakeup,
    Window,
    snake_case,
)
from fsmcron.flow.config import Config
from fsmcron.flow.plan import StepKind
from fsmcron.flow.spec import Fallback, Flow
from fsmcron.schedule.zone import Zone


class _Event(
    Struct, tag=snake_case, forbid_unknown_fields=True, omit_defaults=True, frozen=True, gc=False
):
    pass


class FlowEvent(_Event, frozen=True):
    """An event in one flow's history."""

    flow: str


class Started(_Event, frozen=True):
    """A daemon took over. `since` is the last that the log heard of the one before."""

    pid: int
    version: str
    path: str
    since: float | None = None
    crashed: bool = False
    defaults: Flow | None = None


class Stopped(_Event, frozen=True):
    """The daemon was asked to stop."""

    by: Caller


class Slept(_Event, frozen=True):
    """The machine slept from `since` until now. Nothing launches before `settled`."""

    since: float
    settled: float


class Dozed(_Event, frozen=True):
    """The machine is not yet fully awake. Nothing launches before `settled`."""

    settled: float


class FolderSeen(_Event, frozen=True):
    """While there is an `error`, every flow that has a file is held."""

    error: str | None = None


class ClockStepped(_Event, frozen=True):
    """The wall clock moved by `seconds`. PendingAlert delays move with it."""

    seconds: float


class ZoneLearned(_Event, frozen=True):
    """The offsets that decisions use for this zone from here on."""

    zone: Zone


class ZoneChanged(_Event, frozen=True):
    """The machine is now in this zone."""

    name: str


class Configured(_Event, frozen=True):
    """The settings in force. With `error`, the file is broken and these are the last good ones."""

    config: Config
    error: str | None = None


class AccountMoved(_Event, frozen=True):
    """An agent's account changed state. Its flows are held until `until`.

    With a `part`, which is of a model's name or a reason, only the flows concerned are: those that
    name such a model, and each `flow` that has met the trouble.
    """

    agent: str
    trigger: str
    source: str
    dest: str
    detail: Sentence = ""
    until: float | None = None
    tries: int = 0
    login: str = ""
    part: str = ""
    flow: str | None = None


class QuotaRead(_Event, frozen=True):
    """What a run was last told of its subscription's use, at the instant `read_at`."""

    agent: str
    windows: tuple[Window, ...]
    read_at: float
    login: str = ""


class HealthAsked(_Event, frozen=True):
    """Order: run the health check."""

    step: str


class HealthKnown(_Event, frozen=True):
    """The health check's answer. A failure stands until `until`; `is_broken` if it cannot run."""

    error: Sentence | None = None
    until: float | None = None
    is_broken: bool = False


class TroubleSeen(_Event, frozen=True):
    """A cause of trouble that need not be alerted again while it lasts."""

    key: str
    cause: str


class TroubleOver(_Event, frozen=True):
    """The next trouble of this kind is news again."""

    key: str


class AlertRaised(_Event, frozen=True):
    """Order: deliver this alert."""

    alert: Alert


class AlertTried(_Event, frozen=True):
    """A delivery ended. The `failed` destinations are tried again at `again`, or given up."""

    alert: int
    failed: dict[str, str] = {}
    again: float | None = None


class InboxAdded(_Event, frozen=True):
    """A job's answer waits to be read."""

    unread: Unread


class InboxRead(_Event, frozen=True):
    """These runs' answers are no longer unread."""

    runs: tuple[str, ...]


class Gap(_Event, frozen=True):
    """The record with this number was lost to damage. Until Repaired, the fold does its best."""


class Repaired(_Event, frozen=True):
    """The state is sound again after a gap. No slot's number so far is above `slots_opened`."""

    slots_opened: int


class Defined(FlowEvent, frozen=True):
    """The definition in force from here on. The values of `env` are blank."""

    spec: Flow
    version: str
    source: str = ""
    directory: str = ""
    job: Job | None = None
    logins: Logins = ()


class Broken(FlowEvent, frozen=True):
    """The flow's file cannot be used. With no `error`, it can again."""

    error: str | None = None
    source: str = ""


class TriggerFailed(FlowEvent, frozen=True):
    """The flow may be missing events. With no `error`, its triggers work again."""

    error: str | None = None


class Removed(FlowEvent, frozen=True):
    """The flow has no more slots. Its id keeps the pause, failures, cursor, queue and wake-up."""

    reason: str
    by: Caller | None = None


class Archived(FlowEvent, frozen=True):
    """A job that is over leaves the state. Its history stays in the log."""


class Rebased(FlowEvent, frozen=True):
    """Recurring slots are counted afresh from now.

    None exists inside a `spent` window, whose slots were settled before the clock was set back,
    nor at or before the local time `wall`, which fired before the machine changed zone.
    """

    spent: tuple[tuple[float, float], ...] = ()
    wall: float | None = None


class Planned(FlowEvent, frozen=True):
    """The next slot, if any. `fires` is set where jitter moves it."""

    due: float | None = None
    fires: float | None = None


class Missed(FlowEvent, frozen=True):
    """`count` slots in a row, from `due` to `last`, that could no longer run."""

    due: float
    last: float
    count: int
    reason: str
    detail: Sentence


class Voided(FlowEvent, frozen=True):
    """The clock was set back: of the slots missed from `due` on, only the first `kept` stay so."""

    due: float
    kept: int = 0


class Opened(FlowEvent, frozen=True):
    """A slot has come, perhaps for an `item`. One that is `durable` is held, and not skipped."""

    slot: str
    trigger: str
    due: float
    expires: float | None = None
    durable: bool = False
    force: bool = False
    replaces: str | None = None
    payload: Payload | None = None
    prompt: str | None = None
    by: Caller | None = None
    item: str | None = None
    item_version: str | None = None
    skips_backlog: bool = False
    is_trial: bool = False


class Held(FlowEvent, frozen=True):
    """The slot waits for its obstacle to clear, and is looked at again by `until`."""

    slot: str
    reason: str
    detail: Sentence
    until: float | None = None
    evidence: str | None = None


class HeldLong(FlowEvent, frozen=True):
    """The flow's hold is long, or needs a person. Flows with one `cause` share one alert."""

    cause: str
    reason: str
    detail: Sentence


class HoldOver(FlowEvent, frozen=True):
    """Nothing keeps the flow from its work any more."""


class SentBack(FlowEvent, frozen=True):
    """The slot goes to the back of the line of those that are waiting."""

    slot: str


class Moved(FlowEvent, frozen=True):
    """A transition in the flow's table. `trigger` is the name of the move."""

    trigger: str
    source: str
    dest: str


class StepStarted(FlowEvent, frozen=True):
    """Order: start step number `index` of this `kind`, in the plan of the definition `version`.

    The slot takes these queued `events`. With `into`, the prompt goes to the conversation of that
    live step. For a step that delivers, this is the intent to deliver that `change`. An attempt
    that begins here may be on a `fallback`, for the reason that holds the flow's own agent.
    """

    slot: str
    step: str
    kind: StepKind
    version: str
    index: int = 0
    events: tuple[str, ...] = ()
    into: str | None = None
    change: str | None = None
    fallback: Fallback | None = None
    fallback_reason: str | None = None


class StepEnded(FlowEvent, frozen=True):
    """A step ended. Its slot goes on to `dest`, with the attempt's `verdict` or a gate's `cursor`.

    A failed verdict that is `deferred` was the account's fault, and costs no retry. A step that
    `never_started` is started again.
    """

    slot: str
    verdict: Verdict | None = None
    cursor: str | None = None
    deferred: bool = False
    dest: str = "waiting"
    never_started: bool = False


class StepQueued(FlowEvent, frozen=True):
    """The run goes on at this step of its own plan, once nothing is in the way."""

    slot: str
    kind: StepKind
    index: int = 0


class RoundBegan(FlowEvent, frozen=True):
    """The agent is to work again. `failed_on` names the tree and the check, if one failed."""

    slot: str
    feedback: Feedback
    failed_on: str | None = None
    by: Caller | None = None


class Reviewed(FlowEvent, frozen=True):
    """A reviewer has ended. Its turns and tokens count as the run's."""

    slot: str
    report: Report


class Snapshotted(FlowEvent, frozen=True):
    """What the run has left. If it `must_ask`, that is no longer what a person approved."""

    slot: str
    change: Change
    must_ask: bool = False


class Checked(FlowEvent, frozen=True):
    """This change has passed every check, and is to be delivered."""

    slot: str
    change: str


class Approved(FlowEvent, frozen=True):
    """A person lets this change be delivered; if it `may_merge`, though GitHub ran no checks."""

    slot: str
    change: str | None
    by: Caller
    may_merge: bool = False


class DeliveryRetried(FlowEvent, frozen=True):
    """An undelivered run is open again, under the definition `version`. Its row is withdrawn."""

    slot: str
    version: str


class DeliveryDropped(FlowEvent, frozen=True):
    """An undelivered run can no longer be approved."""

    run: str
    by: Caller | None = None


class PullRequestSeen(FlowEvent, frozen=True):
    """The receipt of a step that asked GitHub. If it `has_moved`, someone else has pushed."""

    slot: str
    status: PullRequestStatus
    has_moved: bool = False


class PullRequestOpened(FlowEvent, frozen=True):
    """It counts toward `max_open` until it is closed."""

    url: str
    run: str


class PullRequestClosed(FlowEvent, frozen=True):
    """By fsmcron, or by a person on GitHub."""

    url: str
    is_merged: bool = False


class KillOrdered(FlowEvent, frozen=True):
    """Order: end this step. With no `by`, it is a gate whose flow was paused or removed."""

    slot: str
    step: str
    by: Caller | None = None


class Extended(FlowEvent, frozen=True):
    """Order: allow this step `seconds` in all beyond its timeout."""

    slot: str
    step: str
    seconds: float
    by: Caller


class Progressed(FlowEvent, frozen=True):
    """The live run changed what it is doing, or a person came or went."""

    slot: str
    progress: Progress


class Noted(FlowEvent, frozen=True):
    """A person did `what` to a run."""

    slot: str
    what: str
    by: Caller


class Charged(FlowEvent, frozen=True):
    """An attempt cost this much. It counts against the budget of `payer` too."""

    slot: str
    usd: float
    payer: str | None = None


class Ended(FlowEvent, frozen=True):
    """A slot's account, whole: its row in the history. `failures` is the flow's count after it.

    The work of a run that `is_undelivered` can still be approved. One that went on in an earlier
    run's worktree has that run as its `place`. `agent` is the one that ran, and a
    `fallback_reason` says why that was not the flow's own.
    """

    slot: str
    trigger: str
    due: float
    verdict: Verdict
    started: float | None = None
    ended: float | None = None
    attempts: int = 0
    cost_usd: float | None = None
    version: str | None = None
    failures: int = 0
    rounds: int = 1
    pull_request: str | None = None
    is_undelivered: bool = False
    item: str | None = None
    item_version: str | None = None
    place: str | None = None
    agent: str | None = None
    fallback_reason: str | None = None


class Paused(FlowEvent, frozen=True):
    """`reason` is manual, all, imported, circuit_breaker, or incomplete if things are `missing`."""

    reason: str
    by: Caller | None = None
    until: float | None = None
    missing: tuple[str, ...] = ()


class Resumed(FlowEvent, frozen=True):
    """With no `by`, the pause ran out. With `reset`, the failure count starts again."""

    by: Caller | None = None
    reset: bool = False


class Queued(FlowEvent, frozen=True):
    """An event joined the flow's queue."""

    id: str
    payload: Payload
    by: Caller | None = None


class Dequeued(FlowEvent, frozen=True):
    """These queued `events` are dealt with. Any that a run failed go out again at `again`."""

    events: tuple[str, ...] = ()
    again: float | None = None


class EventsFailed(FlowEvent, frozen=True):
    """The slot failed with these queued `events`. With `set_aside`, they are not offered again."""

    run: str
    events: tuple[str, ...]
    set_aside: bool = False


class ItemQueued(FlowEvent, frozen=True):
    """This version is to be worked on. If another is at work, it waits for that."""

    item: Listed


class ItemsHurried(FlowEvent, frozen=True):
    """A person is waiting for all that are queued, so none waits out its backoff.

    With a `trial`, they wait only for the item that has this key.
    """

    force: bool = False
    trial: str | None = None


class ItemsLeft(FlowEvent, frozen=True):
    """Nobody is waiting any more for those that have not begun."""


class ItemContinued(FlowEvent, frozen=True):
    """The slot goes on from its item's `past`. If it `must_ask`, someone else has pushed since."""

    slot: str
    past: Past
    must_ask: bool = False


class ItemFailed(FlowEvent, frozen=True):
    """It is tried again at the instant `again`. With none, it is set aside."""

    key: str
    attempts: int
    past: Past | None = None
    again: float | None = None


class ItemDue(FlowEvent, frozen=True):
    """Its backoff is over."""

    key: str


class ItemSettled(FlowEvent, frozen=True):
    """This version's one fate. Only one that is withdrawn or superseded can be queued again."""

    key: str
    fate: Literal["done", "rejected", "dropped", "withdrawn", "superseded"]
    version: str | None = None
    attempts: int = 0
    past: Past | None = None


class ItemBacklogSkipped(FlowEvent, frozen=True):
    """Each of these keys, at its version, counts as done."""

    versions: tuple[tuple[str, str | None], ...]


class ItemForgotten(FlowEvent, frozen=True):
    """No version of it counts as done any more, so the next listing takes it again."""

    key: str
    by: Caller


class ItemRetried(FlowEvent, frozen=True):
    """An item or a queued event starts again with no attempts."""

    key: str
    by: Caller


class ItemDropped(FlowEvent, frozen=True):
    """A queued event is given up."""

    key: str
    by: Caller


class FollowedUp(FlowEvent, frozen=True):
    """This many runs in a row have been for changes made during the run before."""

    count: int


class FollowUpHeld(FlowEvent, frozen=True):
    """These changes get no run before `until`; with none, not before some other change."""

    payload: Payload
    until: float | None = None


class CursorSaved(FlowEvent, frozen=True):
    """With no `by`, a run that succeeded offered it."""

    cursor: str
    by: Caller | None = None


class WakeupSet(FlowEvent, frozen=True):
    """The flow's own next fire, or none."""

    wakeup: Wakeup | None = None
    by: Caller | None = None


Event = (
    Started
    | Stopped
    | Slept
    | Dozed
    | FolderSeen
    | ClockStepped
    | ZoneLearned
    | ZoneChanged
    | Configured
    | AccountMoved
    | QuotaRead
    | HealthAsked
    | HealthKnown
    | TroubleSeen
    | TroubleOver
    | AlertRaised
    | AlertTried
    | InboxAdded
    | InboxRead
    | Gap
    | Repaired
    | Defined
    | Broken
    | TriggerFailed
    | Removed
    | Archived
    | Rebased
    | Planned
    | Missed
    | Voided
    | Opened
    | Held
    | HeldLong
    | HoldOver
    | SentBack
    | Moved
    | StepStarted
    | StepEnded
    | StepQueued
    | RoundBegan
    | Reviewed
    | Snapshotted
    | Checked
    | Approved
    | DeliveryRetried
    | DeliveryDropped
    | PullRequestSeen
    | PullRequestOpened
    | PullRequestClosed
    | KillOrdered
    | Extended
    | Progressed
    | Noted
    | Charged
    | Ended
    | Paused
    | Resumed
    | Queued
    | Dequeued
    | EventsFailed
    | ItemQueued
    | ItemsHurried
    | ItemsLeft
    | ItemContinued
    | ItemFailed
    | ItemDue
    | ItemSettled
    | ItemBacklogSkipped
    | ItemForgotten
    | ItemRetried
    | ItemDropped
    | FollowedUp
    | FollowUpHeld
    | CursorSaved
    | WakeupSet
)
