"""The state of a whole home. Only the fold changes it."""

from math import inf
from zlib import crc32

from msgspec import Struct, field
from msgspec.structs import replace

from fsmcron.base.errors import UnknownFlow, UserError
from fsmcron.base.text import plain
from fsmcron.core.values import (
    JOB_PREFIX,
    Alert,
    Caller,
    Change,
    Feedback,
    Job,
    Leader,
    Listed,
    Logins,
    Origin,
    Past,
    Payload,
    Progress,
    PullRequestStatus,
    QueuedEvent,
    Report,
    Unread,
    Verdict,
    Wakeup,
    Window,
)
from fsmcron.flow.config import Config
from fsmcron.flow.plan import NO_PLAN, Plan, Step, StepKind
from fsmcron.flow.spec import Fallback, Flow
from fsmcron.flow.stored import all_absent
from fsmcron.schedule.spec import Schedule
from fsmcron.schedule.zone import DAY, UTC, Zone

Spend = list[tuple[float, float]]
LEAST_USD = 0.000001  # no limit at all is what zero would mean
# The state that a slot is in while a step of each kind is alive.
STATE_AT: dict[StepKind, str] = {
    "gate": "at_gate",
    "list": "at_gate",
    "access": "at_gate",
    "setup": "running",
    "run": "running",
    "snapshot": "verifying",
    "verify": "verifying",
    "push": "delivering",
    "follow": "delivering",
    "merge": "delivering",
    "send": "delivering",
}
# A slot in one of these has begun, has no process, and keeps its plan.
BETWEEN_STEPS = ("resuming", "parked")


class Mutable(Struct, omit_defaults=True, gc=False):
    pass


class Process(Mutable):
    """A step that should be alive. Its id is the slot's, a dot and a number."""

    id: str
    began: float
    into: str | None = None
    progress: Progress = Progress()
    extra_seconds: float = 0.0
    stopping: bool = False
    killed_by: Caller | None = None


class Delivery(Mutable):
    """How far a run's work has got. `checked` and `approved` are ids of changes.

    `parent` is the last commit that may be on the remote, and `theirs` one that someone else has
    put there. `start` is one that an earlier run delivered. The step that is being tried has had
    `tries`, the first at the instant `since`.
    """

    change: Change = Change()
    checked: str | None = None
    approved: str | None = None
    must_ask: bool = False
    may_merge: bool = False
    parent: str | None = None
    theirs: str | None = None
    start: str | None = None
    pull_request: PullRequestStatus | None = None
    since: float = 0.0
    tries: int = 0


class Item(Mutable):
    """One that is not yet settled. `listed` is the version to work on, and `newer` waits for that.

    `slot` is its open slot. If it `is_attended`, a person's `run` took it, perhaps by `force`.
    If it `is_trial`, each of its runs asks before it delivers.
    """

    listed: Listed
    newer: Listed | None = None
    attempts: int = 0
    slot: str | None = None
    is_set_aside: bool = False
    is_attended: bool = False
    force: bool = False
    is_trial: bool = False


