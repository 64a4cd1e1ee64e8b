"""Find the lines of a crontab that would load as flows, and then never do their jobs."""

import os
import pwd
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from shutil import which

from fsmcron.base.errors import UserError
from fsmcron.schedule.cron_advice import check_cron

TIME_FIELD = r"[\d*?][\d*?,/#L-]*+|(?:(?:sun|mon|tue|wed|thu|fri|sat)[\d,/#-]*)++"
QUOTED_OR_COMMENT = r"""\\.|'[^']*+'?|"(?:[^"\\]|\\.)*+"?|(?<!\S)#.*"""
CLOSED_QUOTE_OR_COMMENT = r"""\\.|'[^']*+'|"(?:[^"\\]|\\.)*+"|(?<!\S)#.*"""
PLAIN_WORD = r"[\w/.+ -]+"
# These run a shell somewhere that a run does not reach.
ELSEWHERE = {"ssh", "docker", "podman", "kubectl", "systemd-run"}
DEEPEST_SHELL = 3
DETACHES = r"\bscreen\s+-(\w*d\w*m|d -m)|\btmux\s+new\S*\s+-\w*d|\bsetsid\s+-f"
# What a shell runs by itself, and so what need not be on PATH.
SHELL_WORDS = (
    r"\.|cd|source|export|exec|eval|set|unset|umask|ulimit|command|type|hash|trap|time|exit"
    r"|if|for|while|until|case|read|shopt|builtin|declare|let|echo|printf|test|true|false|kill|pwd"
)
SHELL = r"(?:ba|da|z|k)?sh"
INTERPRETER = rf"{SHELL}|python[\d.]*|perl|ruby|node|php"
# What dash lacks, with what to write in its place.
BASH_ONLY = {"source": ".", "[[": "[", "pushd": "cd"}
# A % at the end of these was meant as part of the command.
CUT_SHORT = r"""\bdate\b[^;|&]{0,100}\s["']?\+\S{0,100}$|\w://\S{0,2000}$"""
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
    if name and _is_user(name) and not _can_run(name, variables, _home(variables)):
        raise UserError(f"{name} is a user, as in a system crontab; import with --system as {name}")
    if input and (re.search(CUT_SHORT, command) or _is_unfinished(command)):
        raise UserError(r"cron ends a command at its first %; write each one as \%")
    _check_script(command, variables["SHELL"])


def _check_script(script: str, shell: str, depth: int = 0) -> None:
    code = re.sub(QUOTED_OR_COMMENT, "_", script)
    is_dash = os.path.realpath(shell).endswith("/dash")
    if "&>" in code and is_dash:
        raise UserError(f"to dash, &> puts it in the background, {ENDS_THE_REST}; write >FILE 2>&1")
    *background, last = re.split(r"(?<![&<>|;])&(?![&>])", code)
    if background and not re.search(r"\bwait\b", last):
        raise UserError(
            f"& puts it in the background, {ENDS_THE_REST}; "
            "remove the &, or if it is a server, make it a service"
        )
    if re.search(DETACHES, code):
        raise UserError(f"it detaches, {ENDS_THE_REST}; make it a service")
    for word, instead in BASH_ONLY.items():
        if is_dash and re.search(rf"(^|[;&|({{]|\b(if|then|do)\s)\s*{re.escape(word)}\s", code):
            raise UserError(f"{shell} has no {word}; write {instead}, or set SHELL=/bin/bash")
    for words in _commands(script) if depth < DEEPEST_SHELL else ():
        for program, option, inner in zip(words, words[1:], words[2:], strict=False):
            is_shell = re.fullmatch(SHELL, os.path.basename(program))
            if is_shell and re.fullmatch(r"-[a-z]*c", option) and not ELSEWHERE & set(words):
                _check_script(inner, which(program, path=os.defpath) or program, depth + 1)


def missing_program(command: str, variables: dict[str, str]) -> str | None:
    """Why it cannot start on this machine as it is now. A crontab may come from another.

    It looks no further than the first program, which may make what the rest need.
    """
    if not which(variables["SHELL"]):
        return f"there is no shell {variables['SHELL']}"
    folder = home = _home(variables)
    for typed in _commands(command):
        words = [re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: home, w) for w in typed[:2]]
        name, argument = (*words, "")[:2]
        if not re.fullmatch(PLAIN_WORD, name):
            return None
        if not _can_run(name, variables, folder):
            if "/" in name:
                return f"there is no program {name}, or it is not executable"
            return (
                f"{name} is not on its PATH; "
                "if it is a user's name, import with --system as that user"
            )
        if not re.fullmatch(PLAIN_WORD, argument) or argument.startswith("-"):
            return None
        path = os.path.normpath(os.path.join(folder, argument))
        if name != "cd":
            reads_it = re.fullmatch(rf"\.|source|{INTERPRETER}", os.path.basename(name))
            is_path = "/" in argument or name not in (".", "source")
            is_missing = reads_it and is_path and not os.path.exists(path)
            return f"there is no file {path}" if is_missing else None
        if not os.path.isdir(folder := path):
            return f"there is no directory {path}"
    return None


def _commands(script: str) -> Iterator[list[str]]:
    """The words of each simple command, as far as they can be told without a shell."""
    lexer = shlex.shlex(script, posix=True, punctuation_chars=";&|()<>")
    lexer.whitespace_split = True
    words: list[str] = []
    with suppress(ValueError):
        for word in chain(lexer, ";"):
            if word.strip(";&|()"):
                words.append(word)
            elif words:
                yield words
                words = []


def _is_unfinished(command: str) -> bool:
    """Whether it ends inside quotes or a substitution."""
    code = re.sub(CLOSED_QUOTE_OR_COMMENT, "_", command)
    is_open = code.count("$(") > code.count(")") or code.count("${") > code.count("}")
    return bool(is_open or code.count("`") % 2 or set(code) & set("'\""))


def _home(variables: dict[str, str]) -> str:
    return variables.get("HOME") or os.path.expanduser("~")


def _first_word(command: str) -> str | None:
    """Unless it takes a shell to work it out."""
    found = re.match(r"([\w/.+-]+)(\s|$)", command)
    return found[1] if found else None


def _can_run(name: str, variables: dict[str, str], folder: str) -> bool:
    if "/" in name:
        name = os.path.join(folder, name)
    return bool(re.fullmatch(SHELL_WORDS, name) or which(name, path=variables["PATH"]))


def _is_user(name: str) -> bool:
    try:
        return bool(pwd.getpwnam(name))
    except KeyError:
        return False
