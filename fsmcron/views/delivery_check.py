"""Check that nothing was delivered unchecked, unapproved or twice.

It reads what each step reported, and takes none of the core's decisions on trust. So it holds for
a log written under any version of the rules.
"""

from msgspec import Struct

from fsmcron.core import events as e
from fsmcron.core.inputs import Approve, Exit
from fsmcron.core.state import State
from fsmcron.core.values import Change, PullRequestStatus
from fsmcron.core.verdicts import NOT_YET
from fsmcron.flow.spec import Flow
from fsmcron.keeper.evidence import PASS
from fsmcron.log.record import Record
from fsmcron.views.proof_fault import ProofFault

DELIVERING = ("push", "merge", "send")


class _Run(Struct):
    """`passed` are the checks that `change` has passed. A command that `may_send` has not yet."""

    spec: Flow
    step: e.StepStarted | None = None
    change: Change | None = None
    passed: set[int] = set()
    is_approved: bool = False
    pull_request: PullRequestStatus | None = None
    is_merge_approved: bool = False
    may_send: bool = True
    was_sent: bool = False


class DeliveryCheck:
    """Give it every record in order. `count` is the steps that it has allowed to deliver."""

    def __init__(self) -> None:
        self.count = 0
        self._specs: dict[tuple[str, str], Flow] = {}
        self._runs: dict[str, _Run] = {}
        self._unknown: set[str] = set()

    def read(self, record: Record) -> None:
        """Raises ProofFault."""
        input = record.input
        if self._runs and type(input) is Exit:
            run = self._runs.get(input.step.partition(".")[0])
            if run and run.step and run.step.step == input.step:
                _note_exit(run, run.step, input)
        elif type(input) is Approve and not input.by.agent and (run := self._runs.get(input.run)):
            run.is_approved, run.may_send = run.change is not None, not run.was_sent
            run.is_merge_approved = bool(run.pull_request and run.pull_request.checks == "none")
        for event in record.events:
            if type(event) is e.StepStarted:
                self._step_started(event)
            elif type(event) is e.Defined and event.spec.deliver:
                self._specs[event.flow, event.version] = event.spec
            elif self._runs and type(event) is e.Ended and not event.is_undelivered:
                self._runs.pop(event.slot, None)
            elif type(event) is e.DeliveryDropped:
                self._runs.pop(event.run, None)

    def begin_again(self, state: State) -> None:
        """What a run did across a gap in the log cannot be known."""
        flows = state.flows.values()
        self._specs |= {(f.id, f.version): f.spec for f in flows if f.spec and f.spec.deliver}
        self._unknown = {slot.id for flow in flows for slot in (*flow.slots, *flow.undelivered)}
        self._runs = {}

    def _step_started(self, step: e.StepStarted) -> None:
        spec = self._specs.get((step.flow, step.version))
        if step.slot in self._unknown or not (spec or step.kind in DELIVERING):
            return
        if not spec:
            raise ProofFault(f"{step.flow}: run {step.slot} delivers, and its flow does not")
        run = self._runs.get(step.slot) or self._runs.setdefault(step.slot, _Run(spec))
        if step.kind == "run":
            run.change, run.is_approved, run.is_merge_approved = None, False, False
        if step.kind == "run" or run.spec.verify != spec.verify:
            run.passed = set()
        run.spec, run.step = spec, step
        if step.kind in DELIVERING:
            if fault := _why_not(run, step):
                raise ProofFault(f"{step.flow}: run {step.slot} is delivered {fault}")
            run.may_send &= step.kind != "send"
            self.count += 1


def _note_exit(run: _Run, step: e.StepStarted, exit: Exit) -> None:
    is_clean, report = exit.code == 0 and not (exit.stopped or exit.lost), exit.report
    run.step = None
    if step.kind == "snapshot" and is_clean and exit.change:
        if not run.change or run.change.id != exit.change.id:
            run.passed, run.is_approved, run.is_merge_approved = set(), False, False
        run.change = exit.change
    elif step.kind == "verify":
        is_review = run.spec.checks[step.index].prompt is not None
        approves = report and not report.gave_up and (report.marker or "").startswith(PASS)
        (run.passed.add if is_clean and (approves or not is_review) else run.passed.discard)(
            step.index
        )
    elif step.kind == "follow" and exit.pull_requests:
        run.pull_request = exit.pull_requests[0]
    elif step.kind == "send":
        run.was_sent = is_clean and not (exit.bad_cursor or exit.bad_output)
        run.may_send = exit.never_started or (exit.code == NOT_YET and not exit.stopped)


def _why_not(run: _Run, step: e.StepStarted) -> str | None:
    deliver, change, seen = run.spec.deliver, run.change, run.pull_request
    assert deliver is not None
    if not change or change.id != step.change or len(run.passed) < len(run.spec.checks):
        return "unchecked: that change has not passed all of its checks"
    if (deliver.approve or change.concerns) and not run.is_approved:
        return "unapproved: that change needs a person's approval"
    is_green = seen and seen.head == change.id and seen.checks == "green"
    if step.kind == "merge" and not (is_green or run.is_merge_approved):
        return "unchecked: it is merged, and GitHub's checks of that commit have not passed"
    if step.kind == "send" and not run.may_send:
        return "twice: its command may have delivered already, and nobody asked for another try"
    return None