class Slot(Mutable):
    """A slot that is not yet accounted for. `state` is its state in the slot's table.

    `plan` is that of its latest attempt, and `position` the step of it that was last started, or
    that is to be. `verdict` is that of its latest attempt, and `ticket` its place among the slots
    that wait. `usage` sums the agents' steps that are over, and `interrupted` is the report of one
    to go on from. `first_run` is the step that began its conversation.

    `replies` of its rounds were granted by a person, who last spoke at `answered_at`. Files that
    changed after `changes_since` are yet to be looked at.
    """

    id: str
    trigger: str
    due: float
    ticket: int
    expires: float | None = None
    durable: bool = False
    force: bool = False
    payload: Payload | None = None
    prompt: str | None = None
    is_trial: bool = False
    state: str = "waiting"
    plan: Plan = NO_PLAN
    position: int = 0
    process: Process | None = None
    steps_started: int = 0
    held: str | None = None
    detail: str | None = None
    evidence: str | None = None
    until: float | None = None
    gate_errors: int = 0
    not_ready: int = 0
    events: tuple[str, ...] = ()
    cursor: str | None = None
    started: float | None = None
    attempts: int = 0
    failed_attempts: int = 0
    verdict: Verdict | None = None
    cost_usd: float | None = None
    usage: Report | None = None
    interrupted: Report | None = None
    cursor_was_moved: bool = False
    restarts: int = 0
    first_run: str | None = None
    round: int = 1
    replies: int = 0
    feedback: Feedback | None = None
    failed_on: str | None = None
    answered_at: float | None = None
    changes_since: float | None = None
    delivery: Delivery = field(default_factory=Delivery)
    item: Listed | None = None
    past: Past | None = None  # that of its item, if it goes on from there
    was_asked_for: bool = False
    skips_backlog: bool = False
    fallback: Fallback | None = None  # the one that its latest attempt is on
    fallback_reason: str | None = None

    @property
    def place(self) -> str:
        """The run that its worktree and its branch are named for."""
        return self.past.place if self.past else self.id

    @property
    def agent(self) -> str | None:
        """The one that its latest attempt was given, once one has been launched."""
        return self.plan.spec.agent if self.attempts and self.plan.spec.is_agent else None

    @property
    def change_shown(self) -> str | None:
        """The id that a person approves. A command is sent the answer too, so rounds differ."""
        checked, deliver = self.delivery.checked, self.plan.spec.deliver
        if checked and deliver and deliver.command and self.round > 1:
            return f"{crc32(f'{self.round} {checked}'.encode()):08x}{checked[8:]}"
        return checked

    @property
    def is_listing(self) -> bool:
        """Of a slot that has begun. It reserves nothing, as items may be at work meanwhile."""
        return not self.item and self.plan.spec.has_items

    @property
    def step(self) -> Step:
        return self.plan.steps[self.position]

    @property
    def version(self) -> str | None:
        return self.plan.version or None

    @property
    def is_busy(self) -> bool:
        """It has begun: later slots overlap it."""
        return self.state != "waiting"

    @property
    def is_at_work(self) -> bool:
        """A look at a pull request's checks is part of waiting for them."""
        return bool(self.process) and self.state != "at_gate" and self.step.kind != "follow"

    @property
    def is_attended(self) -> bool:
        """A person asked for it, so it goes on with no daemon too."""
        return self.trigger == "manual" or self.was_asked_for or self.answered_at is not None

    @property
    def lock(self) -> str | None:
        """The one that its step needs. Talking to GitHub needs none."""
        lock = self.plan.spec.safety.lock
        is_needed = (
            lock and not self.is_listing and self.step.kind not in ("push", "follow", "merge")
        )
        return lock if is_needed else None

    @property
    def failure(self) -> str | None:
        """A name for its step failing on its tree, if that is known."""
        tree = self.delivery.change.tree
        return f"{self.step.kind} {self.step.index} {tree}" if tree else None

    def is_spent(self, more_turns: int = 0) -> bool:
        """`max_cost_usd` and `max_turns` bound the whole run, which is over at either."""
        safety, turns = self.plan.spec.safety, more_turns + (self.usage.turns if self.usage else 0)
        is_out_of_money = (self.cost_usd or 0) >= (safety.max_cost_usd or inf)
        return is_out_of_money or turns >= (safety.max_turns or inf)

    @property
    def spec(self) -> Flow:
        """Its plan's definition, with the limits that earlier attempts have left."""
        spec, safety = self.plan.spec, self.plan.spec.safety
        if safety.max_cost_usd and self.cost_usd:
            left = round(safety.max_cost_usd - self.cost_usd, 6)
            safety = replace(safety, max_cost_usd=max(left, LEAST_USD))
        if safety.max_turns and self.usage:
            safety = replace(safety, max_turns=max(safety.max_turns - self.usage.turns, 1))
        return spec if safety is spec.safety else replace(spec, safety=safety)

    @property
    def step_spec(self) -> Flow:
        """As `spec`, but a reviewer's own if that is the step."""
        spec, step = self.spec, self.step
        is_review = step.agent and step.kind == "verify"
        return spec.reviewer(spec.checks[step.index]) if is_review else spec

    @property
    def in_tmux(self) -> bool:
        return self.process is not None and self.step.in_tmux


