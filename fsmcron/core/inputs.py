"""Everything that the world can tell the core. The log keeps each input beside its decision."""

from msgspec import Struct

from fsmcron.core.values import (
    Caller,
    Change,
    Listing,
    Logins,
    Origin,
    Payload,
    Progress,
    PullRequestStatus,
    Report,
    Session,
    snake_case,
)
from fsmcron.flow.config import Config
from fsmcron.flow.spec import Flow
from fsmcron.schedule.zone import Zone


class _Input(
    Struct, tag=snake_case, forbid_unknown_fields=True, omit_defaults=True, frozen=True, gc=False
):
    pass


class Tick(_Input, frozen=True):
    """A deadline has come."""


class Start(_Input, frozen=True):
    """A daemon has read the home and will now fire schedules.

    `defaults` is an empty flow, as this release fills it in.
    """

    pid: int = 0
    version: str = ""
    path: str = ""
    defaults: Flow | None = None


class Stop(_Input, frozen=True):
    """The daemon is stopping; with `kill`, so are its runs."""

    by: Caller
    kill: bool = False


class Wake(_Input, frozen=True):
    """The machine has slept for `seconds`, up to now."""

    seconds: float


class Doze(_Input, frozen=True):
    """The machine is awake only for its own upkeep, and will soon sleep again."""


class SetClock(_Input, frozen=True):
    """The wall clock has been stepped by `seconds`, to now."""

    seconds: float


class SeeZone(_Input, frozen=True):
    """A zone's offsets, as the database has them. With `machine`, it is the machine's zone."""

    zone: Zone
    machine: bool = False


class Configure(_Input, frozen=True):
    """The settings, without their secrets, or what is wrong with them."""

    config: Config | None = None
    error: str | None = None


class SeeFolder(_Input, frozen=True):
    """Why the flows folder as a whole cannot be read. With no `error`, it can."""

    error: str | None = None


class Define(_Input, frozen=True):
    """A flow's file as now seen. Flows with the same agent and login share an account."""

    flow: str
    spec: Flow | None = None
    error: str | None = None
    source: str = ""
    directory: str = ""
    version: str = ""
    logins: Logins = ()


class Undefine(_Input, frozen=True):
    """A flow's file is gone."""

    flow: str


class Exit(_Input, frozen=True):
    """A step's process has ended. With no `flow`, it was the health check.

    `stopped` is "timeout" or "kill" if the keeper ended it. `matched` is the line of output that
    met a gate's `skip_when` or a run's failure patterns, and `marker` a command's last line if
    that is one. A step that is `lost` may provably have `never_started`.

    The fields from `denial` on are findings, which fsmcron's own processes put in the journal.
    """

    step: str
    flow: str | None = None
    code: int | None = None
    signal: int | None = None
    stopped: str | None = None
    spawn_error: str | None = None
    lost: str | None = None
    ended: float | None = None
    output: str = ""
    stderr: str = ""
    matched: str | None = None
    cursor: str | None = None
    bad_cursor: str | None = None
    report: Report | None = None
    bad_output: str | None = None
    marker: str | None = None
    never_started: bool = False
    denial: str | None = None
    change: Change | None = None
    pull_requests: tuple[PullRequestStatus, ...] = ()
    retry_at: float | None = None
    listing: Listing | None = None


class SeePullRequests(_Input, frozen=True):
    """What has become of some that the flow opened."""

    flow: str
    pull_requests: tuple[PullRequestStatus, ...]


class Observe(_Input, frozen=True):
    """A live run has changed what it is doing."""

    flow: str
    step: str
    progress: Progress


class Complain(_Input, frozen=True):
    """One of the flow's triggers is not working. With no `error`, they all are again."""

    flow: str
    error: str | None = None


class AlertResult(_Input, frozen=True):
    """An attempt to deliver an alert has ended. `failed` maps each destination to its error.

    For the `permanent` ones, trying again cannot help, as on a machine with no desktop.
    """

    alert: int
    failed: dict[str, str] = {}
    permanent: tuple[str, ...] = ()


class ChangeFiles(_Input, frozen=True):
    """Files that a flow watches have changed.

    `run_ended` is set if every change came before the flow's last run ended, and so may be the
    run's own. It `is_news` if one is to a file that the runs before had left alone.
    """

    flow: str
    payload: Payload
    run_ended: float | None = None
    is_news: bool = False


