"""Why a slot did or did not run, with the evidence, read from as little of the log as will do."""

from collections.abc import Iterable, Iterator
from math import inf

from msgspec import Struct

from fsmcron.core import events as e
from fsmcron.core.state import FlowState, State
from fsmcron.log.reader import Log
from fsmcron.log.record import Record
from fsmcron.schedule.notation import format_duration
from fsmcron.schedule.zone import DAY
from fsmcron.views.advice import advice
from fsmcron.views.changes import changes, last_good_run
from fsmcron.views.history import EARLY_SECONDS, FAILURES, Row, find_run, open_rows, rows_in
from fsmcron.views.item_names import short_key
from fsmcron.views.replay import describe, why_opened
from fsmcron.views.rounds import Round, rounds_of, why_another_round
from fsmcron.views.waiting import WAITS_FOR, blocking_slots, headline

# timetable.LATEST_SECONDS, which cannot be imported without loading croniter.
JITTER_SECONDS = 900
STORY_LINES = 40
VERDICT_RULES = {
    1: "the process",
    2: "the agent's own report",
    3: "verify",
    4: "the last tool call was refused",
    5: "a failure pattern",
}
STEP_NAMES = {
    "list": "listing",
    "access": "check of GitHub",
    "follow": "wait for CI",
    "send": "deliver.command",
}
# A snapshot is told by its result, and there may be hundreds of looks at a pull request's checks.
STARTS = {
    "list": "its listing started",
    "access": "asking GitHub whether a pull request can be opened",
    "setup": "setup started",
    "run": "run started",
    "push": "pushing, for its pull request",
    "merge": "merging its pull request",
    "send": "deliver.command started",
}
REMOVALS = {"expired": "it expired", "session_ended": "the session that made it ended"}


class Answer(Struct):
    """`row` is the slot's, if one came. `story` is what befell it, each line with its time."""

    summary: str
    row: Row | None = None
    notes: list[str] = []
    story: list[tuple[float, str]] = []
    last_good: Row | None = None
    changes: list[str] = []
    advice: list[str] = []
    rounds: list[Round] = []


def why(log: Log, flow: FlowState, now: float, at: float | None = None) -> Answer:
    """The answer for the slot at or before `at`; with none, for the latest that has a row."""
    state = log.state
    overdue = _overdue(state, flow, now)
    start = "Start the daemon: fsmcron start. If it is running, check it: fsmcron status --check"
    if overdue and at is not None and at >= (flow.due or inf):
        return Answer(overdue, advice=[start])
    if flow.due and flow.fires and flow.due <= min(now, at or inf) and now < flow.fires:
        due, fires = state.zone.iso(flow.due), state.zone.iso(flow.fires)
        return Answer(f"The slot of {flow.id} at {due} has not run yet: jitter moves it to {fires}")
    row = slot_at(log, flow.id, inf if at is None else at)
    if not row:
        summary = overdue or _no_slot(state, flow, at)
        notes = [f"Its file is broken: {flow.error}"] if flow.error else []
        return Answer(summary, notes=notes, advice=[start] if overdue else [])
    answer = why_row(log, flow, row)
    if overdue and at is None:
        answer.notes.append(overdue)
        answer.advice.append(start)
    return answer


def why_row(log: Log, flow: FlowState, row: Row) -> Answer:
    answer = Answer(summary_of(log.state, row), row, list(_notes(log, flow, row)), _story(log, row))
    answer.advice, answer.rounds = advice(row, flow), rounds_of(log, row)
    if row.outcome in FAILURES and (good := last_good_run(log, flow, row)):
        answer.last_good, answer.changes = good, changes(log, flow, good, row)
    return answer


def slot_at(log: Log, flow: str, instant: float) -> Row | None:
    """The row of the latest slot that was due by the second that `instant` is in."""
    reach = JITTER_SECONDS
    while True:
        # The first file begun after a slot has the record that opened it, however late that was.
        later = (each.first_at for each in log.segments if each.first_at > instant + reach)
        horizon = min(later, default=None)
        unclosed: list[float] = []
        records = _noting_unclosed(log.backward(flow, before=horizon), log.state, flow, unclosed)
        best = None
        for row in open_rows(log.state, flow):
            best = _later(best, row, instant)
        for row in rows_in(records, flow):
            if best and row.at + EARLY_SECONDS < best.due:
                break
            best = _later(best, row, instant)
        if horizon is None or not any((best.due if best else 0) < d <= instant for d in unclosed):
            return best
        reach = max(8 * reach, DAY)