class PauseState(Mutable):
    reason: str
    since: float
    by: Caller | None = None
    until: float | None = None
    ended: float | None = None
    ran_out: bool = False
    missing: tuple[str, ...] = ()

    @property
    def cause(self) -> str:
        """What follows the word "paused"."""
        if self.missing:
            return f"since it was added, because {'; and '.join(self.missing)}"
        return f"by {self.by or 'the circuit breaker'}"


class Hold(Mutable):
    """A stretch in which a flow's slots were held, in time awake. It lasts from slot to slot.

    Once it is long it has a `reason` and a `detail`, and `causes` are those that have been told.
    """

    since: float
    causes: tuple[str, ...] = ()
    reason: str | None = None
    detail: str = ""


class Unsettled(Mutable):
    """A stretch of time in which no slot was settled, so that a clock set back may use it again.

    Its `count` slots were missed; with none, the flow had no schedule then.
    """

    first: float
    last: float
    count: int = 0
    schedule: Schedule | None = None
    zone: str | None = None


class FlowState(Mutable):
    """All that is known about one id. It outlives edits and removal, unless it is a job's."""

    id: str
    state: str = "idle"
    spec: Flow | None = None
    last_spec: Flow | None = None  # an agent's, while its file is away
    version: str = ""
    steps: tuple[Step, ...] = ()
    source: str = ""
    directory: str = ""
    job: Job | None = None
    logins: Logins = ()
    error: str | None = None
    removed: str | None = None
    defined_at: float = 0.0
    defined_in: tuple[int, ...] = ()  # the records of its last few definitions, for `why`

    due: float | None = None
    fires: float | None = None
    mark: float = 0.0
    last_due: float | None = None
    last_wall: float | None = None
    once_done: tuple[float, ...] = ()
    unsettled: tuple[Unsettled, ...] = ()
    spent: tuple[tuple[float, float], ...] = ()
    wakeup: Wakeup | None = None

    slots: list[Slot] = []
    undelivered: tuple[Slot, ...] = ()  # closed, and still open to `approve`
    pull_requests: tuple[str, ...] = ()  # those that are open
    queue: list[QueuedEvent] = []
    set_aside: tuple[QueuedEvent, ...] = ()
    items: dict[str, Item] = {}  # those that are settled are only in the log
    backoffs: dict[str, float] = {}  # when each item that has failed is tried again
    failed_items: tuple[str, ...] = ()  # those that the breaker has counted
    listed_at: float = 0.0  # when its last listing began
    failed_event: str | None = None  # the first of those that a run last failed with
    follow_ups: int = 0
    redeliver_at: float | None = None
    hold: Hold | None = None
    pause: PauseState | None = None
    last_pause: PauseState | None = None

    failures: int = 0
    refused_at: float = 0.0  # by its agent's service, if it has had no reply since
    gate_errors: int = 0
    gate_error: str | None = None
    trigger_error: str | None = None
    last_result: str | None = None
    last_reason: str | None = None
    last_run: float | None = None
    last_run_id: str | None = None
    first_success: int = 0  # a record's number; it spares `why` a search that would find nothing
    conversation: str | None = None
    cursor: str | None = None
    spend: Spend = []
    seq: int = 0

    @property
    def exists(self) -> bool:
        return not self.removed and (self.spec is not None or self.error is not None)

    def account(self, agent: str, part: str = "") -> "Account":
        """As it is when nothing is wrong. The state has any other under the same key."""
        return Account(agent, dict(self.logins).get(agent, ""), part)

    def is_on_other_agent(self, slot: Slot) -> bool:
        """Such a fallback cannot share the conversation of the flow, or of its item."""
        return bool(slot.fallback and self.spec and self.spec.agent != slot.plan.spec.agent)

    def as_user(self, spec: Flow) -> str:
        """Its name in an account. Trouble with its own model is none of another model's."""
        is_own = not self.spec or spec.context.model == self.spec.context.model
        return self.id if is_own else f"{self.id} {spec.context.model}"

    @property
    def reopens(self) -> Origin | None:
        return self.job.reopens if self.job else None

    @property
    def busy_slot(self) -> Slot | None:
        for slot in self.slots:
            if slot.is_busy:
                return slot
        return None

    @property
    def is_at_work(self) -> bool:
        for slot in self.slots:  # noqa: SIM110, as this is asked at every step
            if slot.process and slot.is_at_work:
                return True
        return False

    @property
    def leaders(self) -> list[Leader]:
        """The runs that its `after` events are about, whose files it may still need."""
        return [it.payload.leader for it in (*self.set_aside, *self.queue) if it.payload.leader]

    def item_handed_to(self, slot: Slot) -> str | None:
        """The key of the item that all of its `after` events are about, if there is one."""
        payloads = self.payloads_of(slot) if slot.events else ()
        keys = {each.leader.item if each.leader else None for each in payloads}
        return keys.pop() if len(keys) == 1 else None

    def payloads_of(self, slot: Slot) -> list[Payload]:
        """The slot's own, and those of the events that it has taken."""
        taken = set(slot.events)
        events = (event for event in (*self.set_aside, *self.queue) if event.id in taken)
        return [*filter(None, [slot.payload]), *(event.payload for event in events)]

    def has_begun(self, item: Item) -> bool:
        return item.slot is not None and self.slot(item.slot).is_busy

    def is_queued(self, item: Item) -> bool:
        """Of the version that is to be worked on, and not of a newer one."""
        return not (item.is_set_aside or self.has_begun(item))

    def overlapped_by(self, slot: Slot | None) -> Slot | None:
        """The slot that has begun and that this one would overlap. Items overlap nothing."""
        for other in () if slot and slot.item else self.slots:
            if other.is_busy and not other.item:
                return other if other is not slot else None
        return None

    @property
    def waiting_runs(self) -> list[str]:
        """Those that a person may be answering, of the likeliest kind that there is."""
        parked = [slot for slot in self.slots if slot.state == "parked"]
        begun = [slot for slot in self.slots if slot.attempts]
        return [slot.id for slot in (*parked, *self.undelivered) or begun]

    def run_meant(self) -> str:
        """The one that a person answers by the flow's name alone. Raises UserError."""
        if not (runs := self.waiting_runs):
            raise UserError(f"no run of {self.id} is waiting; fsmcron history {self.id} lists them")
        if runs[1:]:
            raise UserError(f"{self.id} has several runs waiting; name one of {', '.join(runs)}")
        return runs[0]

    def slot_meant(self, run: str | None) -> Slot | None:
        """The open slot that a person means, by this id or by the flow's name. Raises UserError."""
        if run:
            return next((slot for slot in self.slots if slot.id == run), None)
        if len(runs := [slot for slot in self.slots if slot.attempts]) > 1:
            runs = [slot for slot in runs if slot.is_at_work] or runs
        if len(runs) > 1:
            names = (f"{s.id} ({s.item.key[:40]})" if s.item else s.id for s in runs[:10])
            named = plain(", ".join(names))
            raise UserError(f"{self.id} has {len(runs)} runs; name one, such as {named}")
        return next(iter(runs), None) or self.busy_slot or next(iter(self.slots), None)

    def slot(self, id: str) -> Slot:
        for slot in self.slots:
            if slot.id == id:
                return slot
        raise KeyError(id)


