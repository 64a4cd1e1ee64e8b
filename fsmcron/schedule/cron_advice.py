"""Advice for a cron expression that is from another dialect, or does not mean what it seems to.

Nothing here changes what an expression means. Each rewrite is parsed before it is offered.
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


def check_cron(text: str) -> None:
    """Raises UserError for what cron would not run, with what to write in its place."""
    if len(text) > limits.SCHEDULE_CHARS:
        raise UserError(f"a cron expression is limited to {limits.SCHEDULE_CHARS} characters")
    try:
        parse_cron(text)
    except UserError as error:
        raise UserError("; ".join(filter(None, (str(error), _remedy(text))))) from None


def cron_warnings(text: str, *, has_every: bool = True) -> Iterator[str]:
    """A step starts again with each hour, day or month, so a long one is not an interval."""
    fields = text.split()
    for position, field in enumerate(fields):
        (title, lowest, _, _), (unit, size) = FIELDS[position], STEPS[position]
        found = re.fullmatch(rf"(?:\*|{lowest}|{lowest}-{lowest + size - 1})/(\d+)", field)
        if not found or (step := int(found[1])) <= (size + 1) / 2 or step == size:
            continue
        values = ",".join(map(str, range(lowest, lowest + size, step)))
        is_interval = has_every and unit and set(fields[position + 1 :]) == {"*"}
        remedy = f'use every "{step}{unit}" in place of cron, or ' if is_interval else ""
        yield (
            f"the {title} {field} matches only {values}, and is not an interval of {step}; "
            f"{remedy}write {values} if that is meant"
        )


def _remedy(text: str) -> str | None:
    if zoned := ZONE_PREFIX.fullmatch(text):
        rest = f'write "{zoned[2].strip()}"' if _parses(zoned[2]) else _remedy(zoned[2])
        zone = f"give {zoned[1]} as schedule.timezone or --timezone"
        return f"{rest}, and {zone}" if rest else zone
    if interval := re.fullmatch(r"@every (.+)|rate\((.+)\)", text.strip()):
        return _every(interval[1] or interval[2])
    fields = re.sub(r"^cron\((.*)\)$", r"\1", text.strip()).strip("\"'").split()
    if re.search(r"\b(\d*L|LW|\d+W)\b|\w#\d", " ".join(fields[2:]), re.IGNORECASE):
        return "L, W and # have no equal: list each day that it could be, and let a gate choose"
    if len(fields) == 5:
        return _as_five(fields, from_one=None if "?" in fields else False)
    if len(fields) == 6 and ("?" in (fields[2], fields[4]) or re.match(r"\d{4}", fields[5])):
        return _without_year(fields)  # as AWS has it
    if len(fields) in (6, 7) and (remedy := _without_seconds(fields)):
        return remedy
    if len(fields) > 5 and re.match(r"[/~.a-z]", fields[5]) and _parses(" ".join(fields[:5])):
        return f'if the rest is a command, write "{" ".join(fields[:5])}"'
    return None


def _without_seconds(fields: list[str]) -> str | None:
    """Quartz and Spring put seconds first. Only Quartz has a year."""
    seconds, *rest = fields
    if seconds.isdecimal():
        # Spring wants both days to match, where cron is content with either.
        if not {rest[2], rest[4]} & {"*", "?"}:
            return None
        from_one = None if "?" in rest else False
        remedy = _without_year(rest) if len(rest) == 6 else _as_five(rest, from_one=from_one)
        return remedy and f"if the first is seconds, {remedy}"
    step = re.fullmatch(r"\*|[*0]/(\d+)", seconds)
    if step and set(rest) <= {"*", "?"}:
        return _every(f"{step[1] or 1}s")
    return None


def _without_year(fields: list[str]) -> str | None:
    remedy = _as_five(fields[:5], from_one="?" in fields)
    if remedy and fields[5] != "*":
        return f"{remedy}, which fires in every year unless schedule.until ends it"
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
