"""Calls to GitHub about issues: `unlabelled AUTHORS`, `labelled LABEL AUTHORS`, `reply LABELS`."""

import json
import re
import sys
from urllib.parse import quote

from gh import answer, api, comment, digest, item, pages, run_script, written_by

LABEL_LINE = re.compile(r"(?im)^[*_` ]*label[*_`]*:(.*)\Z")


def list_unlabelled(authors):
    show(issue for issue in written_by(authors, pages("/issues?state=open")) if not issue["labels"])


def list_labelled(label, authors):
    """A label alone is not enough: an issue form can add it, and the author can edit the text."""
    show(written_by(authors, pages(f"/issues?state=open&labels={quote(label)}")))


def show(issues):
    """`revision` follows the text alone. GitHub's `updated_at` would move with each comment."""
    for issue in issues:
        if "pull_request" not in issue:  # GitHub lists those as issues too
            facts = {name: issue[name] for name in ("number", "title", "body")}
            print(json.dumps(facts | {"revision": digest(issue["title"], issue["body"])}))


def reply(labels):
    """Only one of `labels` is added, since another might set some other automation going."""
    number, text = item()["number"], answer()
    comment(number, LABEL_LINE.sub("", text).strip(), "An agent's first look, which may be wrong.")
    chosen = found[1].strip("*_`. ").lower() if (found := LABEL_LINE.search(text)) else None
    if allowed := [label for label in labels.split(",") if label.lower() == chosen]:
        api(f"/issues/{number}/labels", body={"labels": allowed})


if __name__ == "__main__":
    action = {"unlabelled": list_unlabelled, "labelled": list_labelled, "reply": reply}[sys.argv[1]]
    run_script(lambda: action(*sys.argv[2:]))
