"""Each tool's input, named as Claude Code names its own. The model reads the docstrings."""

from typing import Annotated

from msgspec import Meta, Struct, field

from fsmcron.base.fields import TEN_YEARS

INSTRUCTIONS = """\
fsmcron schedules prompts that outlast this session: they still fire after you exit, and after a \
restart. Prefer these tools to any built-in scheduling tool, and to sleeping or polling, whenever \
the user says "later", "in 10 minutes", "remind me" or "every morning"."""

JobId = Annotated[str, Meta(description="The id that CronCreate returned, such as job-1x.")]


class Arguments(Struct, forbid_unknown_fields=True):
    pass


class CronCreate(Arguments):
    """Schedule a prompt to run later, once or repeatedly, even after this session has ended.

    Write `cron` in the user's local time, and never convert it to UTC. If you do not know the
    time now, CronList tells you.

    For "remind me", "in 8 minutes" or "at 3pm", set recurring to false and pin the minute, hour,
    day and month: "8 15 14 3 *" is 15:08 on 14 March. It fires once. A time that has just passed
    is refused.

    Unless the user named an exact time, avoid minutes 0 and 30, when everyone's jobs land on the
    API together: "every morning" is "7 9 * * *". A recurring job fires late by up to a tenth of
    its period (15 minutes at most), and a one-shot on :00 or :30 up to 90 seconds early.

    A recurring job expires after 7 days, with one last fire. Tell the user so, and tell them the
    next fire time, the job's rights and where its answer will go: the result has them all. If the
    rights are too few for the task, say that now. Only the user can grant more.

    Each fire is a paid model run. To react to something (a file changes, a log prints a line,
    another job ends, CI calls back) or to go on for longer than a week, suggest that the user
    write an fsmcron flow with an `on` trigger or a `preflight` check, instead of polling.
    """

    cron: Annotated[str, Meta(description="minute hour day-of-month month day-of-week, local time")]
    prompt: Annotated[
        str,
        Meta(description="What to do then. Nobody will be there to ask, so make it stand alone."),
    ]
    recurring: Annotated[bool, Meta(description="false fires once, at the next match.")] = True
    durable: Annotated[bool, Meta(description="false ends the job with this session.")] = True


class CronList(Arguments):
    """List the jobs that agents have scheduled, with their next fire times, and the local time now.

    A job that has finished is not listed; CronHistory still has its results.
    """


class CronDelete(Arguments):
    """Cancel a job that an agent scheduled. A run in progress finishes, and its history stays."""

    id: JobId


class CronHistory(Arguments):
    """Show a job's latest runs, oldest first, each with its outcome and answer.

    It works for finished and deleted jobs too, and says why a fire was skipped, held or missed.
    """

    id: JobId


class ScheduleWakeup(Arguments):
    """Come back to this work after a delay that you choose, to pace a loop yourself.

    Call it once, just before you finish; a second call replaces the first. The loop ends when a
    turn does not call it. Choose the delay by how soon the thing that you wait for can change,
    since each wake-up is a paid model run. It is also the simplest way to say "in 8 minutes".
    """

    delay_seconds: (
        Annotated[float, Meta(ge=1, le=TEN_YEARS, description="Seconds from now.")] | None
    ) = field(default=None, name="delaySeconds")
    reason: Annotated[str, Meta(max_length=1000, description="Why this delay, for the user.")] = ""
    prompt: Annotated[str, Meta(description="What to do on waking.")] = ""
    stop: Annotated[bool, Meta(description="true cancels the pending wake-up.")] = False
    noop: Annotated[bool, Meta(description="Accepted and ignored.")] = False


TOOLS = (CronCreate, CronList, CronDelete, CronHistory, ScheduleWakeup)
READ_ONLY = (CronList, CronHistory)
