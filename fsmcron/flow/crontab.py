"""Read a crontab as cron does: see crontab(5)."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from fsmcron.base.errors import UserError
from fsmcron.flow.crontab_checks import check_command, check_field_count, missing_program
from fsmcron.flow.new_file import without_blanks

CRON_DEFAULTS = {"PATH": "/usr/bin:/bin", "SHELL": "/bin/sh"}
# These speak to cron itself, and have no equal here.
UNSUPPORTED_SETTINGS = {
    "MAILTO": "output is kept and not mailed; for mail, add a mailto:// destination",
    "RANDOM_DELAY": "for a random delay, set schedule.jitter",
}
SETTING = re.compile(r"""(["']?)([A-Za-z_][\w.]*)\1[ \t]*=[ \t]*(.*)""", re.ASCII)
TIMES = re.compile(r"-?(@\S+|(?:\S+[ \t]+){4}\S+)[ \t]+(\S.*)")
# On cronie and the BSDs, these only quieten cron's own mail and log.
QUIET_OPTIONS = re.compile(r"(?:-[nqs]+[ \t]+)*")
# Programs that only run another, and so say nothing of what a job is for.
WRAPPER = re.compile(
    r"env|(io)?nice|flock|timeout|nohup|exec|sudo|chronic|command|(ba|z)?sh"
    r"|python[\d.]*|perl|ruby|node|php|.*\.lock"
)


class Entry(Struct):
    """A job's line, with the variables set above it and the comment just before it."""

    line: int
    text: str
    times: str
    command: str
    variables: dict[str, str]
    comment: str | None


class Leftover(Struct):
    """A line that is not carried over. Without `is_job`, it is only a setting of cron's."""

    line: int
    text: str
    reason: str
    is_job: bool = True


def read_crontab(text: str, user: str | None = None) -> Iterator[Entry | Leftover]:
    """With `user`, it is a system crontab, whose lines name a user, and only theirs are wanted."""
    variables, comments = dict(CRON_DEFAULTS), []
    for number, raw in enumerate(re.split("\r\n?|\n", text), 1):
        line = raw.lstrip(" \t")
        if line.startswith("#"):
            comments.append(line.lstrip("# \t").rstrip())
            continue
        if "\ufffd" in line or "\0" in line:
            yield Leftover(number, line, "it is not UTF-8 text")
        elif setting := SETTING.fullmatch(line.rstrip(" \t")):
            name, value = setting[2], re.sub(r"""^(["'])(.*)\1$""", r"\2", setting[3])
            variables = variables | {name: value}
            if name in UNSUPPORTED_SETTINGS and value:
                yield Leftover(number, line, UNSUPPORTED_SETTINGS[name], is_job=False)
        elif line.strip():
            try:
                times, command = _split(line, user)
                check_command(*_take_input(command), variables, is_system=bool(user))
            except UserError as error:
                yield Leftover(number, line, str(error))
            else:
                yield Entry(number, line, times, command, variables, _title(comments))
        comments = []


def flow_values(entry: Entry, id: str, env_file: str) -> dict[str, Any]:
    """A flow that behaves as cron did: it has no timeout, breaker or catch-up."""
    command, input = _take_input(entry.command)
    shell, variables = entry.variables["SHELL"], entry.variables
    how: str | list[str] = command if shell == "/bin/sh" else [shell, "-c", command]
    if input:
        how = f"printf %s {shlex.quote(input)} | {shlex.join([shell, '-c', command])}"
    values = {
        "id": id,
        "name": entry.comment,
        "schedule": {
            "cron": entry.times,
            "timezone": variables.get("CRON_TZ") or None,
            "catch_up": "skip",
        },
        "command": how,
        "safety": {"timeout_seconds": False, "max_failures": False},
        "context": {"working_directory": variables.get("HOME") or None, "env_file": env_file},
    }
    return without_blanks(values)


def entry_warnings(entry: Entry) -> Iterator[str]:
    if _take_input(entry.command)[1]:
        yield r"as in cron, what follows its first % is its input; for a plain %, write \%"
    if entry.variables.get("CRON_TZ"):
        yield (
            "it follows CRON_TZ, which Debian's cron ignores; "
            "to keep that cron's times, delete schedule.timezone"
        )


def entry_problem(entry: Entry) -> str | None:
    return missing_program(_take_input(entry.command)[0], entry.variables)


def env_file_text(variables: dict[str, str]) -> str:
    quoted = {name: re.sub(r"['\\]", r"\\\g<0>", value) for name, value in variables.items()}
    return "".join(f"{name}='{value}'\n" for name, value in quoted.items())


def suggested_id(entry: Entry) -> str:
    """The name of the program that does the work."""
    for part in re.split(r"&&|\|\||[;|(){}]", _take_input(entry.command)[0]):
        words = part.split()
        if words and words[0] in ("cd", "test", "[", ".", "source"):
            continue
        for word in words:
            name = word.strip("'\"").rpartition("/")[2]
            is_setting = "=" in word or (word[0] in "-<>$0123456789" and "/" not in word)
            if not is_setting and not WRAPPER.fullmatch(name):
                stem = name.rpartition(".")[0] or name
                return re.sub(r"[^A-Za-z0-9_]+", "-", stem)[:40].strip("-").lower() or "job"
    return "job"


def _split(line: str, user: str | None) -> tuple[str, str]:
    if not (found := TIMES.fullmatch(line)):
        raise UserError("it is neither NAME=value nor five time fields and a command")
    times, command = " ".join(found[1].split()), found[2]
    if times == "@reboot":
        raise UserError("@reboot is no schedule; leave it in cron, or make it a service")
    check_field_count(times, command)
    if user:
        owner, command = [*command.split(None, 1), ""][:2]
        if owner != user:
            raise UserError(f"it runs as {owner}, and you are {user}")
    return times, QUIET_OPTIONS.sub("", command, count=1)


def _take_input(text: str) -> tuple[str, str]:
    """The first bare % ends the command. What follows is its input, with % for a new line."""
    parts = [""]
    for token in re.findall(r"\\.?|%|[^\\%]+", text):
        if token == "%":
            parts.append("")
        else:
            parts[-1] += "%" if token == "\\%" else token
    input = "\n".join(parts[1:])
    return parts[0], input if not input or input.endswith("\n") else f"{input}\n"


def _title(comments: list[str]) -> str | None:
    """A lone comment above a job describes it, unless it is the column heading or an old job."""
    is_title = len(comments) == 1 and not re.match(r"m\s+h\s|[\d*@]|\w+=", comments[0])
    return comments[0][:100] if is_title and comments[0] else None
