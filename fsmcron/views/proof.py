"""The proof that a log is whole, that the core would decide the same, that no slot is lost, and
that nothing was delivered unchecked, unapproved or twice.
"""

from functools import cache
from itertools import zip_longest
from typing import Any, get_args

import msgspec
from msgspec import Struct

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plural
from fsmcron.core.decide import Core
from fsmcron.core.events import Event, Gap
from fsmcron.core.values import Sentence
from fsmcron.log.reader import Log
from fsmcron.log.record import RULES, LogError, Record
from fsmcron.views.delivery_check import DeliveryCheck
from fsmcron.views.item_check import ItemCheck
from fsmcron.views.proof_fault import ProofFault
from fsmcron.views.slot_check import SlotCheck


class Proof(Struct):
    """What was checked. Records under `other_rules` got the integrity and slot checks only.

    From a gap, where records are `lost`, up to its repair, only integrity can be checked.
    """

    records: int = 0
    events: int = 0
    decisions: int = 0
    other_rules: int = 0
    lost: int = 0
    after_gap: int = 0
    slots: int = 0
    deliveries: int = 0
    items: int = 0

    def conclusion(self) -> str:
        """It never says "verified" without saying what could not be made again."""
        limits = []
        if self.other_rules:
            limits.append(
                f"the decisions of {plural(self.other_rules, 'record')} were not made again: they "
                "were written under older rules, and got the integrity and slot checks only"
            )
        if self.lost:
            limits.append(
                f"it was repaired with {plural(self.lost, 'record')} lost, and the "
                f"{self.after_gap:,} from the gap to the repair got the integrity check only"
            )
        return f"verified, except that {'; and '.join(limits)}" if limits else "verified"


def verify(home: Home) -> Proof:
    """Read the log once, from its first line and with no cache. Raises LogError at a fault."""
    log, proof, slots, deliveries = Log(home), Proof(), SlotCheck(), DeliveryCheck()
    core: Core | None = None
    items = ItemCheck()
    for record in log.unread():
        try:
            if log.state.in_gap or isinstance(record.events[0], Gap):
                core = fault = None
                log.fold(record)
                proof.lost += isinstance(record.events[0], Gap)
                proof.after_gap += 1
                slots.begin_again(None if log.state.in_gap else log.state)
                deliveries.begin_again(log.state)
                items.begin_again(log.state)
            elif record.rules == RULES:
                core = core or Core(log.state)
                deliveries.read(record)
                if not (fault := _decide_again(core, record)):
                    slots.read(record)
                    items.read(record)
                proof.decisions += 1
            else:
                core = fault = None
                deliveries.read(record)
                slots.read(record)
                items.read(record)
                log.fold(record)
                proof.other_rules += 1
        except ProofFault as error:
            fault = str(error)
        except (LookupError, AssertionError, ValueError, ArithmeticError, UserError):
            fault = "the record does not follow from those before it"
        if fault:
            raise LogError(f"{log.place_of(record.seq)}: record {record.seq}: {fault}")
        proof.events += len(record.events)
    try:
        slots.finish()
    except ProofFault as error:
        raise LogError(f"{log.place_of(log.state.seq)}: {error}") from None
    proof.records, proof.slots, proof.deliveries = log.state.seq, slots.count, deliveries.count
    proof.items = items.count
    return proof


def _decide_again(core: Core, record: Record) -> str | None:
    if record.input is None:
        return "it has no input"
    try:
        events = core.decide(record.input, record.at, offline=record.offline)
    except UserError as refusal:
        return f"the machine would have refused this request: {refusal}"
    if events == record.events:
        return None
    pairs = zip_longest(record.events, events)
    if not (difference := next((p for p in pairs if _facts(p[0]) != _facts(p[1])), None)):
        return None
    ours, theirs = difference
    return (
        "the machine would not have made this decision: "
        f"the log has {_show(ours)} where the machine decides {_show(theirs)}"
    )


def _facts(value: Any) -> Any:
    """`value`, with only whether each of its sentences is there, and not its words."""
    if not isinstance(value, Struct):
        return value
    sentences = _sentences_of(type(value))
    fields = msgspec.structs.asdict(value).items()
    return type(value), [it is None if name in sentences else _facts(it) for name, it in fields]


@cache
def _sentences_of(kind: type[Struct]) -> set[str]:
    fields = msgspec.structs.fields(kind)
    return {each.name for each in fields if Sentence in (each.type, *get_args(each.type))}


def _show(event: Event | None) -> str:
    return msgspec.json.encode(event).decode()[:400] if event else "nothing"
