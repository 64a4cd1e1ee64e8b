"""Every reason that a row of history can have. `why` and docs/reasons.md both take it from here."""

from typing import NamedTuple

from fsmcron.core.remedies import HOLD_REMEDIES, how_to_answer

READ_IT = "Read its output: fsmcron logs {flow} --run {run}"
RUN_IT = "To run it now: fsmcron run {flow}"
MEND_SANDBOX = "Nothing runs without its sandbox. For the remedy: fsmcron doctor"
_WAITS = "Nothing: it goes ahead by itself once that is over."
_RAISE_IT = (
    "raise daily_budget_usd, in the flow's safety or, for all flows, in config.json. "
    "To see where it went: fsmcron cost"
)


class Reason(NamedTuple):
    """`advice` has places for the `{flow}`, the `{run}` and the command to `{retry}` an item."""

    name: str
    outcomes: tuple[str, ...]
    meaning: str
    advice: str


def _reason(name: str, outcomes: str, meaning: str, advice: str | None = None) -> Reason:
    """With no `advice`, it is the remedy that alerts give for a hold of this name."""
    return Reason(name, tuple(outcomes.split()), meaning, advice or HOLD_REMEDIES[name])


def _for_a_person(name: str, outcomes: str, meaning: str) -> Reason:
    return _reason(name, outcomes, meaning, "\n".join(how_to_answer(name, "{run}")))


