"""The three state machines: of a slot, of a flow, and of an agent's account.

A rule states a move and the facts. The table alone says what follows, and where no row fits, the
move is refused and changes nothing. The diagrams in the docs are drawn from these rows.
"""

from fsmcron.core.table import Row, Table

STAY = None

STEP_STATES = ("at_gate", "running", "verifying", "delivering")

# Besides a row's action, entering a state does something. Those in STEP_STATES start the next step
# of the plan, and `closed` gives the slot its row in the history. A slot that is `resuming` starts
# the step that it was sent to once nothing is in the way, and one that is `parked` needs a person.
SLOT = Table(
    ["waiting", *STEP_STATES, "retrying", "resuming", "parked", "closed"],
    [
        Row("waiting", "start", "at_gate", when="next_is_at_gate"),
        Row("waiting", "start", "running"),
        Row("waiting", "hold", STAY, "hold"),
        Row("waiting", "skip", STAY, "hold", when="is_durable", unless="is_removed"),
        Row("waiting", "skip", "closed"),
        Row("waiting", "supersede", "closed"),
        Row("waiting", "merge", "closed"),
        Row("waiting", "miss", "closed"),
        Row("waiting", "withdraw", "closed"),
        Row("waiting", "kill", "closed"),
        # A gate that was stopped gave no answer, and one since edited gave a stale one. One that
        # is lost, as in a reboot, is asked again at once the first time, and is an error after.
        Row("at_gate", "exit", "closed", "call_killed", when="was_killed"),
        Row("at_gate", "exit", "waiting", "drop_answer", when="was_cancelled"),
        Row("at_gate", "exit", "waiting", "drop_answer", when="was_edited"),
        Row("at_gate", "exit", "waiting", "drop_answer", when="never_started"),
        Row("at_gate", "exit", "waiting", "drop_answer", when="is_first_loss"),
        # Items that a listing leaves for later would be lost behind its gates' cursor.
        Row("at_gate", "exit", "closed", "save_cursor", when="has_listed", unless="has_left"),
        Row("at_gate", "exit", "closed", when="has_listed"),
        Row("at_gate", "exit", "closed", when="has_no_work"),
        Row("at_gate", "exit", "waiting", "ask_when_ready", when="is_not_ready"),
        Row("at_gate", "exit", "waiting", "ask_after_error", when="has_failed has_tries"),
        Row("at_gate", "exit", "closed", when="has_failed"),
        Row("at_gate", "exit", "waiting", "wait_for_room", when="is_full is_durable"),
        Row("at_gate", "exit", "closed", when="is_full"),
        Row("at_gate", "exit", "waiting", "drop_answer", when="is_obstructed"),
        Row("at_gate", "exit", "at_gate", "keep_cursor", when="next_is_at_gate"),
        Row("at_gate", "exit", "running", "keep_cursor"),
        Row("at_gate", "cancel", STAY, "stop", unless="is_stopping"),
        Row("at_gate", "kill", STAY, "stop"),
        # A kill that came after the run had ended by itself does not rewrite its result. But it
        # does keep anything more from starting, and a success that is not verified is none.
        Row("running", "exit", "closed", "call_killed", when="was_killed was_stopped"),
        Row("running", "exit", "closed", "call_killed", when="was_killed has_more"),
        Row("running", "exit", "resuming", "restart", when="never_started"),
        Row("running", "exit", "parked", "ask", when="has_asked"),
        Row("running", "exit", "running", "go_on", when="has_passed next_is_running"),
        Row("running", "exit", "verifying", "keep_verdict", when="has_passed next_is_verifying"),
        Row("running", "exit", "closed", "save_cursor", when="has_passed"),
        Row("running", "exit", "closed", when="was_killed"),
        # The account's failure costs no retry. Work that it cut short goes on later; if nothing was
        # done, a person who asked for the run would rather be told.
        Row("running", "exit", "retrying", "interrupt", when="was_interrupted"),
        Row("running", "exit", "retrying", "halt", when="was_halted"),
        Row("running", "exit", "closed", when="account_failed is_manual"),
        Row("running", "exit", "retrying", "defer", "account_failed is_retry", unless="did_work"),
        Row("running", "exit", "waiting", "defer", "account_failed", unless="did_work"),
        Row("running", "exit", "retrying", "retry", when="has_failed has_tries"),
        Row("running", "exit", "closed"),
        Row("running", "extend", STAY, "extend"),
        Row("running", "kill", STAY, "stop"),
        Row("verifying", "exit", "closed", "save_cursor", when="has_passed", unless="has_more"),
        Row("verifying", "exit", "closed", "call_killed", when="was_killed"),
        Row("verifying", "exit", "resuming", "restart", when="never_started"),
        Row("verifying", "exit", "verifying", "go_on", when="has_passed next_is_verifying"),
        Row("verifying", "exit", "parked", "ask_approval", when="has_passed needs_approval"),
        Row("verifying", "exit", "resuming", "queue_next", when="has_passed"),
        Row("verifying", "exit", "resuming", "review_later", when="account_failed"),
        Row("verifying", "exit", "closed", "call_stuck", when="is_fixable is_stuck"),
        Row("verifying", "exit", "resuming", "next_round", when="is_fixable has_rounds"),
        Row("verifying", "exit", "retrying", "retry", when="has_failed has_tries"),
        Row("verifying", "exit", "closed"),
        Row("verifying", "kill", STAY, "stop"),
        # Our own steps look before they write, so they may be repeated. The user's command may not.
        Row("delivering", "exit", "closed", "save_cursor", when="has_passed", unless="has_more"),
        Row("delivering", "exit", "closed", "call_killed", when="was_killed"),
        Row("delivering", "exit", "resuming", "restart", when="never_started"),
        Row("delivering", "exit", "parked", "ask_if_sent", when="is_uncertain"),
        Row("delivering", "exit", "resuming", "try_later", when="is_unfinished has_time"),
        Row("delivering", "exit", "resuming", "check_again", when="has_moved"),
        Row("delivering", "exit", "parked", "ask_approval", when="has_passed needs_approval"),
        Row("delivering", "exit", "resuming", "queue_next", when="has_passed"),
        Row("delivering", "exit", "closed", "call_stuck", when="is_fixable is_stuck"),
        Row("delivering", "exit", "resuming", "next_round", when="is_fixable has_rounds"),
        Row("delivering", "exit", "closed", "save_cursor", when="was_rejected"),
        Row("delivering", "exit", "closed"),
        Row("delivering", "kill", STAY, "stop"),
        # It has passed its gates and has run, so it can be neither skipped nor missed.
        Row("retrying", "start", "running"),
        Row("retrying", "hold", STAY, "hold"),
        Row("retrying", "skip", STAY, "hold", when="was_interrupted", unless="is_removed"),
        Row("retrying", "skip", "closed", "call_failed"),
        Row("retrying", "kill", "closed"),
        Row("resuming", "start", "running", when="next_is_running"),
        Row("resuming", "start", "verifying", when="next_is_verifying"),
        Row("resuming", "start", "delivering"),
        Row("resuming", "hold", STAY, "hold"),
        Row("resuming", "skip", "closed", "call_undelivered"),
        Row("resuming", "approve", STAY, "approve", when="is_delayed"),
        Row("resuming", "reply", STAY, "next_round", when="is_following"),
        Row("resuming", "kill", "closed"),
        Row("parked", "approve", "resuming", "approve", unless="has_asked"),
        Row("parked", "reply", "resuming", "next_round", unless="is_uncertain"),
        Row("parked", "expire", "closed"),
        Row("parked", "kill", "closed"),
    ],
)

