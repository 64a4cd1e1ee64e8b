"""Which variables are secret, and so are masked in logs and output, or withheld from a shell."""

import json
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache

from fsmcron.base.errors import UserError
from fsmcron.base.text import encodable
from fsmcron.flow.spec import Flow
from fsmcron.flow.variables import own_variables

# A shorter value is no secret, and masking it would garble ordinary words.
SHORTEST_SECRET = 6
# Masking these would hide the very paths that an error message is about.
ORDINARY = ("PATH", "SHELL", "HOME", "LANG", "LC_ALL", "TZ", "CRON_TZ")
# A shell gives this to grep too.
CREDENTIAL_NAME = (
    "TOKEN($|[^SI]|I[^Z])|SECRET|PASSW|PASSPHRASE|CREDENTIAL|WEBHOOK|(API|ACCESS|PRIVATE)_?KEY"
    "|(^|_)(PAT|PASS|PW|AUTH|COOKIE|DSN|JWT|SK)$|[^_]_PWD$"
)
AGENT_SOCKETS = ("SSH_AUTH_SOCK", "GPG_AGENT_INFO")
# PROJECT_KEY=BACKEND is a word; STRIPE_KEY is longer than any.
SHORTEST_OTHER_KEY = 16
CREDENTIAL_VALUE = (
    r"(gh[pousr]_|github_pat_|glpat-|npm_|pypi-|sk[-_]|xox[a-z]-|hf_)[\w-]{16}|-----BEGIN"
)
# Masking these would garble ordinary output, and would hide nothing.
COMMON_VALUE = re.compile(
    r"production|development|staging|testing|default|enabled|disabled|localhost|127\.0\.0\.1"
    r"|0\.0\.0\.0|master|origin|latest|warning|verbose|postgres(ql)?|[\d.]{,7}",
    re.IGNORECASE,
)
# Base 64 can start with a slash too.
PATH_LIKE = re.compile(r"/(home|Users|root|tmp|var|usr|opt|etc|srv|mnt|private)/[^\s+=]*")
URL_WITH_PASSWORD = r"\w://[^/\s:]*:([^/\s]+)@"


def secrets_in(own: Mapping[str, str]) -> list[str]:
    """What must stay out of the log, longest first: any value of a flow's own, and credentials."""
    values = {v for name, v in own.items() if len(v) >= SHORTEST_SECRET and name not in ORDINARY}
    return sorted(values.union(credentials_in(own)), key=len, reverse=True)


def credentials_in(own: Mapping[str, str]) -> list[str]:
    """What looks like a credential, among its own variables and the inherited ones."""
    return _credentials(own) + _inherited_credentials()


def from_env_file(flow: Flow, own: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in own.items() if k not in flow.context.env and k not in ORDINARY}


def masked_in(from_file: Mapping[str, str], own: Mapping[str, str] | None = None) -> list[str]:
    """What must stay out of a run's files and alerts, longest first, and as JSON spells it too."""
    values = {*credentials_in(own or from_file)}
    for value in from_file.values():
        is_common = COMMON_VALUE.fullmatch(value) or PATH_LIKE.fullmatch(value)
        if len(value) >= SHORTEST_SECRET and not is_common:
            values.add(value)
    values |= {json.dumps(value, ensure_ascii=False)[1:-1] for value in values}
    return sorted(values, key=len, reverse=True)


def masked_of(flow: Flow, env: Mapping[str, str]) -> list[str]:
    """The values that must not leave the machine in a run's answer."""
    with suppress(UserError):
        env = own_variables(flow, env)
    # One that is not UTF-8 cannot be sent to the alerts' sender, nor be found in an answer.
    return [each for each in masked_in(from_env_file(flow, env), env) if encodable(each) == each]


def withheld_from_shell(flow: Flow, own: Mapping[str, str], passed: Collection[str]) -> list[str]:
    """The names that a sandboxed shell does not get."""
    inherited = [name for name, value in os.environ.items() if _credentials({name: value})]
    names = {*inherited, *from_env_file(flow, own), *AGENT_SOCKETS}
    return sorted(names - {*passed, *flow.context.env})


def _credentials(variables: Mapping[str, str]) -> list[str]:
    found = []
    for name, value in variables.items():
        if name == "FSMCRON_ITEM_KEY":  # a name, whatever it looks like
            continue
        is_long_key = "KEY" in name.upper() and len(value) >= SHORTEST_OTHER_KEY
        is_named = is_long_key or re.search(CREDENTIAL_NAME, name.upper())
        if (is_named and not os.path.isabs(value)) or re.match(CREDENTIAL_VALUE, value):
            found.append(value)
        found += re.findall(URL_WITH_PASSWORD, value)
    return [value for value in found if len(value) >= SHORTEST_SECRET]


@cache
def _inherited_credentials() -> list[str]:
    return _credentials(os.environ)
