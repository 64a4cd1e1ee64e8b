"""Find the lines of a crontab that would load as flows, and then never do their jobs."""

import os
import pwd
import re
from shutil import which

from fsmcron.base.errors import UserError
from fsmcron.schedule.cron_advice import check_cron

TIME_FIELD = r"[\d*?][\d*?,/#L-]*+|(?:(?:sun|mon|tue|wed|thu|fri|sat)[\d,/#-]*)++"
QUOTED_OR_COMMENT = r"""\\.|'[^']*+'?|"(?:[^"\\]|\\.)*+"?|(?<!\S)#.*"""
DETACHES = r"\bscreen\s+-(\w*d\w*m|d -m)|\btmux\s+new\S*\s+-\w*d|\bsetsid\s+-f"
# What a shell runs by itself, and so what need not be on PATH.
SHELL_WORDS = (
    r"\.|cd|source|export|exec|eval|set|unset|umask|ulimit|command|type|hash|trap|time|exit"
    r"|if|for|while|until|case|read|shopt|builtin|declare|let|echo|printf|test|true|false|kill|pwd"
)
ENDS_THE_REST = "and a run ends all that it leaves behind"


def check_field_count(times: str, rest: str) -> None:
    """Raises UserError if what cron takes for the command begins with more of the schedule."""
    extra = re.match(rf"(?:(?:{TIME_FIELD})\s+){{1,2}}", rest, re.IGNORECASE)
    if extra and not times.startswith("@"):
        check_cron(" ".join([times, *extra[0].split()]))


def check_command(command: str, input: str, variables: dict[str, str], *, is_system: bool) -> None:
    """Raises UserError for a command that cannot work on any machine."""
    if not command.strip():
        raise UserError("it has no command")
    name = _first_word(command) if len(command.split(None, 1)) > 1 and not is_system else None
    if name and _is_user(name) and not _can_run(name, variables):
        raise UserError(f"{name} is a user, as in a system crontab; import with --system as {name}")
    if input and re.search(r"""\bdate\b[^;|&]{0,100}\s["']?\+\S{0,100}$""", command):
        raise UserError(r"cron ends a command at its first %; write each one as \%")
    code = re.sub(QUOTED_OR_COMMENT, "_", command)
    if "&>" in code and os.path.realpath(variables["SHELL"]).endswith("/dash"):
        raise UserError(f"to dash, &> puts it in the background, {ENDS_THE_REST}; write >FILE 2>&1")
    *background, last = re.split(r"(?<![&<>|;])&(?![&>])", code)
    if background and not re.search(r"\bwait\b", last):
        raise UserError(
            f"& puts it in the background, {ENDS_THE_REST}; "
            "remove the &, or if it is a server, make it a service"
        )
    if re.search(DETACHES, code):
        raise UserError(f"it detaches, {ENDS_THE_REST}; make it a service")


def missing_program(command: str, variables: dict[str, str]) -> str | None:
    """Why it cannot start on this machine as it is now. A crontab may come from another."""
    if not which(variables["SHELL"]):
        return f"there is no shell {variables['SHELL']}"
    name = _first_word(command)
    if not name or _can_run(name, variables):
        return None
    if "/" in name:
        return f"there is no program {name}, or it is not executable"
    return f"{name} is not on its PATH; if it is a user's name, import with --system as that user"


def _first_word(command: str) -> str | None:
    """Unless it takes a shell to work it out."""
    found = re.match(r"([\w/.+-]+)(\s|$)", command)
    return found[1] if found else None


def _can_run(name: str, variables: dict[str, str]) -> bool:
    if "/" in name:
        name = os.path.join(variables.get("HOME") or os.path.expanduser("~"), name)
    return bool(re.fullmatch(SHELL_WORDS, name) or which(name, path=variables["PATH"]))


def _is_user(name: str) -> bool:
    try:
        return bool(pwd.getpwnam(name))
    except KeyError:
        return False
