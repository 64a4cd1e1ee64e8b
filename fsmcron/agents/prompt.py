"""What an agent is told: the flow's prompt, and how to behave with nobody watching."""

import os
import re
import shlex
import time
from collections.abc import Collection

from fsmcron.agents.feedback import feedback_prompt, recap, review_prompt
from fsmcron.agents.refusal import Refusal
from fsmcron.agents.task import AgentTask
from fsmcron.agents.vendor import vendor
from fsmcron.base import limits
from fsmcron.base.errors import UserError, did_you_mean
from fsmcron.flow.document import read_bytes
from fsmcron.flow.spec import Flow
from fsmcron.schedule.tzdb import load_zone

# For a conversation that has had its prompt, and would otherwise do the first half again.
GO_ON = (
    "You were interrupted, as by a usage limit. Go on where you left off, and do not repeat what "
    "is done. If you had written a cursor, write it again."
)


def prompt_of(task: AgentTask) -> str:
    prompt = _filled_in(task.flow, task)
    if not (review := task.review):
        return prompt
    if (command := review.flow.command) is None:
        job = _filled_in(review.flow, task)
    else:
        job = f"Run the command {command if isinstance(command, str) else shlex.join(command)}"
    return f"{prompt}\n\n{vendor(task.flow.agent).literal(review_prompt(job, review))}"


def opening_message(task: AgentTask, prompt: str) -> str:
    """A conversation that goes on has had the prompt already."""
    if task.was_interrupted and task.resume:
        return GO_ON
    if not task.round:
        return f"{prompt}\n\n{_since_last_run(task)}" if task.past else prompt
    feedback, literal = feedback_prompt(task.round), vendor(task.flow.agent).literal
    if task.resume:
        return literal(feedback)
    return "\n\n".join((prompt, literal(f"{recap(task.round, task.folder)}\n\n{feedback}")))


def _since_last_run(task: AgentTask) -> str:
    assert task.past
    if not task.past.is_done:
        return "An earlier run at this item failed. Some of its changes may still be here."
    still_open = " Its pull request is open, and will be updated." if task.past.pull_request else ""
    return (
        "This item has been worked on before, and may have changed since. "
        f"Look at it again, and do only what is new.{still_open}"
    )


def _filled_in(flow: Flow, task: AgentTask) -> str:
    text = _read(flow.prompt_file) if flow.prompt_file else flow.prompt or ""
    if not text.strip():
        raise Refusal("spawn", "the prompt is empty")
    text = text.strip().replace("{{payload_file}}", task.payload_file)
    text = text.replace("{{item_file}}", task.item_file)
    return text.replace("{{gate_output_file}}", task.gate_output_file)


def briefing(task: AgentTask) -> str:
    if task.review:
        return f"You are running unattended, started by the scheduler fsmcron. {_when(task)}"
    return (
        "You are running unattended, started by the scheduler fsmcron. Do not wait for a person "
        "to answer questions. If you could not do the job, end your answer with a line that "
        'starts with "FSMCRON-FAILED:" and gives the reason. '
        f"{_when(task)} "
        f"Files that you keep in {task.state_folder} last from run to run. "
        f"If the job keeps a cursor, write the new one to {task.cursor_file}. "
        "Give such paths in full: a command that uses a variable for one may be refused."
        f"{_sandbox(task)}{_delivery(task.flow)}"
    )


def slash_command(prompt: str) -> str | None:
    """The command that a prompt calls. "/tmp is full" and "/var/log/x grew" call none."""
    called = re.match(r"/([\w:.-]+)(\s|$)", prompt)
    return called[1] if called and not os.path.exists(f"/{called[1]}") else None


def unknown_command(name: str, known: Collection[str]) -> Refusal:
    hint = did_you_mean(f"/{name}", [f"/{each}" for each in known])
    return Refusal("unknown_command", f"there is no command /{name} in {os.getcwd()}{hint}")


def _sandbox(task: AgentTask) -> str:
    if not task.flow.is_sandboxed:
        return ""
    grants = task.flow.safety.grants
    hosts = f"reach only {', '.join(grants.network)}" if grants.network else "not use the network"
    outside = f" These run outside it: {'; '.join(grants.outside)}." if grants.outside else ""
    return (
        " Your shell is in a sandbox. It can write only your working directory, that folder and "
        f"$TMPDIR{''.join(f', and {path}' for path in grants.write)}, and can {hosts}.{outside} "
        "Do not try to get around it; if it stops you, say what you needed. "
        # Claude Code's sandboxes in one repository share a mount point, which each one removes.
        'A command that fails with "bwrap: Can\'t" never began, so try that once more.'
    )


def _delivery(flow: Flow) -> str:
    """Other flows are not told of these markers, as a question would stop their later slots."""
    if not flow.deliver and flow.safety.rounds == 1:
        return ""
    words = (
        ' If only a person can make a choice that matters, end with "FSMCRON-ASK:" and your '
        "question, and you will get the answer. If there is nothing to do, change nothing and end "
        'with "FSMCRON-NOTHING".'
    )
    if flow.pull_request:
        words += (
            " Do not push or open a pull request: fsmcron commits what you leave and does that. "
            "Your last answer is its description, and that answer's first line its title."
        )
    elif flow.deliver:
        words += " Do not send your result anywhere: fsmcron delivers your work and last answer."
    return words


def _when(task: AgentTask) -> str:
    """The CLIs tell the model the machine's date, which need not be the flow's."""
    now = time.time()
    year = time.gmtime(now).tm_year
    zone = load_zone(task.timezone, year - 1, year + 1)
    due = f"This run was due at {task.due}. " if task.due else ""
    return (
        f"{due}It is now {zone.local(now):%A} {zone.iso(now)}. The job's time zone is "
        f"{task.timezone}: use it for dates and times, whatever this machine's own is."
    )


def _read(path: str) -> str:
    try:
        return read_bytes(path, limits.PROMPT_BYTES).decode("utf-8-sig").replace("\r\n", "\n")
    except UserError as error:
        raise Refusal("spawn", f"prompt_file {path}: {error}") from None
    except UnicodeDecodeError:
        raise Refusal("spawn", f"prompt_file {path} is not UTF-8; save it as UTF-8") from None
