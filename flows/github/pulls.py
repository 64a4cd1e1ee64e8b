"""The reviewer's calls to GitHub: `list AUTHORS`, `diff FILE` and `comment`."""

import json
import sys
from pathlib import Path

from gh import answer, api, comment, get, item, pages, run_script, written_by


def list_pulls(authors):
    for pull in written_by(authors, pages("/pulls?state=open")):
        if not pull["draft"]:
            facts = {name: pull[name] for name in ("number", "title", "body")}
            print(json.dumps(facts | {"base": pull["base"]["ref"], "commit": pull["head"]["sha"]}))


def save_diff(file):
    """As text. The pull request's commits are never fetched, so none of its settings can load."""
    diff = api(f"/pulls/{item()['number']}", "--header=Accept: application/vnd.github.diff")
    Path(file).write_text(diff, encoding="utf-8")


def post_review():
    reviewed = item()
    now = get(f"/pulls/{reviewed['number']}")
    if (now["state"], now["head"]["sha"]) != ("open", reviewed["commit"]):
        print("The review was not posted, as the pull request has a newer commit or is closed.")
        return
    comment(now["number"], answer(), f"An agent's review of {reviewed['commit'][:12]}.")


if __name__ == "__main__":
    action = {"list": list_pulls, "diff": save_diff, "comment": post_review}[sys.argv[1]]
    run_script(lambda: action(*sys.argv[2:]))