class Account(Mutable):
    """One login of one agent; with a `part`, what that has to do with only some of its flows."""

    agent: str
    login: str = ""
    part: str = ""
    flows: tuple[str, ...] = ()
    state: str = "ok"
    since: float = 0.0
    detail: str = ""
    until: float | None = None
    tries: int = 0

    @property
    def key(self) -> str:
        login, part = self.login and f"@{self.login}", self.part and f"/{self.part}"
        return self.agent + login + part

    def covers(self, flow: FlowState, spec: Flow) -> bool:
        if not spec.is_agent or flow.account(spec.agent, self.part).key != self.key:
            return False
        return self.part in (spec.context.model or "").lower() or flow.as_user(spec) in self.flows


class Quota(Mutable):
    """The latest reading of one login's subscription."""

    windows: tuple[Window, ...]
    read_at: float


class Health(Mutable):
    step: str | None = None
    error: str | None = None
    until: float | None = None
    is_broken: bool = False


class Absence(Mutable):
    """The latest stretch in which slots could not fire: asleep, down or clock_step."""

    reason: str
    since: float
    until: float


class PendingAlert(Mutable):
    """An alert that has not reached all of its destinations."""

    alert: Alert
    tries: int = 0
    again: float | None = None


class State(Mutable):
    """`seq` and `at` are those of the last record folded."""

    seq: int = 0
    at: float = 0.0
    flows: dict[str, FlowState] = {}
    config: Config = field(default_factory=lambda: all_absent(Config))
    defaults: Flow = field(default_factory=lambda: all_absent(Flow))
    config_error: str | None = None
    folder_error: str | None = None
    zones: dict[str, Zone] = {}
    zone_name: str = "UTC"
    serving: bool = False
    served_at: float | None = None  # when a daemon was last heard from
    in_gap: bool = False
    path: str = ""
    absence: Absence | None = None
    settled: float = 0.0
    accounts: dict[str, Account] = {}
    quotas: dict[str, Quota] = {}  # by account
    worked_at: dict[str, float] = {}  # when a run last succeeded, for each agent and login
    health: Health = field(default_factory=Health)
    spend: Spend = []
    troubles: dict[str, list[str]] = {}
    outbox: dict[int, PendingAlert] = {}
    inbox: list[Unread] = []
    slots_opened: int = 0
    tickets: int = 0
    alerts_raised: int = 0
    has_had_jobs: bool = False

    # Indexes, so that no decision scans all flows.
    open_flows: set[str] = set()
    live: dict[str, str] = {}  # each slot that has a process, with its flow
    agents_busy: set[str] = set()  # the slots that count toward max_concurrent_agents
    locks: dict[str, str] = {}  # each lock that is held, with its slot
    followers: dict[str, list[str]] = {}
    jobs: set[str] = set()
    removed_jobs: dict[str, None] = {}  # those not yet archived, oldest first

    @property
    def zone(self) -> Zone:
        """The machine's zone."""
        return self.zones.get(self.zone_name, UTC)

    def zone_of(self, schedule: Schedule | None) -> Zone:
        return self.zones[schedule.timezone] if schedule and schedule.timezone else self.zone

    def find(self, id: str, *, past: bool = False) -> FlowState:
        """The flow that a person named; with `past`, also one that has been removed."""
        flow = self.flows.get(id)
        if flow and (past or flow.exists):
            return flow
        if flow and flow.removed:
            raise UserError(f"the flow {id} has been removed")
        if id.startswith(JOB_PREFIX):
            raise UserError(f"there is no job {id} now; if it is over, see fsmcron history {id}")
        known = (each.id for each in self.flows.values() if past or each.exists)
        raise UnknownFlow(id, known)

    def flow_of(self, slot: str) -> FlowState:
        """Of a slot that is open."""
        if slot in self.live:
            return self.flows[self.live[slot]]
        flows = (self.flows[id] for id in self.open_flows)
        return next(flow for flow in flows if any(each.id == slot for each in flow.slots))

    def reopened(self, conversation: str | None) -> FlowState | None:
        """The job in which a person has this conversation open."""
        for flow in (self.flows[id] for id in sorted(self.open_flows & self.jobs)):
            if flow.job and flow.job.reopens and flow.job.conversation == conversation:
                return flow
        return None

    def live_slot(self, id: str) -> tuple[FlowState, Slot, Process] | None:
        if id not in self.live:
            return None
        slot = (flow := self.flows[self.live[id]]).slot(id)
        assert slot.process is not None
        return flow, slot, slot.process

    def live_slots(self) -> list[tuple[FlowState, Slot, Process]]:
        """By flow, and then in the order in which they started."""
        return list(filter(None, map(self.live_slot, sorted(self.live, key=self.live.__getitem__))))


def spent_today(spend: Spend, now: float) -> float:
    """Dollars in the last 24 hours."""
    return round(sum(usd for at, usd in spend if at + DAY > now), 6)
