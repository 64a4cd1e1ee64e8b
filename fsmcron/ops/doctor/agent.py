"""Whether a flow's agent would start and is logged in, given what its runs inherit."""

import os

from fsmcron.agents.readiness import Finding, checkup
from fsmcron.base.errors import UserError
from fsmcron.base.git import is_ancestor
from fsmcron.base.home import Home
from fsmcron.flow.config import Config
from fsmcron.flow.spec import Flow
from fsmcron.flow.variables import own_variables
from fsmcron.runner.worktree_base import base_of


def check_agent(
    home: Home, config: Config, flow: Flow, env: dict[str, str], *, starts_it: bool = True
) -> list[Finding]:
    """`env` has the values of the flow's `context.env`."""
    try:
        own = own_variables(flow, env)
    except UserError:
        own = {}  # the check of the flows names its env_file
    environment = {**os.environ, **own, "FSMCRON_HOME": home.path}
    is_elsewhere = starts_it and not _is_on_base(flow)
    may_start = starts_it and not is_elsewhere
    found = checkup(flow, environment, (*config.pass_env, *own), starts_it=may_start)
    if is_elsewhere:
        why = "it would run the hooks of a checkout that is not on the base of its worktrees"
        found.append(Finding(True, f"{flow.agent} was not started for {flow.id}: {why}"))
    return found


def _is_on_base(flow: Flow) -> bool:
    """What the user has checked out may be a stranger's pull request, which no run would load."""
    if not (options := flow.worktree) or not (directory := flow.context.directory):
        return True
    try:
        return is_ancestor(directory, "HEAD", base_of(directory, options.base).ref)
    except UserError:
        return False
