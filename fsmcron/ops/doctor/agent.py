"""Whether a flow's agent would start and is logged in, given what its runs inherit."""

import os

from fsmcron.agents.readiness import Finding, checkup
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.flow.config import Config
from fsmcron.flow.spec import Flow
from fsmcron.flow.variables import own_variables


def check_agent(
    home: Home, config: Config, flow: Flow, env: dict[str, str], *, starts_it: bool = True
) -> list[Finding]:
    """`env` has the values of the flow's `context.env`."""
    try:
        own = own_variables(flow, env)
    except UserError:
        own = {}  # the check of the flows names its env_file
    environment = {**os.environ, **own, "FSMCRON_HOME": home.path}
    return checkup(flow, environment, (*config.pass_env, *own), starts_it=starts_it)
