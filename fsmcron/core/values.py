"""The small records that inputs, events and state have in common. Times are epoch seconds."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

Outcome = Literal["succeeded", "failed", "killed", "lost", "skipped", "missed"]
Activity = Literal["starting", "working", "waiting", "finished", "failed"]

# Words for people. No rule reads one, and the proof does not compare them, so they may be reworded.
Sentence = Annotated[str, Meta(description="Words for people, which any release may change.")]

# Each agent for which a flow has a login of its own, with a name for that login.
Logins = tuple[tuple[str, str], ...]

DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
JOB_PREFIX = "job-"
_COUNTS = ("turns", "tool_calls", "input_tokens", "output_tokens")
RUN_OUTCOMES = ("succeeded", "failed", "killed", "lost")
SERVICE_REASONS = ("usage_limit", "auth", "unreachable")
# The agent's program, or the machine, cannot run the flow as it asks. Only a person can mend that.
SETUP_REASONS = ("incompatible", "sandbox")
# These are no fault of the flow, so they hold its slots and never count toward its breaker.
ACCOUNT_REASONS = (*SERVICE_REASONS, *SETUP_REASONS)
# A slot that is skipped for one of these has done all that it could: its gates or listing work.
NO_MORE_TO_DO = ("preflight", "listed")
# A run that is held for one of these waits for a person.
PERSON_REASONS = ("approval", "question", "uncertain")


def snake_case(name: str) -> str:
    """The `type` that the log gives an input or an event, from the name of its class."""
    return "".join(f"_{c.lower()}" if c.isupper() else c for c in name)[1:]


def base36(number: int) -> str:
    return (base36(number // 36) if number >= 36 else "") + DIGITS[number % 36]


class Value(Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True, gc=False):
    """Immutable, and written to the log without its defaults."""


class Caller(Value, frozen=True):
    """Who asked. `flow` and `run` are set inside a run; an agent has limited rights."""

    name: str
    flow: str | None = None
    run: str | None = None
    agent: bool = False

    def __str__(self) -> str:
        return f"run {self.run} of {self.flow}" if self.run else self.name


class Leader(Value, frozen=True):
    """The run that an `after` event is about. `tree` is what it left in the worktree `place`."""

    flow: str
    run: str
    outcome: str
    item: str | None = None
    place: str | None = None
    tree: str | None = None


class Payload(Value, frozen=True):
    """What a trigger of this `kind` hands to a run: `text`, or `file` in the home's payloads/.

    The items of one listing share a file, and each has its `span` of it: a start and a size.
    """

    kind: str
    text: str | None = None
    file: str | None = None
    span: tuple[int, int] | None = None
    leader: Leader | None = None


class QueuedEvent(Value, frozen=True):
    """Something that a flow has yet to run for. `run` was the last to fail with it."""

    id: str
    payload: Payload
    attempts: int = 0
    run: str | None = None


def queued_event_id(seq: int, latest: str | None, length: int) -> str:
    """From its record's number. `latest` is the last id in the queue, which has this `length`."""
    id = f"e{base36(seq)}"
    return f"{id}.{length}" if latest and latest.partition(".")[0] == id else id


class Session(Value, frozen=True):
    """A process, named so that a stranger with the same pid does not pass for it."""

    pid: int
    born: str


class Origin(Value, frozen=True):
    """The run whose conversation a person has reopened. `file`, in flows/, has its flow's `env`.

    If it used the worktree of an earlier run of its item, that run is its `place`.
    """

    flow: str
    run: str
    payer: str
    file: str | None = None
    place: str | None = None


class Job(Value, frozen=True):
    """What sets a flow made by `at`, by `reopen` or over MCP apart from one in a file."""

    by: Caller
    expires: float
    payer: str | None = None
    conversation: str | None = None
    session: Session | None = None
    reopens: Origin | None = None


class Wakeup(Value, frozen=True):
    """The next fire of a self-paced loop."""

    at: float
    reason: str = ""
    prompt: str | None = None


class Window(Value, frozen=True):
    """How much of a subscription's allowance for so many `minutes` is used, as its service says."""

    minutes: int
    percent: float
    resets_at: float


