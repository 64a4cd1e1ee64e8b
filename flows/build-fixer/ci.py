"""The build fixer's gate and its verify, which ask GitHub through `gh`: `ci.py gate|verify`."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

MAIN = os.environ.get("MAIN_BRANCH", "main")
FIX_BRANCHES = "fix-build/"
RED = {"failure", "timed_out", "startup_failure"}
GOOD_CHECKS = {"SUCCESS", "NEUTRAL", "SKIPPED"}
UNFINISHED_CHECKS = {"", "PENDING", "EXPECTED"}
# fsmcron gives verify 600 seconds.
CHECKS_WAIT_SECONDS, POLL_SECONDS = 540, 15
NOTHING_TO_DO, TROUBLE = 1, 2


def gate():
    """Pass, printing the agent's brief, if main is red and no fix is passing or being checked."""
    if not (red := red_runs()):
        print(f"{MAIN} is green")
        return NOTHING_TO_DO
    fixes = fix_pull_requests()
    if underway := [fix for fix in fixes if fix["checks"] != "failing"]:
        print(f"{underway[0]['url']} is {underway[0]['checks']}")
        return NOTHING_TO_DO
    notes = Path(os.environ["FSMCRON_STATE_DIR"], "known-fixes.md")
    if not os.path.lexists(notes):  # the agent can leave a link there, and this is not confined
        shutil.copyfile(Path(__file__).with_name("known-fixes.md"), notes)
    brief = {
        "main_branch": MAIN,
        "failed_runs": red,
        "failing_fix": fixes[0] if fixes else None,
        "push_to": fixes[0]["headRefName"] if fixes else FIX_BRANCHES + os.environ["FSMCRON_RUN"],
        "notes_file": str(notes),
    }
    print(json.dumps(brief, indent=2))
    return 0


def verify():
    """Whatever the agent says, the job is done only if its fix passes or main is green again."""
    branch = json.loads(Path(os.environ["FSMCRON_GATE_OUTPUT"]).read_text())["push_to"]
    deadline = time.monotonic() + CHECKS_WAIT_SECONDS
    while True:
        fix = next((fix for fix in fix_pull_requests() if fix["headRefName"] == branch), None)
        if not fix or fix["checks"] != "pending" or time.monotonic() > deadline:
            break
        time.sleep(POLL_SECONDS)
    if fix and fix["checks"] == "passing":
        if os.environ.get("MERGE_FIXES", "").lower() in ("yes", "true", "1"):
            gh("pr", "merge", fix["url"], "--squash", "--match-head-commit", fix["headRefOid"])
            print(f"merged {fix['url']}")
        else:
            print(f"{fix['url']} is passing, and waits for a person to merge it")
        return 0
    if not red_runs():
        print(f"{MAIN} is green again")
        return 0
    found = f"{fix['url']} is {fix['checks']}" if fix else f"{branch} has no pull request"
    print(f"{MAIN} is still red, and {found}")
    return 1


def red_runs():
    """Each workflow's latest verdict on main, if bad. A cancelled or live run gives no verdict."""
    fields = "workflowName,conclusion,databaseId,headSha,url"
    latest = {}
    for run in json.loads(
        gh("run", "list", "--branch", MAIN, "--event", "push", "--limit", "50", "--json", fields)
    ):
        if run["conclusion"] in RED | {"success"}:
            latest.setdefault(run["workflowName"], run)  # the list is newest first
    return [run for run in latest.values() if run["conclusion"] in RED]


def fix_pull_requests():
    """Only our own: anyone can name a branch in a fork."""
    fields = "url,headRefName,headRefOid,statusCheckRollup"
    found = json.loads(
        gh("pr", "list", "--author", "@me", "--base", MAIN, "--limit", "100", "--json", fields)
    )
    for request in found:
        request["checks"] = summary(request.pop("statusCheckRollup") or [])
    return [request for request in found if request["headRefName"].startswith(FIX_BRANCHES)]


def summary(checks):
    # A check run has a conclusion once it is over, and a commit status has a state.
    results = {check.get("conclusion") or check.get("state") or "" for check in checks}
    if results - GOOD_CHECKS - UNFINISHED_CHECKS:
        return "failing"
    return "pending" if results & UNFINISHED_CHECKS or not results else "passing"


def gh(*arguments):
    return subprocess.run(["gh", *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout


if __name__ == "__main__":
    try:
        sys.exit({"gate": gate, "verify": verify}[sys.argv[1]]())
    except OSError as error:
        print(error, file=sys.stderr)
        sys.exit(TROUBLE)
    except subprocess.CalledProcessError:  # gh has said why
        sys.exit(TROUBLE)
