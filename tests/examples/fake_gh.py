"""Enough of `gh` for the build fixer: `stand_in_gh.py STATE_FILE ARGUMENTS...`.

A pull request's checks are real: they pass if the pushed branch's `test.sh` does.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("state", type=Path)
parser.add_argument("words", nargs="+")
for name in ("branch", "event", "limit", "json", "author", "base", "head", "title", "body"):
    parser.add_argument(f"--{name}")
parser.add_argument("--match-head-commit")
for name in ("squash", "log-failed", "failed", "watch"):
    parser.add_argument(f"--{name}", action="store_true")
args = parser.parse_args()
state = json.loads(args.state.read_text())


def git(*words):
    return subprocess.check_output(["git", "-C", state["origin"], *words], text=True).strip()


def described(request):
    if "statusCheckRollup" in request:
        return request
    head = git("rev-parse", request["headRefName"])
    failed = subprocess.run(["sh", "-c", git("show", f"{head}:test.sh")]).returncode
    check = {"status": "COMPLETED", "conclusion": "FAILURE" if failed else "SUCCESS"}
    return request | {"headRefOid": head, "statusCheckRollup": [check]}


def show(items):
    print(json.dumps([{name: item[name] for name in args.json.split(",")} for item in items]))


if state.get("offline"):
    sys.exit("error connecting to api.github.com")
match args.words:
    case ["run", "list"]:
        show(state["runs"])
    case ["run", "view", _]:
        print("test.sh: exit 1")
    case ["run", "rerun" | "watch", _] | ["pr", "checks", _]:
        state.setdefault("asked", []).append(args.words[1])
    case ["pr", "list"]:
        show(map(described, state["open"]))
    case ["pr", "create"]:
        url = f"https://github.example/app/pull/{len(state['open']) + 1}"
        state["open"].append({"url": url, "headRefName": args.head})
        print(url)
    case ["pr", "merge", url]:
        (request,) = [each for each in state["open"] if each["url"] == url]
        head = described(request)["headRefOid"]
        assert args.match_head_commit in (None, head)
        git("update-ref", "refs/heads/main", head)
        state["open"].remove(request)
    case _:
        sys.exit(f"unknown command {args.words}")
args.state.write_text(json.dumps(state))
