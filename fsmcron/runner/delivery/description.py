"""The words of a commit and a pull request, from the run's answer. They are only ever text."""

import re
import shlex
from pathlib import Path

from fsmcron.agents.run_files import ANSWER_FILE
from fsmcron.agents.vendor import vendor
from fsmcron.base.text import ESCAPES, plain, plural
from fsmcron.flow.spec import Check, Flow
from fsmcron.keeper.output import mask
from fsmcron.runner.delivery.secrets import secrets_of
from fsmcron.runner.own_task import OwnTask

TITLE_CHARS = 100
# GitHub's limit, and how much of that one answer may take.
BODY_CHARS, ANSWER_CHARS = 65_536, 60_000
# In a commit's message, one of these would keep CI from running.
SKIP_CI = re.compile(r"\[(skip (?:ci|actions)|(?:ci|actions) skip|no ci)\]|(skip-checks):", re.I)
# The marks of a heading, a quotation or a list, and bold type.
MARKUP = re.compile(r"^(?:(?:#+|[>*-])\s+)+|\*\*(\S(?:.*?\S)?)\*\*")
NO_TITLE = re.compile(r"\W*(summary|done)?\W*|```\w*", re.I)


def commit_message(task: OwnTask) -> str:
    return f"{describe(task)[0]}\n"


def describe(task: OwnTask) -> tuple[str, str]:
    """A title and a body. The first line of the answer that has words in it is the title."""
    secrets = secrets_of(task)
    answer = _answer(task, secrets)
    lines = (MARKUP.sub(r"\1", line.strip()) for line in answer.split("\n"))
    name = task.flow.name or f"{task.flow.id} {task.run}"
    title = next((line for line in lines if not NO_TITLE.fullmatch(line)), name)
    title = plain(title if len(title) <= TITLE_CHARS else f"{title[: TITLE_CHARS - 1]}…")
    return title, f"{answer}\n\n---\n{mask(_footer(task), secrets)}\n".lstrip()[:BODY_CHARS]


def with_update(existing: str, body: str) -> str:
    """A later round's answer is about a repair, and a person may have written there too."""
    if body.strip() in existing.replace("\r\n", "\n"):
        return existing
    return f"{existing.rstrip()}\n\n## Update\n\n{body}"[:BODY_CHARS]


def _answer(task: OwnTask, secrets: list[str]) -> str:
    path = Path(task.folder, ANSWER_FILE)
    text = path.read_text(errors="replace") if path.is_file() else ""
    text = plain(mask(re.sub(ESCAPES, "", text), secrets), lines=True)
    text = re.sub(r"(?m)^[^\w\n]*FSMCRON-(NOTHING|PASS)\b.*", "", text)
    text = SKIP_CI.sub(r"(\1\2)", text).strip()
    return text if len(text) <= ANSWER_CHARS else f"{text[:ANSWER_CHARS]}…"


def _footer(task: OwnTask) -> str:
    flow = task.flow
    checks = ", ".join(_named(flow, check) for check in flow.checks)
    checked = f"It passed {checks}." if checks else "The flow has no checks of its own."
    has_cost = task.cost_usd is not None and vendor(flow.agent).reports_dollars
    cost = f", and cost ${task.cost_usd:.2f}" if has_cost else ""
    run = (
        f"Run {task.run} of the fsmcron flow `{flow.id}` took {plural(task.rounds, 'round')}{cost}."
    )
    return f"{run} {checked}"


def _named(flow: Flow, check: Check) -> str:
    if check.command is None:
        return f"a review by {check.agent or flow.agent}"
    line = check.command if isinstance(check.command, str) else shlex.join(check.command)
    return f"`` {plain(line)} ``" if "`" in line else f"`{plain(line)}`"
