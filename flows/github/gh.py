"""What the recipes' scripts share: calls to GitHub through gh, whom to trust, and commenting.

These run as you, outside the sandbox, so that the agent needs no login and no network.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from itertools import count
from pathlib import Path

# Without it, a newer gh withholds a text that has colours in it. An older one has no such option.
RAW = "--allow-escape-sequences"
PAGE_SIZE, COMMENT_CHARS = 100, 60000
TROUBLE, NOT_YET = 2, 75
PASSING_TROUBLE = re.compile(r"HTTP (5\d\d|429)|rate limit|error connecting|dial |timeout|EOF")
CODE_OR_SUMMONS = re.compile(r"(?ms)(^```.*?^```|`[^`\n]+`)|(?<!\w)@(?=\w)|^/(?=\w)")


def api(path, *options, body=None):
    command = ["gh", "api", "repos/{owner}/{repo}" + path, *options]
    if body:
        return output_of(*command, "--input=-", input=json.dumps(body))
    try:
        return output_of(*command)
    except OSError as error:
        if RAW not in str(error):
            raise
        return output_of(*command, RAW)


def get(path):
    return json.loads(api(path))


def pages(path):
    for number in count(1):
        page = get(f"{path}{'&' if '?' in path else '?'}per_page={PAGE_SIZE}&page={number}")
        yield from page
        if len(page) < PAGE_SIZE:
            return


def written_by(authors, entries):
    """`authors` lists GitHub's author associations, such as OWNER,MEMBER."""
    trusted = authors.upper().split(",")
    return (each for each in entries if each.get("author_association") in trusted)


def item():
    return json.loads(Path(os.environ["FSMCRON_ITEM"]).read_text(encoding="utf-8"))


def answer():
    return Path(os.environ["FSMCRON_ANSWER"]).read_text(encoding="utf-8").strip()


def comment(number, text, footer):
    """It looks before it writes, so another try after a lost receipt posts nothing."""
    if not text:
        raise ValueError("the agent gave no answer to post")
    mark = f"<!-- fsmcron {digest(os.environ['FSMCRON_DELIVERY'], text)} -->"
    path = f"/issues/{number}/comments"
    posted = next((each for each in pages(path) if mark in (each["body"] or "")), None)
    # It is posted in your name, so an invisible space keeps it from calling a person or a bot.
    text = CODE_OR_SUMMONS.sub(lambda found: found[1] or f"{found[0]}\u200b", text[:COMMENT_CHARS])
    body = {"body": f"{text}\n\n<sub>{footer}</sub>\n{mark}"}
    print((posted or json.loads(api(path, body=body)))["html_url"])


def digest(*texts):
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]


def output_of(*command, input=""):
    done = subprocess.run(
        command, input=input, capture_output=True, encoding="utf-8", errors="replace"
    )
    if done.returncode:
        raise OSError(done.stderr.strip() or f"{' '.join(command)} failed in {os.getcwd()}")
    return done.stdout


def run_script(main):
    """Exit with its status. A delivery that meets an outage asks to be tried again."""
    try:
        if not os.environ.get("GH_REPO"):
            os.environ["GH_REPO"] = output_of("git", "config", "remote.origin.url").strip()
        sys.exit(main())
    except (OSError, ValueError) as error:
        print(error, file=sys.stderr)
        can_wait = os.environ.get("FSMCRON_DELIVERY") and PASSING_TROUBLE.search(str(error))
        sys.exit(NOT_YET if can_wait else TROUBLE)
