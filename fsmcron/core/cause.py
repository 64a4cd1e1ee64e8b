"""What the slot's table is handed with a move, and hands on to the row's action."""

from msgspec import Struct

from fsmcron.core.inputs import Exit
from fsmcron.core.values import Caller, Payload, Verdict
from fsmcron.flow.plan import Step


class Cause(Struct, gc=False):
    """`verdict` is the slot's if it closes, and explains any hold. `step` is the next to start."""

    verdict: Verdict = Verdict("skipped")
    until: float | None = None
    exit: Exit | None = None
    by: Caller | None = None
    seconds: float = 0.0
    step: Step | None = None
    reply: Payload | None = None