# A row with an outcome that is not listed for its reason takes the reason's first entry.
REASONS = (
    _for_a_person("approval", "held", "The change needs your approval."),
    _for_a_person("question", "held", "The agent asked a question."),
    _for_a_person("uncertain", "held", "The result of `deliver.command` was lost."),
    _reason("at_gate", "held", "A gate or a listing is running.", _WAITS),
    _reason("health_check", "held", "The health check is running.", _WAITS),
    _reason("unhealthy", "held", "The health check failed."),
    _reason(
        "waking",
        "held",
        "The machine has just woken.",
        "Nothing: it goes ahead once the machine has been awake for 30 s.",
    ),
    _reason("invalid", "held", "The flow's file cannot be used."),
    _reason("lock", "held", "Another flow holds its `safety.lock`."),
    _reason("capacity", "held", "Too many agents are running."),
    _reason(
        "parallel",
        "held",
        "Too many of its items are running.",
        "It starts when another item's run ends. For more at once, raise items.parallel.",
    ),
    _reason("not_ready", "held", "A gate exited 75."),
    _reason("retry", "held", "An attempt failed.", "Nothing: it will be tried again. " + READ_IT),
    _reason("backoff", "held", "The last run failed with queued events."),
    _reason("pr_checks", "held", "The pull request's checks are running."),
    _reason("delivery", "held", "The destination cannot be reached."),
    _reason("quota", "held", "The subscription's use is at or over `safety.quota_percent`."),
    _reason("usage_limit", "held failed", "The account hit a usage, rate or credit limit."),
    _reason("auth", "held failed", "The agent's login is missing or expired."),
    _reason("unreachable", "held failed", "The agent's API is down."),
    _reason(
        "incompatible", "held failed", "The agent's CLI is missing or cannot enforce the tier."
    ),
    _reason("sandbox", "held failed", "The sandbox cannot start.", MEND_SANDBOX),
    _reason(
        "budget",
        "skipped held",
        "A daily budget is used up.",
        "Wait until less was spent in the last 24 hours, or " + _RAISE_IT,
    ),
    _reason(
        "overlap",
        "skipped held",
        "The previous run is not over.",
        "To stop a run that is in the way: fsmcron kill {flow}",
    ),
    _reason("paused", "skipped held", "The flow is paused.", "To resume it: fsmcron resume {flow}"),
    _reason("max_open", "skipped held", "Too many of its pull requests are open."),
    _reason("preflight_error", "skipped held", "A gate or a listing failed."),
    _reason(
        "preflight",
        "skipped",
        "A gate or a listing found nothing new.",
        "Nothing: there was no work. To run it anyway: fsmcron run {flow} --force",
    ),
    _reason(
        "listed",
        "skipped",
        "The listing found new items.",
        "Nothing: each item has a run of its own. See: fsmcron items {flow}",
    ),
    _reason(
        "superseded",
        "skipped",
        "It was still waiting when a newer slot or version came.",
        "Nothing: a newer slot took its place. See: fsmcron history {flow}",
    ),
    _reason(
        "withdrawn",
        "skipped",
        "The item left the listing.",
        "Nothing: it is queued again if a later listing has it.",
    ),
    _reason(
        "dropped",
        "skipped",
        "You dropped the item.",
        "Nothing: a new version of it would be taken. To have this one done: {retry}",
    ),
    _reason("merged", "skipped", "Its events were already dealt with.", "Nothing."),
    _reason("removed", "skipped", "The flow was removed.", "Nothing."),
    _reason(
        "asleep",
        "missed",
        "The machine was asleep.",
        "For slots that must not wait, keep the machine awake or use a server. " + RUN_IT,
    ),
    _reason(
        "down",
        "missed",
        "The daemon was not running.",
        "To keep the daemon running across reboots: fsmcron service install",
    ),
    _reason(
        "stalled",
        "missed",
        "The daemon fell behind.",
        "Check the machine's load and the daemon: fsmcron doctor",
    ),
    _reason(
        "too_old",
        "missed",
        "It waited too long.",
        "Raise schedule.catch_up_seconds to let older slots run. " + RUN_IT,
    ),
    _reason("clock_step", "missed", "The clock jumped past it.", RUN_IT),
    _reason("clock_set_back", "missed", "The clock was set back.", "Nothing."),
    _reason(
        "overflow",
        "missed",
        "The queue of events was full.",
        "See what is queued: fsmcron items {flow}",
    ),
    _reason("exit", "failed", "Its exit status was not 0.", READ_IT),
    _reason("signal", "failed", "A signal ended it.", READ_IT),
    _reason(
        "spawn",
        "failed",
        "It could not start.",
        "Check the command, its folder and the daemon's PATH: fsmcron doctor",
    ),
    _reason(
        "timeout",
        "failed",
        "It ran out of time.",
        "Raise safety.timeout_seconds, or find where it stuck. " + READ_IT,
    ),
    _reason("cursor", "failed", "Its new cursor is over 64 KiB or holds a credential.", READ_IT),
    _reason("output", "failed", "Output that another step needs could not be kept whole.", READ_IT),
    _reason("pattern", "failed", "It declared failure, or a failure pattern matched.", READ_IT),
    _reason("agent_error", "failed", "The agent reported another error, or did no work.", READ_IT),
    _reason(
        "tool_denied",
        "failed",
        "The agent's last tool call was refused.",
        "If the call is wanted, add it to safety.allowed_tools. " + READ_IT,
    ),
    _reason(
        "unknown_command",
        "failed",
        "The prompt's `/command` was not found.",
        "Check that the slash command exists in context.working_directory.",
    ),
    _reason(
        "mcp_unavailable",
        "failed",
        "An MCP server in `allowed_tools` is down.",
        "Check that the MCP server starts: fsmcron doctor",
    ),
    _reason(
        "max_turns",
        "failed",
        "It used all of its turns.",
        "Raise safety.max_turns, or give it less to do. " + READ_IT,
    ),
    _reason(
        "budget",
        "failed",
        "It reached its own cost limit.",
        "Raise safety.max_cost_usd, or give it less to do. " + READ_IT,
    ),
    _reason(
        "daily_budget",
        "failed",
        "It could not go on after a budget halted it.",
        "A daily budget cut it short. Before running it again, " + _RAISE_IT,
    ),
    _reason(
        "needs_person",
        "failed",
        "Nobody answered in time, or CI never finished.",
        "Continue its conversation: fsmcron reopen {run}",
    ),
    _reason(
        "setup",
        "failed",
        "`setup` failed.",
        "Mend the setup command. All that it printed is in: fsmcron logs {run}",
    ),
    _reason(
        "verify",
        "failed",
        "A check failed, and no round can fix it.",
        "Read all that its checks said: fsmcron logs {run} --step checks",
    ),
    _reason(
        "no_progress",
        "failed",
        "Two rounds failed one check with the same files.",
        "More rounds would not help. Read why: fsmcron logs {run} --step checks",
    ),
    _reason(
        "pr_checks",
        "failed",
        "CI is red, and no round is left.",
        "Its pull request is still open. Raise safety.rounds, or take it from there.",
    ),
    _for_a_person("delivery", "failed", "The work could not be delivered."),
    _reason("killed", "killed", "Someone killed it.", READ_IT),
    _reason(
        "rejected",
        "killed",
        "You rejected it, or closed its pull request.",
        "Nothing. Any work that it did not push is kept: fsmcron worktrees {flow}",
    ),
    _reason(
        "lost",
        "lost",
        "Its result is unknown.",
        "Its keeper ended without a result, as in a reboot. " + READ_IT,
    ),
    _reason(
        "log_gap",
        "lost missed",
        "Its records were in a damaged part of the log.",
        "Check whether its work was done. " + RUN_IT,
    ),
    _reason(
        "nothing", "succeeded", "It ended with `FSMCRON-NOTHING`.", "Nothing: there was no work."
    ),
)
BUDGET_HOLD = "It goes on by itself once the budget has room. To go on sooner, " + _RAISE_IT


def find_reason(name: str | None, outcome: str) -> Reason | None:
    named = [each for each in REASONS if each.name == name]
    return next((each for each in named if outcome in each.outcomes), named[0] if named else None)
