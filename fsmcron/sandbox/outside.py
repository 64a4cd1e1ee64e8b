"""Which commands may leave a sandbox, and in what form."""

import os
import re
from collections.abc import Mapping

from fsmcron.base.children import module_command
from fsmcron.base.errors import UserError
from fsmcron.base.git import NO_HOOKS, git
from fsmcron.sandbox.broker import Launch, Request
from fsmcron.sandbox.policy import Policy, covers
from fsmcron.sandbox.repository import Repository, config_variables, repository_at
from fsmcron.sandbox.scripts import INTERPRETER

# The core limits what an agent may ask with these, and none of them shows another run's files.
OWN_COMMANDS = ("wakeup", "at", "rm", "run", "pause", "resume", "kill", "status", "inbox", "mcp")
# Git takes any unambiguous start of an option. With these, it would run the agent's own code.
UNSAFE_OPTION = re.compile(r"--(rec|ex|rep|upl)")
TRANSFERS = ("git push", "git fetch", "git pull", "git ls-remote")
REMOTE_ADDRESS = re.compile(r"(?!file:)[^/]+:")


def launch_for(
    request: Request, policy: Policy, repository: Repository | None, environment: Mapping[str, str]
) -> Launch | None:
    argv, directory = request.argv, request.directory
    if argv[0] == "fsmcron":
        return _own_command(argv[1:], policy, environment)
    if argv[:2] == ["git", "-C"] and len(argv) > 3:
        argv, directory = ["git", *argv[3:]], os.path.join(directory, argv[2])
    if not any(lets_out(each, words) for each in policy.outside for words in (argv, request.argv)):
        return None
    if argv[0] == "git" and (not repository or repository_at(directory) != repository):
        return None  # the agent may have written any other repository's settings
    if " ".join(argv[:2]) in TRANSFERS and not _is_plain_transfer(argv[2:], directory, policy):
        return None
    if "/" in argv[0]:  # the script that is protected, wherever the shell has gone since
        argv = [os.path.join(policy.directory, os.path.expanduser(argv[0])), *argv[1:]]
    if policy.access_to(directory) == "none" or INTERPRETER.fullmatch(os.path.basename(argv[0])):
        directory = policy.directory
    settings = config_variables(NO_HOOKS | {"push.recurseSubmodules": "no"}, environment)
    return Launch(argv, directory, {**environment, **settings, "GIT_TERMINAL_PROMPT": "0"})


def lets_out(pattern: str, argv: list[str]) -> bool:
    """For git, a * inside a word stays in that word, or `push origin bot/*` could push main too."""
    wanted = re.sub(r":\*$", " *", pattern).split()
    if not covers(pattern, " ".join(argv)):
        return False
    return argv[0] != "git" or "*" in wanted or len(argv) == len(wanted)


def _own_command(words: list[str], policy: Policy, environment: Mapping[str, str]) -> Launch | None:
    """A payload could be a hidden file. Another home would not know the caller for an agent."""
    if not words or words[0] not in OWN_COMMANDS or any(it.startswith("--pa") for it in words):
        return None
    end = words.index("--") if "--" in words else len(words)
    words = [*words[:end], "--home", environment["FSMCRON_HOME"], *words[end:]]
    return Launch(module_command("fsmcron", *words), policy.directory, environment)


def _is_plain_transfer(words: list[str], directory: str, policy: Policy) -> bool:
    """A repository that the agent can write would run the agent's hooks as it took a push."""
    if any(map(UNSAFE_OPTION.match, words)):
        return False
    try:
        remotes = git(directory, "remote").split()
    except UserError:
        return False
    for word in (word for word in words if not word.startswith("-")):
        if word in remotes or REMOTE_ADDRESS.match(word):
            return True
        if policy.access_to(os.path.join(directory, word.removeprefix("file://"))) == "write":
            return False
    return True
