"""A flow's own variables, and which values among any variables are secret."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from fsmcron.base.errors import UserError
from fsmcron.base.text import encodable
from fsmcron.base.threads import ask
from fsmcron.flow.env_file import read_env_file
from fsmcron.flow.spec import Flow

# Long enough for a disk to spin up.
ENV_FILE_SECONDS = 10.0
# A shorter value is no secret, and masking it would garble ordinary words.
SHORTEST_SECRET = 6
# Masking these would hide the very paths that an error message is about.
ORDINARY = ("PATH", "SHELL", "HOME", "LANG", "LC_ALL", "TZ", "CRON_TZ")
CREDENTIAL_NAME = (
    "TOKEN(?!S|IZER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|WEBHOOK|(API|ACCESS|PRIVATE)_?KEY"
)
# PROJECT_KEY=BACKEND is a word; STRIPE_KEY is longer than any.
SHORTEST_OTHER_KEY = 16
URL_WITH_PASSWORD = r"\w://[^/\s:]*:([^/\s]+)@"


def own_variables(flow: Flow, env: Mapping[str, str]) -> dict[str, str]:
    """What the flow's `env_file` and `env` set. Raises UserError for a bad or blocked file."""
    context = flow.context
    from_file = ask(read_env_file, context.env_file, ENV_FILE_SECONDS) if context.env_file else {}
    return from_file | (dict(env) if context.env else {})


def secrets_in(own: Mapping[str, str]) -> list[str]:
    """What must stay out of the log, longest first: any value of a flow's own, and credentials."""
    values = {v for name, v in own.items() if len(v) >= SHORTEST_SECRET and name not in ORDINARY}
    return sorted(values.union(credentials_in(own)), key=len, reverse=True)


def credentials_in(own: Mapping[str, str]) -> list[str]:
    """What must stay out of a run's files too: what looks like a credential, own or inherited."""
    return _credentials(own) + _inherited_credentials()


def credentials_of(flow: Flow, env: Mapping[str, str]) -> list[str]:
    """The values that must not leave the machine in a run's answer."""
    with suppress(UserError):
        env = own_variables(flow, env)
    # One that is not UTF-8 cannot be sent to the alerts' sender, nor be found in an answer.
    return [each for each in credentials_in(env) if encodable(each) == each]


def _credentials(variables: Mapping[str, str]) -> list[str]:
    found = []
    for name, value in variables.items():
        is_long_key = "KEY" in name.upper() and len(value) >= SHORTEST_OTHER_KEY
        if (is_long_key or re.search(CREDENTIAL_NAME, name.upper())) and not os.path.isabs(value):
            found.append(value)
        found += re.findall(URL_WITH_PASSWORD, value)
    return [value for value in found if len(value) >= SHORTEST_SECRET]


@cache
def _inherited_credentials() -> list[str]:
    return _credentials(os.environ)
