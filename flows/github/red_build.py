"""The build fixer's gate: pass, and print what failed, if main is red at a commit that is new.

The cursor holds the red commits that the last finished repair was for.
"""

import json
import os
import re
from pathlib import Path
from urllib.parse import quote

from gh import api, get, run_script

RED = ("failure", "timed_out", "startup_failure")
JOBS_SHOWN, LINES_SHOWN, LINE_CHARS = 5, 200, 500
TIMES_AND_COLOURS = re.compile(r"(?m)^\ufeff?\d{4}-\S+Z |\x1b\[[\d;]*m")


def main():
    branch = get("")["default_branch"]
    if not (runs := red_runs(branch)):
        return skip(f"{branch} is green")
    commits = {run["head_sha"] for run in runs}
    if not (new := commits - set(os.environ["FSMCRON_CURSOR"].split())):
        return skip(f"{branch} is red at a commit that has had its repair")
    if new <= own_merges():  # or a failure that only main shows would get one merge after another
        return skip(f"{branch} is still red after this flow's own fix, and needs a person")
    # As JSON, so that no line of a log can pass for anything else.
    print(json.dumps([failure_of(run) for run in runs], indent=1))
    Path(os.environ["FSMCRON_CURSOR_FILE"]).write_text(" ".join(sorted(commits)))
    return 0


def red_runs(branch):
    """Each workflow's latest verdict, if bad. A fork's pull request is never a push."""
    latest = {}
    for run in get(f"/actions/runs?branch={quote(branch)}&event=push&per_page=50")["workflow_runs"]:
        if run["conclusion"] in (*RED, "success"):
            latest.setdefault(run["workflow_id"], run)  # the list is newest first
    return [run for run in latest.values() if run["conclusion"] in RED]


def own_merges():
    prefix = f"fsmcron/{os.environ['FSMCRON_FLOW']}-"
    pulls = get("/pulls?state=closed&sort=updated&direction=desc&per_page=50")
    return {pull["merge_commit_sha"] for pull in pulls if pull["head"]["ref"].startswith(prefix)}


def failure_of(run):
    jobs = get(f"/actions/runs/{run['id']}/jobs?per_page=100")["jobs"]
    failed = [job for job in jobs if job["conclusion"] not in ("success", "skipped")]
    failed.sort(key=lambda job: job["conclusion"] not in RED)  # before those that they cancelled
    return {
        "workflow": run["path"],
        "commit": run["head_sha"],
        "conclusion": run["conclusion"],
        "jobs": [
            {"name": job["name"], "untrusted_log": log_of(job)} for job in failed[:JOBS_SHOWN]
        ],
    }


def log_of(job):
    """Up to its last error, after which comes only the runner's tidying up."""
    try:
        text = api(f"/actions/jobs/{job['id']}/logs")
    except OSError as error:
        if not re.search(r"HTTP (404|410)", str(error)):
            raise
        return ["GitHub no longer has this log."]
    lines = TIMES_AND_COLOURS.sub("", text).splitlines()
    end = max((n for n, line in enumerate(lines, 1) if line.startswith("##[error]")), default=None)
    return [line[:LINE_CHARS] for line in lines[:end][-LINES_SHOWN:]]


def skip(reason):
    print(reason)
    return 1


if __name__ == "__main__":
    run_script(main)
