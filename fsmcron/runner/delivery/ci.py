"""Look once at a pull request's checks. The logs of those that failed are this step's output."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from msgspec.structs import replace

from fsmcron.base.text import ESCAPES, plain
from fsmcron.core.values import PullRequestStatus
from fsmcron.runner.delivery.github import Json, Refused, Repository
from fsmcron.runner.delivery.pull_request import Branch
from fsmcron.runner.own_task import OwnTask

GOOD = ("success", "neutral", "skipped")
# The second waits for a person on GitHub, and no more work by the agent would help.
UNFINISHED = (None, "pending", "action_required")
LOGS_SHOWN = 5
TIMESTAMP = re.compile(r"(?m)^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ")


class Check(NamedTuple):
    """`job` is its id, if it is a job of GitHub Actions, whose log can be read."""

    name: str
    result: str | None
    words: str = ""
    job: int | None = None

    @property
    def has_failed(self) -> bool:
        return self.result not in (*GOOD, *UNFINISHED)


def follow(task: OwnTask) -> PullRequestStatus:
    branch = Branch(task)
    pull = branch.pull()
    assert pull is not None
    if (status := branch.status(pull)).state != "open" or status.head != branch.commit:
        return status
    checks = checks_of(branch.github, branch.commit)
    if failed := [check for check in checks if check.has_failed]:
        print(failure_report(branch.github, failed))
        return replace(status, checks="red")
    is_pending = any(check.result in UNFINISHED for check in checks)
    if not is_pending and pull.get("mergeable") is False:
        raise branch.conflict(status)  # it is not green, and GitHub will run no more checks
    summary: Literal["none", "pending", "green"] = "pending" if is_pending else "green"
    return replace(status, checks=summary if checks else "none")


def checks_of(github: Repository, commit: str) -> list[Check]:
    # Read first, or a job that failed in between would pass for a workflow that never started.
    workflows = list(_workflows(github, commit))
    checks = [
        _of_check_run(it) for it in github.pages(f"/commits/{commit}/check-runs", "check_runs")
    ]
    for each in github.pages(f"/commits/{commit}/status", "statuses"):
        words = "\n".join(filter(None, (each.get("description"), each.get("target_url"))))
        checks.append(Check(each["context"], each["state"], words))
    # A run is cancelled when a newer one of the same name takes its place.
    live = {check.name for check in checks if check.result != "cancelled"}
    checks = [check for check in checks if check.result != "cancelled" or check.name not in live]
    if any(check.has_failed for check in checks):
        return checks
    return [*checks, *workflows]


def failure_report(github: Repository, failed: list[Check]) -> str:
    parts = []
    for number, check in enumerate(failed):
        log = _log(github, check.job) if check.job and number < LOGS_SHOWN else ""
        parts.append(
            "\n".join(filter(None, (f"== {check.name}: {check.result}", check.words, log)))
        )
    names = ", ".join(check.name for check in failed)
    return plain(re.sub(ESCAPES, "", "\n\n".join([*parts, f"Failed: {names}"])), lines=True)


def _of_check_run(run: Json) -> Check:
    output = run.get("output") or {}
    words = "\n".join(filter(None, map(output.get, ("title", "summary", "text"))))
    is_job = (run.get("app") or {}).get("slug") == "github-actions"
    return Check(run["name"], _result_of(run), words, run["id"] if is_job else None)


def _result_of(run: Json) -> str | None:
    return run.get("conclusion") if run["status"] == "completed" else None


def _workflows(github: Repository, commit: str) -> Iterator[Check]:
    """A job that needs another has no check until then, and a broken workflow has none at all."""
    with suppress(Refused):  # Actions may be off, or closed to this login
        for run in github.pages(f"/actions/runs?head_sha={commit}", "workflow_runs"):
            result = _result_of(run)
            if result in (*UNFINISHED, "failure", "startup_failure"):
                words = f"{run.get('path')} did not start its jobs; see {run.get('html_url')}"
                yield Check(run.get("name") or "a workflow", result, words)


def _log(github: Repository, job: int) -> str:
    """Up to its last error, after which comes only the runner's tidying up."""
    try:
        text = TIMESTAMP.sub("", github.request("GET", f"/actions/jobs/{job}/logs")[1])
    except Refused as refusal:
        return f"Its log cannot be read: {refusal}"
    errors = list(re.finditer(r"(?m)^##\[error\].*", text))
    return (text[: errors[-1].end()] if errors else text).rstrip()
