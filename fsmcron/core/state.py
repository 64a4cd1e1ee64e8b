"""The state of a whole home. Only the fold changes it."""

from collections.abc import Iterator

from msgspec import Struct, field

from fsmcron.base.errors import UnknownFlow, UserError
from fsmcron.core.values import (
    Alert,
    Caller,
    Job,
    Progress,
    Signal,
    StepKind,
    Verdict,
    Wakeup,
)
from fsmcron.flow.config import Config
from fsmcron.flow.spec import Flow
from fsmcron.schedule.spec import Schedule
from fsmcron.schedule.zone import DAY, UTC, Zone

Spend = list[tuple[float, float]]


class Mutable(Struct, omit_defaults=True, gc=False):
    pass


class Step(Mutable):
    """A process that should be alive: a gate, the run or `verify`."""

    id: str
    kind: StepKind
    index: int
    began: float
    spec: Flow
    into: str | None = None
    progress: Progress = Progress()
    extra_seconds: float = 0.0
    stopping: bool = False
    killed_by: Caller | None = None

    @property
    def in_tmux(self) -> bool:
        """Gates and `verify` are headless, even in an interactive flow."""
        return self.kind == "run" and self.spec.interactive


class Slot(Mutable):
    """A slot that is not yet accounted for: it is at a step, or held.

    `verdict` is that of its latest attempt. `ticket` is its place in any queue.
    """

    id: str
    trigger: str
    due: float
    ticket: int
    expires: float | None = None
    durable: bool = False
    force: bool = False
    payload: Signal | None = None
    prompt: str | None = None
    step: Step | None = None
    steps: int = 0
    held: str | None = None
    detail: str | None = None
    evidence: str | None = None
    until: float | None = None
    gate_errors: int = 0
    not_ready: int = 0
    events: int = 0
    cursor: str | None = None
    version: str | None = None
    started: float | None = None
    attempts: int = 0
    failed_attempts: int = 0
    verdict: Verdict | None = None
    cost_usd: float | None = None

    @property
    def is_busy(self) -> bool:
        """At a gate, running, in `verify` or between retries: later slots overlap it."""
        return self.step is not None or self.failed_attempts > 0


class PauseState(Mutable):
    reason: str
    since: float
    by: Caller | None = None
    until: float | None = None
    ended: float | None = None
    ran_out: bool = False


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
    """All that is known about one id. It outlives edits and removal."""

    id: str
    state: str = "idle"
    spec: Flow | None = None
    version: str = ""
    source: str = ""
    directory: str = ""
    job: Job | None = None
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
    queue: list[Signal] = []
    redeliver_at: float | None = None
    pause: PauseState | None = None
    last_pause: PauseState | None = None

    failures: int = 0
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

    @property
    def busy_slot(self) -> Slot | None:
        for slot in self.slots:
            if slot.is_busy:
                return slot
        return None

    def slot(self, id: str) -> Slot:
        for slot in self.slots:
            if slot.id == id:
                return slot
        raise KeyError(id)


class Account(Mutable):
    state: str = "ok"
    since: float = 0.0
    detail: str = ""
    until: float | None = None
    tries: int = 0


class Health(Mutable):
    step: str | None = None
    error: str | None = None
    until: float | None = None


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


class Unread(Mutable):
    """A job's run whose answer nobody has been shown."""

    flow: str
    run: str
    ended: float
    outcome: str
    directory: str | None = None


class State(Mutable):
    """`seq` and `at` are those of the last record folded."""

    seq: int = 0
    at: float = 0.0
    flows: dict[str, FlowState] = {}
    config: Config = field(default_factory=Config)
    config_error: str | None = None
    zones: dict[str, Zone] = {}
    zone_name: str = "UTC"
    serving: bool = False
    served_at: float | None = None  # when a daemon was last heard from
    in_gap: bool = False
    path: str = ""
    absence: Absence | None = None
    settled: float = 0.0
    accounts: dict[str, Account] = {}
    health: Health = field(default_factory=Health)
    spend: Spend = []
    troubles: dict[str, list[str]] = {}
    outbox: dict[int, PendingAlert] = {}
    inbox: list[Unread] = []
    slots_opened: int = 0
    tickets: int = 0
    alerts_raised: int = 0

    # Indexes, so that no decision scans all flows.
    open_flows: set[str] = set()
    agents_busy: set[str] = set()
    locks: dict[str, str] = {}
    followers: dict[str, list[str]] = {}
    jobs: set[str] = set()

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
        known = (each.id for each in self.flows.values() if past or each.exists)
        raise UnknownFlow(id, known)

    def live_steps(self) -> Iterator[tuple[FlowState, Slot, Step]]:
        for id in sorted(self.open_flows):
            flow = self.flows[id]
            for slot in flow.slots:
                if slot.step:
                    yield flow, slot, slot.step


def spent_today(spend: Spend, now: float) -> float:
    """Dollars in the last 24 hours."""
    return round(sum(usd for at, usd in spend if at + DAY > now), 6)