def _later(best: Row | None, row: Row, instant: float) -> Row | None:
    return row if int(row.due) <= instant and (not best or row.due > best.due) else best


def _noting_unclosed(
    records: Iterable[Record], state: State, flow: str, unclosed: list[float]
) -> Iterator[Record]:
    """Pass the records on, noting when each slot was due whose end is not among them."""
    known = {row.slot for row in open_rows(state, flow)}
    for record in records:
        for event in reversed(record.events):
            if type(event) is e.Ended:
                known.add(event.slot)
            elif type(event) is e.Opened and event.flow == flow and event.slot not in known:
                unclosed.append(event.due)
        yield record


def _overdue(state: State, flow: FlowState, now: float) -> str | None:
    if flow.due is None or (flow.fires or inf) + 5 > now:
        return None
    heard = "was last heard from" if state.serving else "was stopped; the log was last written"
    return (
        f"The slots of {flow.id} from {state.zone.iso(flow.due)} on have not run, and have no row "
        f"yet: the daemon is down or stuck. It {heard} at {state.zone.iso(state.at)}."
    )


def _no_slot(state: State, flow: FlowState, at: float | None) -> str:
    by = "yet" if at is None else f"at or before {state.zone.iso(at)}"
    if flow.removed and at is None:
        return f"{flow.id} had no slot before {REMOVALS.get(flow.removed, 'it was removed')}."
    if flow.due is not None:
        then = f" Its next is due at {state.zone.iso(flow.due)}."
    elif flow.spec and not flow.spec.schedule:
        then = " It has no schedule, and runs when it is asked to or an event comes."
    else:
        then = ""
    return f"{flow.id} has had no slot {by}.{then}"


def summary_of(state: State, row: Row) -> str:
    when = state.zone.iso
    slot = f"The slot of {row.flow} at {when(row.due)}"
    if row.item is not None:
        slot += f", for the item {short_key(row.item)},"
    cause = f" ({row.reason}): {row.detail}" if row.reason else ""
    if row.count > 1:
        return f"{row.count:,} slots of {row.flow} from {when(row.due)} on were missed{cause}"
    if row.outcome == "running":
        return f"{slot} is running, as {row.run}, since {when(row.started or row.at)}"
    if row.outcome == "held" and row.reason in WAITS_FOR:
        return f"{slot} is held, as run {row.run}. It {WAITS_FOR[row.reason]}: {row.detail}"
    if row.outcome == "held":
        return f"{slot} is held{f', as run {row.run}' if row.run else ''}{cause}"
    if row.reason == "listed":
        return f"{slot} listed its items: {row.detail}"
    if row.started and row.ended:
        ending = row.outcome if row.outcome in ("succeeded", "failed") else f"was {row.outcome}"
        took = format_duration(row.ended - row.started)
        return f"{slot} ran as {row.run} for {took}, and {ending}{cause}"
    return f"{slot} did not run. It was {row.outcome}{cause}"


def _notes(log: Log, flow: FlowState, row: Row) -> Iterator[str]:
    if row.rule in VERDICT_RULES:
        yield f"Verdict rule {row.rule} decided: {VERDICT_RULES[row.rule]}."
    if row.reason == "overlap" and (parked := blocking_slots(flow)):
        yield headline(flow, parked[0])
        yield "No later slot of the flow runs until you have answered."
    elif row.reason == "overlap" and (blocker := _last_step(log, row)):
        at, step = blocker
        name = STEP_NAMES.get(step.kind, step.kind)
        yield (
            f"Run {step.slot} was in the way; its {name} began at {log.state.zone.iso(at)}. "
            f"Its output: fsmcron logs {flow.id} --run {step.slot}"
        )
    if row.outcome == "missed" and not row.slot:
        yield "Of slots that are overdue together, only the latest can run."
    if row.pull_request:
        yield f"Its pull request is {row.pull_request}"
    if note := row.fallback_note:
        yield f"It ran {note}, because the flow's own agent was held for {row.fallback_reason}."
    yield from (f"Warning: {each}" for each in row.warnings)
    if flow.error:
        yield f"Its file is broken now: {flow.error}"


