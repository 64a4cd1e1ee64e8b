"""The variables that a flow sets for its runs."""

from collections.abc import Mapping

from fsmcron.base.threads import ask
from fsmcron.flow.env_file import read_env_file
from fsmcron.flow.spec import Flow

# Long enough for a disk to spin up.
ENV_FILE_SECONDS = 10.0


def own_variables(flow: Flow, env: Mapping[str, str]) -> dict[str, str]:
    """What the flow's `env_file` and `env` set. Raises UserError for a bad or blocked file."""
    context = flow.context
    from_file = ask(read_env_file, context.env_file, ENV_FILE_SECONDS) if context.env_file else {}
    return from_file | (dict(env) if context.env else {})
