"""Advice for a cron expression that is from another dialect, or does not mean what it seems to.

Nothing here changes what an expression means. Each rewrite is parsed before it is offered. An
agent's job has a cron expression and no other setting, so with `is_job` none is suggested.
"""

import re
from collections.abc import Iterator

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.schedule.cron import FIELDS, parse_cron
from fsmcron.schedule.notation import WEEKDAYS, parse_duration

ZONE_PREFIX = re.compile(r"\s*(?:CRON_)?TZ=(\S+)\s+(.*)", re.IGNORECASE | re.DOTALL)
# The unit of each field's step, for those that `every` can count, and how many values it has.
STEPS = (("m", 60), ("h", 24), ("d", 31), (None, 12), (None, 7))


def check_cron(text: str, *, is_job: bool = False) -> None:
    """Raises UserError for what cron would not run, with what to write in its place."""
    if len(text) > limits.SCHEDULE_CHARS:
        raise UserError(f"a cron expression is limited to {limits.SCHEDULE_CHARS} characters")
    try:
        parse_cron(text)
    except UserError as error:
        remedy = (None if is_job else _other_setting(text)) or _rewrite(text)
        raise UserError(f"{error}; {remedy}" if remedy else str(error)) from None


def cron_warnings(text: str, *, is_job: bool = False) -> Iterator[str]:
    """A step starts again with each hour, day or month, so a long one is not an interval."""
    fields = text.split()
    for position, field in enumerate(fields):
        (title, lowest, _, _), (unit, size) = FIELDS[position], STEPS[position]
        found = re.fullmatch(rf"(?:\*|{lowest}|{lowest}-{lowest + size - 1})/(\d+)", field)
        if not found or (step := int(found[1])) <= (size + 1) / 2 or step == size:
            continue
        values = ",".join(map(str, range(lowest, lowest + size, step)))
        is_interval = not is_job and unit and set(fields[position + 1 :]) == {"*"}
        remedy = f'use every "{step}{unit}" in place of cron, or ' if is_interval else ""
        yield (
            f"the {title} {field} matches only {values}, and is not an interval of {step}; "
            f"{remedy}write {values} if that is meant"
        )


def _other_setting(text: str) -> str | None:
    """For what a flow says outside its cron expression."""
    if zoned := ZONE_PREFIX.fullmatch(text):
        rest = f'write "{zoned[2].strip()}"' if _parses(zoned[2]) else _rewrite(zoned[2])
        zone = _zone_advice(zoned[1].strip("\"':"))
        return f"{rest}, and {zone}" if rest else zone
    if interval := re.fullmatch(r"@every (.+)|rate\((.+)\)", text.strip()):
        return _every(interval[1] or interval[2])
    fields = _fields(text)
    if seconds := re.fullmatch(r"(?:\*|[*0]/(\d+))(?: [*?]){5,6}", " ".join(fields)):
        return _every(f"{seconds[1] or 1}s")
    if re.search(r"\b(\d*L|LW|\d+W)\b|\w#\d", " ".join(fields[2:6]), re.IGNORECASE):
        return "L, W and # have no equal: list each day that it could be, and let a gate choose"
    return None


def _zone_advice(name: str) -> str:
    from fsmcron.schedule.tzdb import find_zone

    where = "as schedule.timezone or --timezone"
    if offset := re.fullmatch(r"(?:UTC|GMT)[+-]0?([1-9]|1[0-2])(?::?00)?", name, re.IGNORECASE):
        hours = offset[1]  # TZ counts westward and people eastward, so either may be meant
        return f"give Etc/GMT-{hours} (ahead of UTC) or Etc/GMT+{hours} (behind it) {where}"
    try:
        return f"give {find_zone(name).name} {where}"
    except UserError:
        return f"give an IANA name, such as Europe/Paris, {where}"


def _rewrite(text: str) -> str | None:
    fields = _fields(text)
    if len(fields) == 5:
        return _as_five(fields, from_one=None if "?" in fields else False)
    if len(fields) == 6 and ("?" in (fields[2], fields[4]) or re.match(r"\d{4}", fields[5])):
        return _without_year(fields)  # as AWS has it
    if len(fields) in (6, 7) and (remedy := _without_seconds(fields)):
        return f"if the first is seconds, {remedy}"
    if len(fields) > 5 and re.match(r"[/~.a-z]", fields[5]) and _parses(" ".join(fields[:5])):
        return f'if the rest is a command, write "{" ".join(fields[:5])}"'
    return None


def _fields(text: str) -> list[str]:
    return re.sub(r"^cron\((.*)\)$", r"\1", text.strip()).strip("\"'").split()


def _without_seconds(fields: list[str]) -> str | None:
    """Quartz and Spring put seconds first. Only Quartz has a year."""
    seconds, *rest = fields
    # Given both days, Spring wants both to match, where cron is content with either.
    if not seconds.isdecimal() or not {rest[2], rest[4]} & {"*", "?"}:
        return None
    if len(rest) == 6:
        return _without_year(rest)
    return _as_five(rest, from_one=None if "?" in rest else False)


def _without_year(fields: list[str]) -> str | None:
    remedy = _as_five(fields[:5], from_one="?" in fields)
    if remedy and fields[5] != "*":
        return f"{remedy}, which fires in every year"
    return remedy


def _as_five(fields: list[str], *, from_one: bool | None) -> str | None:
    """`from_one` is whether Sunday is 1, as for Quartz and AWS, and None if there is no telling."""
    *others, weekday = ("*" if field == "?" else field for field in fields)
    names = dict(enumerate(WEEKDAYS.upper().split(), 1))
    named = re.sub(r"(?<![/\d])[1-7](?!\d)", lambda found: names[int(found[0])][:3], weekday)
    named = re.sub(r"\b([A-Z]{3})/", r"\1-SAT/", named) if "-" not in named else named
    same, shifted = (" ".join([*others, each]) for each in (weekday, named))
    if not _parses(chosen := shifted if from_one else same):
        return None
    if from_one is None and shifted != same and "0" not in weekday and _parses(shifted):
        return f'write "{same}" if 1 is Monday, as for Spring, or "{shifted}" if 1 is Sunday'
    return f'write "{chosen}"'


def _every(duration: str) -> str | None:
    try:
        parse_duration(duration)
    except UserError:
        return None
    return f'use every "{duration}" in place of cron'


def _parses(text: str) -> bool:
    try:
        parse_cron(text)
    except UserError:
        return False
    return True