# A slot gets no further than its flow's `due`, and no run starts without a `launch`.
FLOW = Table(
    ["idle", "gated", "running", "succeeded", "failed", "paused"],
    [
        Row("idle", "due", "gated", unless="is_paused"),
        Row("idle", "pause", "paused"),
        Row("idle", "finish", STAY),
        Row("gated", "due", STAY, unless="is_taken is_paused"),
        Row("gated", "due", STAY, when="is_forced", unless="is_taken"),
        Row("gated", "launch", "running"),
        Row("gated", "skip", "paused", when="is_paused"),
        Row("gated", "skip", "idle", unless="is_paused"),
        Row("gated", "succeed", "succeeded"),
        Row("gated", "fail", "failed"),
        Row("gated", "pause", "paused", unless="is_taken is_forced"),
        Row("running", "due", STAY, when="has_items", unless="is_taken is_paused"),
        Row("running", "due", STAY, when="has_items is_forced", unless="is_taken"),
        Row("running", "retry", "gated", unless="is_at_work"),
        Row("running", "wait", "gated", unless="is_at_work"),
        Row("running", "succeed", "succeeded"),
        Row("running", "fail", "failed"),
        # The runs of other items may still be at work, or waiting.
        *(
            row
            for state in ("succeeded", "failed")
            for row in (
                Row(state, "settle", "running", when="is_at_work"),
                Row(state, "settle", "gated", when="has_begun"),
                Row(state, "settle", "paused", when="is_paused"),
                Row(state, "settle", "idle", unless="is_paused"),
            )
        ),
        Row("paused", "due", "gated", when="is_forced"),
        Row("paused", "resume", "idle"),
        Row("paused", "finish", STAY),
    ],
)

_ACCOUNT_STATES = ["ok", "limited", "unreachable", "logged_out"]
ACCOUNT = Table(
    [*_ACCOUNT_STATES, "refusing"],
    [
        *(Row(state, "usage_limit", "limited") for state in _ACCOUNT_STATES),
        *(Row(state, "unreachable", "unreachable") for state in _ACCOUNT_STATES),
        *(Row(state, "auth", "logged_out") for state in _ACCOUNT_STATES),
        *(Row(state, "answer", "ok") for state in _ACCOUNT_STATES),
        Row("limited", "reset", "ok"),
        Row("unreachable", "probe", "unreachable"),
        Row("logged_out", "probe", "logged_out"),
        Row("ok", "refuse", "refusing"),
        Row("refusing", "refuse", "refusing"),
        Row("refusing", "probe", "refusing"),
        Row("refusing", "answer", "ok"),
    ],
)