class Repair(_Input, frozen=True):
    """Lost records, none later than `horizon`, may have launched or ended the `doubted` slots."""

    doubted: tuple[str, ...]
    horizon: float
    slots_opened: int
    zones: tuple[Zone, ...] = ()


class Run(_Input, frozen=True):
    """Run a flow now. If it `skips_backlog`, all that it lists is marked as done.

    If it `is_trial`, it is forced but meets its gates, takes one item, and asks before it delivers.
    """

    flow: str
    by: Caller
    force: bool = False
    payload: Payload | None = None
    skips_backlog: bool = False
    is_trial: bool = False


class LeaveItems(_Input, frozen=True):
    """The person who was waiting for a flow's items has stopped waiting."""

    flow: str
    by: Caller


class Queue(_Input, frozen=True):
    """An event for a flow. `by` is set when a person or a script sent it."""

    flow: str
    payload: Payload
    by: Caller | None = None


class Pause(_Input, frozen=True):
    """Pause one flow, or with no `flow`, all. `ahead` pauses an id before its file exists.

    A recipe is paused so if something that it needs is `missing`.
    """

    by: Caller
    flow: str | None = None
    until: float | None = None
    ahead: bool = False
    missing: tuple[str, ...] = ()


class Resume(_Input, frozen=True):
    """Resume one flow, or with no `flow`, those that were paused together."""

    by: Caller
    flow: str | None = None


class Kill(_Input, frozen=True):
    """End a flow's live slot, or the one named by `run`."""

    flow: str
    by: Caller
    run: str | None = None


class Extend(_Input, frozen=True):
    """Give a live run more time: the flow's only one, or the one named by `run`."""

    flow: str
    by: Caller
    seconds: float
    run: str | None = None


class Approve(_Input, frozen=True):
    """Deliver a run's work, or try to again. With `change`, only if its id starts so."""

    flow: str
    by: Caller
    run: str
    change: str | None = None


class Reject(_Input, frozen=True):
    """End a run that waits, and deliver no more of it."""

    flow: str
    by: Caller
    run: str


class Reply(_Input, frozen=True):
    """Give a run that waits one more round, with this `text`."""

    flow: str
    by: Caller
    run: str
    text: Payload


class Note(_Input, frozen=True):
    """A person has done something to a run that the log should show, such as steering it."""

    flow: str
    by: Caller
    what: str
    run: str


class SetCursor(_Input, frozen=True):
    """Move a flow's cursor by hand."""

    flow: str
    by: Caller
    cursor: str


class RetryItem(_Input, frozen=True):
    """Offer an item or a queued event again, now. `is_done` says that only the log has it."""

    flow: str
    by: Caller
    key: str
    is_done: bool = False


class DropItem(_Input, frozen=True):
    """Give an item or a queued event up."""

    flow: str
    by: Caller
    key: str


class SetWakeup(_Input, frozen=True):
    """From inside a run: fire its flow again after `seconds`, or with none, end the loop."""

    by: Caller
    seconds: float | None = None
    reason: str = ""
    prompt: str | None = None


class CreateJob(_Input, frozen=True):
    """Make a flow that lives only in the log. With `session`, it ends when that process does.

    If it `reopens` a run, `spec` is that run's, and it continues the `conversation` at once.
    """

    by: Caller
    spec: Flow
    conversation: str | None = None
    session: Session | None = None
    reopens: Origin | None = None


class DeleteJob(_Input, frozen=True):
    """Remove a job. With no `by`, the session that it was tied to has ended."""

    flow: str
    by: Caller | None = None


class ReadInbox(_Input, frozen=True):
    """These runs' answers have been shown."""

    runs: tuple[str, ...]


Request = (
    Stop
    | Run
    | Queue
    | Pause
    | Resume
    | Kill
    | Extend
    | Approve
    | Reject
    | Reply
    | Note
    | SetCursor
    | RetryItem
    | DropItem
    | LeaveItems
    | SetWakeup
    | CreateJob
    | DeleteJob
    | ReadInbox
)
Input = (
    Tick
    | Start
    | Wake
    | Doze
    | SeeFolder
    | SetClock
    | SeeZone
    | Configure
    | Define
    | Undefine
    | Exit
    | SeePullRequests
    | Observe
    | Complain
    | ChangeFiles
    | AlertResult
    | Repair
    | Request
)