class Report(Value, frozen=True):
    """What an adapter learned from an agent's own output, in words common to all vendors.

    `gave_up` is the line with which it declared failure, in any turn since it was last told
    something, and `marker` any other marker there. A usage limit that covers only some models has
    a `limited_model`, which is part of each one's name.
    """

    finished: bool = False
    answer: str = ""
    cause: str | None = None
    detail: str = ""
    resets_at: float | None = None
    denied: str | None = None
    warnings: tuple[str, ...] = ()
    cost_usd: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    turns: int = 0
    tool_calls: int = 0
    conversation: str | None = None
    model: str | None = None
    cli_version: str | None = None
    gave_up: str | None = None
    limited_model: str | None = None
    marker: str | None = None
    quota: tuple[Window, ...] = ()


def summed(earlier: Report | None, latest: Report) -> Report:
    """The `latest` attempt's report, with the turns and tokens of the whole run."""
    if earlier is None:
        return latest
    pairs = {name: (getattr(earlier, name), getattr(latest, name)) for name in _COUNTS}
    totals = {name: (a or 0) + (b or 0) for name, (a, b) in pairs.items() if a is not None}
    return replace(latest, **totals)


def with_counts(report: Report, usage: Report) -> Report:
    return replace(report, **{name: getattr(usage, name) for name in _COUNTS})


class Change(Value, frozen=True):
    """What a run has left so far. `id` names exactly what would be delivered, as a commit does.

    `tree` is the same for the same content. It is empty, and `files` None, where that is unknown.
    Each of the `concerns` is a reason why a person must approve it.
    """

    id: str = ""
    tree: str = ""
    files: int | None = None
    summary: str = ""
    concerns: tuple[str, ...] = ()


class PullRequestStatus(Value, frozen=True):
    """What GitHub last said. `checks` are those of `head`, where they were looked at."""

    url: str
    state: Literal["open", "merged", "closed"] = "open"
    head: str = ""
    checks: Literal["none", "pending", "red", "green"] | None = None


class Past(Value, frozen=True):
    """What an item's earlier runs leave to its next. Their worktree is named for the run `place`.

    `parent` is the last commit that they pushed. If the last one `is_done`, it succeeded. `echoes`
    counts the versions in a row that came straight after a delivery, the last at `delivered_at`.
    A directory's `failures` in a row outlast its versions, since every slot is one.
    """

    place: str
    run: str
    conversation: str | None = None
    pull_request: str | None = None
    parent: str | None = None
    is_done: bool = False
    delivered_at: float | None = None
    echoes: int = 0
    failures: int = 0


class Listed(Value, frozen=True):
    """One version of one item. It `was_active` if the listing saw another version at work."""

    key: str
    version: str | None = None
    payload: Payload = Payload("item")
    past: Past | None = None
    was_active: bool = False


class Listing(Value, frozen=True):
    """How a listing of `total` items differs from what the log knew. `left` must wait for later.

    `gone` are the keys whose queued versions it does not have. A `backlog` is to be marked as done.
    """

    total: int = 0
    new: tuple[Listed, ...] = ()
    gone: tuple[str, ...] = ()
    left: int = 0
    backlog: tuple[tuple[str, str | None], ...] = ()


class Feedback(Value, frozen=True):
    """Why there is another round: check number `index` failed, CI did, or a person replied."""

    kind: Literal["verify", "pr_checks", "reply"]
    detail: Sentence
    index: int = 0
    reply: Payload | None = None


class Progress(Value, frozen=True):
    """How a live run is doing. `answered` is true once the model has replied."""

    activity: Activity = "starting"
    detail: str = ""
    attached: bool = False
    near_timeout: bool = False
    answered: bool = False


class Verdict(Value, frozen=True):
    """How a slot, or one attempt at it, came out. `rule` is the verdict rule that decided.

    A command `is_silent` if it printed nothing for an alert that would have held its output.
    """

    outcome: Outcome
    reason: str | None = None
    detail: Sentence | None = None
    rule: int | None = None
    evidence: str | None = None
    exit_code: int | None = None
    report: Report | None = None
    warning: Sentence | None = None
    is_silent: bool = False


class Alert(Value, frozen=True):
    """A message for a person. With `with_answer`, its body is the run's answer."""

    id: int
    kind: str
    title: Sentence
    text: Sentence
    to: tuple[str, ...]
    flow: str | None = None
    run: str | None = None
    with_answer: bool = False


class Unread(Value, frozen=True):
    """A job's run whose answer nobody has been shown. `maker` is the run that made the job."""

    flow: str
    run: str
    directory: str | None = None
    maker: str | None = None
