"""What a person can do about each kind of hold. Alerts, `status --check` and `why` all say this."""

# Enough of a change's id to tell it from the others of its run.
CHANGE_CHARS = 8
HOLD_REMEDIES = {
    "usage_limit": (
        "It goes on at the reset. If the limit is one model's, change context.model, or the model "
        "of the reviewer that is held."
    ),
    "quota": "It goes on at the reset. To go on now, raise quota_percent.",
    "auth": "Log in to the agent again, or replace its key; then check with: fsmcron doctor",
    "unreachable": "Check the network. It goes on by itself when the agent's service answers.",
    "incompatible": "Put that right, and check with: fsmcron doctor. It is tried every 15 minutes.",
    "sandbox": "Put that right, and check with: fsmcron doctor. It is tried every 15 minutes.",
    "unhealthy": "Run config.json's health_check by hand. It is tried again every 30 s.",
    "invalid": "Mend the file; its problems are listed by: fsmcron validate",
    "budget": "Raise the budget, or see where it went: fsmcron cost",
    "lock": "Wait for the run that holds the lock, or end it: fsmcron list-sessions shows it.",
    "capacity": "Wait for a run to end, or raise max_concurrent_agents in config.json.",
    "not_ready": "Its preflight will be asked again. To pass it: fsmcron run {flow} --force",
    "preflight_error": "Mend the preflight command, then try it: fsmcron run {flow} --wait",
    "max_open": "Merge or close one of its pull requests, or raise deliver.pull_request.max_open.",
    "pr_checks": "It goes on when the checks end. To stop waiting for them: fsmcron reject {flow}",
    "delivery": "It is tried again by itself. To try now: fsmcron approve {flow}",
    "backoff": "Its events will be offered again. They are listed by: fsmcron items {flow}",
}


def how_to_answer(reason: str | None, run: str, change: str | None = None) -> list[str]:
    """The commands for a run that waits for a person, or that was not delivered."""
    approve = f"fsmcron approve {run}" + (f" --change {change[:CHANGE_CHARS]}" if change else "")
    reply, reject = f'fsmcron reply {run} "..."', f"fsmcron reject {run}"
    if reason == "question":
        return [f"Answer it: {reply}", f"Or end it: {reject}"]
    if reason == "uncertain":
        return [f"If nothing arrived, send it again: {approve}", f"If it did: {reject}"]
    if reason == "approval":
        return [
            f"See it: fsmcron diff {run}",
            f"Deliver it: {approve}",
            f"Ask for changes: {reply}",
            f"Or end it: {reject}",
        ]
    return [f"Its work is kept. To deliver it, with no more work by the agent: {approve}"]


def remedy_for(reason: str | None, flow: str) -> str:
    return HOLD_REMEDIES.get(reason or "", "See: fsmcron why {flow}").format(flow=flow)
