"""The proof that a log is whole, that the core would decide the same, and that no slot is lost."""

import msgspec
from msgspec import Struct
from transitions import MachineError

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.core.decide import RULES, Core
from fsmcron.core.events import Event, Gap
from fsmcron.core.inputs import Input
from fsmcron.log.reader import Log
from fsmcron.log.record import LogError, Record
from fsmcron.views.slot_check import SlotCheck, SlotFault

_decode_input = msgspec.json.Decoder(Input).decode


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


def verify(home: Home) -> Proof:
    """Read the log once, from its first line and with no cache. Raises LogError at a fault."""
    log, proof, slots = Log(home), Proof(), SlotCheck()
    core: Core | None = None
    for record in log.unread():
        try:
            if log.state.in_gap or isinstance(record.events[0], Gap):
                core = fault = None
                log.fold(record)
                proof.lost += isinstance(record.events[0], Gap)
                proof.after_gap += 1
                slots.begin_again(None if log.state.in_gap else log.state)
            elif record.rules == RULES:
                core = core or Core(log.state)
                if not (fault := _decide_again(core, record)):
                    slots.read(record)
                proof.decisions += 1
            else:
                core = fault = None
                slots.read(record)
                log.fold(record)
                proof.other_rules += 1
        except SlotFault as error:
            fault = str(error)
        except (LookupError, AssertionError, ValueError, ArithmeticError, UserError, MachineError):
            fault = "the record does not follow from those before it"
        if fault:
            raise LogError(f"{log.place_of(record.seq)}: record {record.seq}: {fault}")
        proof.events += len(record.events)
    try:
        slots.finish()
    except SlotFault as error:
        raise LogError(f"{log.place_of(log.state.seq)}: {error}") from None
    proof.records, proof.slots = log.state.seq, slots.count
    return proof


def _decide_again(core: Core, record: Record) -> str | None:
    try:
        events = core.decide(_decode_input(record.input), record.at, offline=record.offline)
    except msgspec.DecodeError as error:
        return f"its input is not one that this version writes ({error})"
    except UserError as refusal:
        return f"the machine would have refused this request: {refusal}"
    if events == record.events and events:
        return None
    logged, decided = [*record.events, None], [*events, None]
    pairs = zip(logged, decided, strict=False)
    ours, theirs = next(((a, b) for a, b in pairs if a != b), (None, None))
    return (
        "the machine would not have made this decision: "
        f"the log has {_show(ours)} where the machine decides {_show(theirs)}"
    )


def _show(event: Event | None) -> str:
    return msgspec.json.encode(event).decode()[:400] if event else "nothing"
