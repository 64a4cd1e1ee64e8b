"""Tell from what a command printed that the sandbox stopped it, and what would let it through."""

import json
import os
import re
from collections.abc import Iterator

from fsmcron.sandbox.policy import Policy, ancestry, is_inside, real_path

SCANNED_CHARS = 20_000
CANNOT_WRITE = re.compile(
    r"read-only file system|EROFS|resource busy|EBUSY|operation not permitted", re.IGNORECASE
)
CANNOT_READ = re.compile(r"no such file|permission denied|not permitted|ENOENT", re.IGNORECASE)
REFUSED_HOST = re.compile(
    r'deny network-outbound (\S+?)(?::(\d+))? |Network access to \\*"([^"\\]+)'
)
NO_NETWORK = re.compile(
    r"could not resolve host|(temporary failure in|no address associated).{,20}(name|host)"
    r"|network is unreachable|EAI_AGAIN|ENETUNREACH|dns error|error connecting to|failed to connect"
    r"|couldn't connect to server|dial (tcp|udp)",
    re.IGNORECASE,
)
HOST = re.compile(
    r"(?:host(?:name)?:? |://|EAI_AGAIN |lookup |connect(?:ing)? to )'?([\w.-]+\.\w+)"
)
# A path in quotes, between colons, or as a word with a slash in it.
PATH = re.compile(
    r"""['"‘`]([^'"’`\n]+)['"’`]|(?:: |create )(/[^:'"]+|[\w.-]+)(?=:)"""
    r"""|(?<![\w/.~-])([\w.~-]*/[^\s:'"]+)"""
)
LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


def denials_in(said: str, policy: Policy, *, is_check: bool = False) -> list[str]:
    """A sentence for each, with the line to add."""
    said = said[-SCANNED_CHARS:]
    found = [*_paths(said, policy), *_hosts(said, policy, is_check)]
    return list(dict.fromkeys(found))


def how_to_grant(field: str, value: str) -> str:
    line = f'"{field}": [{json.dumps(value, ensure_ascii=False)}]'
    return f"to allow that, add {line} to safety.sandbox"


def _paths(said: str, policy: Policy) -> Iterator[str]:
    for line in said.splitlines():
        is_write, is_read = CANNOT_WRITE.search(line), CANNOT_READ.search(line)
        if not (is_write or is_read) or len(line) > 1000:
            continue
        words = re.sub(r"^[^\s:]+: (line \d+: |\d+: )?", ": ", line)  # the program's own name
        named = ("".join(each) for each in PATH.findall(words) if "\0" not in "".join(each))
        paths = [real_path(each, policy.directory) for each in named]
        hidden = [it for it in paths if policy.access_to(it) == "none" and os.path.exists(it)]
        if is_write and paths and policy.access_to(paths[-1]) != "write":
            remedy = _how_to_write(paths[-1], policy)
            yield f"the sandbox kept it from writing {paths[-1]}; {remedy}"
        elif hidden:
            yield _sentence(f"reading {hidden[-1]}", "read", hidden[-1])


def _how_to_write(path: str, policy: Policy) -> str:
    """Only what exists can be opened, and no advice opens a folder that holds the user's all."""
    above, protected = ancestry(path), policy.protected
    grant = next((it for it in above if it in protected), None)
    grant = grant or next(filter(os.path.exists, above))
    if any(is_inside(each, grant) for each in (real_path("~"), policy.directory)):
        return f"make that path yourself, and then, {how_to_grant('write', path)}"
    return how_to_grant("write", grant)


def _hosts(said: str, policy: Policy, is_check: bool) -> Iterator[str]:
    hosts = [
        f"{host}:{port}" if host in LOOPBACK and port else host or quoted
        for host, port, quoted in REFUSED_HOST.findall(said)
    ]
    if not hosts and not policy.hosts and NO_NETWORK.search(said):
        if is_check:
            yield 'the sandbox has no network; to allow it, set "network": true in the check'
            return
        hosts = HOST.findall(said)[:1] or ["HOST"]
    yield from (_sentence(f"reaching {host}", "network", host) for host in hosts)


def _sentence(doing: str, field: str, value: str) -> str:
    return f"the sandbox kept it from {doing}; {how_to_grant(field, value)}"
