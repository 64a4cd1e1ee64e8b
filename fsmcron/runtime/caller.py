"""Who is making this request: a person, a command's run, or an agent's."""

import os
import pwd

from fsmcron.core.values import Caller
from fsmcron.home import Home


def current_caller(home: Home) -> Caller:
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        name = f"user {os.getuid()}"
    is_agent = "FSMCRON_AGENT" in os.environ
    run_home = os.environ.get("FSMCRON_HOME")
    if (
        "FSMCRON_RUN" in os.environ
        and run_home
        and os.path.realpath(run_home) == os.path.realpath(home.path)
    ):
        return Caller(name, os.environ.get("FSMCRON_FLOW"), os.environ["FSMCRON_RUN"], is_agent)
    return Caller(name)