def _last_step(log: Log, row: Row) -> tuple[float, e.StepStarted] | None:
    needle = f'"type":"step_started","flow":"{row.flow}"'.encode()
    for record in log.backward(row.flow, containing=needle, upto=row.seq):
        for event in reversed(record.events):
            if type(event) is not e.StepStarted or event.flow != row.flow or event.slot == row.slot:
                continue
            if (other := find_run(log, event.slot)) is None or other.item is None:  # or no obstacle
                return record.at, event
    return None


def _story(log: Log, row: Row) -> list[tuple[float, str]]:
    """What happened to the slot, and to the machine while it was due or open."""
    found: dict[tuple[int, int], tuple[float, e.Event]] = {}
    first = row.seq
    needle = f'"slot":"{row.slot}"'.encode()
    for record in log.backward(row.flow, containing=needle, upto=row.seq) if row.slot else ():
        mine = {n: it for n, it in enumerate(record.events) if getattr(it, "slot", "") == row.slot}
        told = {n: it for n, it in mine.items() if _tell(log.state, it, record.at)}
        found |= {(record.seq, n): (record.at, event) for n, event in told.items()}
        first = record.seq
        if len(found) >= STORY_LINES or any(type(each) is e.Opened for each in mine.values()):
            break
    # A late slot is opened just after the record that tells of the sleep or the downtime.
    for needle in (b'"type":"slept"', b'"type":"started"', b'"type":"clock_stepped"'):
        for record in log.backward(containing=needle, upto=row.seq, after=first - 1000):
            if record.seq < first and record.at <= row.due:
                break
            found[record.seq, 0] = record.at, record.events[0]
    return list(_lines(log.state, [found[place] for place in sorted(found)][-STORY_LINES:]))


def _lines(state: State, events: list[tuple[float, e.Event]]) -> Iterator[tuple[float, str]]:
    """The definition and the change are named once, and again only if they are others."""
    version = change = None
    for at, event in events:
        text = _tell(state, event, at)
        if type(event) is e.StepStarted and event.version != version:
            text, version = f"{text}, under definition {event.version}", event.version
        elif type(event) is e.Snapshotted:
            text, change = text if event.change.id != change else None, event.change.id
        if text:
            yield at, text


def _tell(state: State, event: e.Event, at: float) -> str | None:
    match event:
        case e.Opened():
            return why_opened(event, state)
        case e.Held(reason="pr_checks"):
            return None
        case e.PullRequestSeen(status=status):
            checks = f", and its checks are {status.checks}" if status.checks else ""
            moved = "; someone else has pushed to it" if event.has_moved else ""
            return f"{status.url or 'its branch'} is {status.state}{checks}{moved}"
        case e.RoundBegan():
            return f"{why_another_round(event)}; another round"
        case e.Snapshotted(change=change) if change.summary:
            return f"its change: {change.summary}"
        case e.Checked():
            return "it is ready to be delivered"
        case e.Approved():
            return f"approved by {event.by}"
        case e.DeliveryRetried():
            return "its delivery is tried again"
        case e.StepEnded(never_started=True):
            return "that step never started"
        case e.Held(reason=reason) if reason in WAITS_FOR:
            return f"it {WAITS_FOR[reason]}: {event.detail}"
        case e.Held():
            return f"held ({event.reason}): {event.detail}"
        case e.StepStarted(kind="gate"):
            return f"preflight {event.index + 1} started"
        case e.StepStarted(kind="verify"):
            return f"verify {event.index + 1} started" if event.index else "verify started"
        case e.StepStarted():
            return STARTS.get(event.kind)
        # Work that ends well has yet to be checked or answered, which the next line says.
        case e.StepEnded(verdict=verdict) if verdict and verdict.outcome != "succeeded":
            return f"the attempt {describe(verdict)}"
        case e.Progressed(progress=progress):
            doing = f"{progress.activity} {progress.detail}".strip()
            return f"{doing}, attached" if progress.attached else doing
        case e.KillOrdered():
            return f"told to stop by {event.by or 'a pause or removal'}"
        case e.Noted():
            return f"{event.by}: {event.what}"
        case e.Ended():
            return describe(event.verdict)
        case e.Slept():
            return f"the machine woke; it slept from {state.zone.iso(event.since)}"
        case e.Started(crashed=True):
            return "the daemon started; the last one had not been stopped"
        case e.Started():
            return "the daemon started"
        case e.ClockStepped():
            return f"the clock was set to this from {state.zone.iso(at - event.seconds)}"
    return None
