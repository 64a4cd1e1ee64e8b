"""The on-call poller's calls to Slack: `slack.py next` is its gate, `slack.py reply` its verify.

The agent between them reads strangers' text, so it has no way to reach Slack itself.
"""

import html
import json
import os
import sys
import time
from decimal import Decimal
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

API = os.environ.get("SLACK_API_URL", "https://slack.com/api")
FIRST_LOOK_BACK_SECONDS = 3600
PAGE_SIZE = 200
REQUEST_SECONDS = 15
# How long each may wait out rate limits. fsmcron gives a gate 60 seconds, and verify 600.
PATIENCE_SECONDS = {"next": 20, "reply": 500}
# Any other subtype is a notice, such as a join, or a reply that was also sent to the channel.
ALERT_SUBTYPES = (None, "bot_message", "file_share")
NOTHING_TO_DO, TROUBLE, NOT_YET = 1, 2, 75


class Trouble(Exception):
    pass


class RateLimited(Trouble):
    pass


def offer_next(deadline):
    """Print the oldest alert after the cursor, and offer its time stamp as the new cursor."""
    alerts = [
        message
        for message in history(start(), deadline)
        if message.get("subtype") in ALERT_SUBTYPES
    ]
    if not alerts:
        return NOTHING_TO_DO
    alert = min(alerts, key=lambda message: Decimal(message["ts"]))
    state("reply.txt").unlink(missing_ok=True)
    brief = {"alert": alert, "waiting": len(alerts) - 1, "reply_file": str(state("reply.txt"))}
    print(json.dumps(brief, indent=2))
    Path(os.environ["FSMCRON_CURSOR_FILE"]).write_text(alert["ts"])
    return 0


def post_reply(deadline):
    """Post the agent's reply in the alert's thread. Only then may the cursor move."""
    ts = json.loads(Path(os.environ["FSMCRON_GATE_OUTPUT"]).read_text())["alert"]["ts"]
    reply = state("reply.txt")
    if not reply.exists() or not (text := reply.read_text(encoding="utf-8").strip()):
        raise Trouble("the agent wrote no reply")
    # Escaped, so that nothing which an alert talked the agent into can notify @channel.
    call(
        "chat.postMessage",
        deadline,
        thread_ts=ts,
        text=html.escape(text, quote=False),
        unfurl_links="false",
        unfurl_media="false",
    )
    # The agent can write this file too, and must not skip alerts with it.
    Path(os.environ["FSMCRON_CURSOR_FILE"]).write_text(ts)
    print(f"replied to {ts}")
    return 0


def start():
    """Until a first run succeeds there is no cursor, and the starting point must not drift."""
    if not state("start").exists():
        state("start").write_text(f"{time.time() - FIRST_LOOK_BACK_SECONDS:.6f}")
    return os.environ.get("FSMCRON_CURSOR") or state("start").read_text()


def history(oldest, deadline):
    """Slack gives the newest first, so the oldest is known only after the last page."""
    paging = {}
    while True:
        page = call("conversations.history", deadline, oldest=oldest, limit=PAGE_SIZE, **paging)
        yield from page["messages"]
        # A short or empty page may still have a next one.
        if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
            return
        paging = {"cursor": cursor}


def call(method, deadline, **arguments):
    body = urlencode({"channel": setting("SLACK_CHANNEL"), **arguments}).encode()
    request = Request(
        f"{API}/{method}", body, {"Authorization": f"Bearer {setting('SLACK_TOKEN')}"}
    )
    not_before = state(f"{method}.not-before")  # Retry-After binds the next poll too
    while True:
        resume = float(not_before.read_text()) if not_before.exists() else 0
        if resume > deadline:
            raise RateLimited(f"{method}: rate limited for {resume - time.time():.0f} s more")
        time.sleep(max(resume - time.time(), 0))
        try:
            with urlopen(request, timeout=REQUEST_SECONDS) as response:
                answer = json.load(response)
        except HTTPError as error:
            if error.code != 429:
                raise
            not_before.write_text(
                str(time.time() + max(int(error.headers.get("Retry-After", 60)), 1))
            )
            continue
        if not answer.get("ok"):  # Slack reports most failures with HTTP 200
            raise Trouble(f"{method}: {answer.get('error')}")
        return answer


def setting(name):
    if not os.environ.get(name):
        raise Trouble(f"{name} is not set; add it to the flow's env_file")
    return os.environ[name]


def state(name):
    return Path(os.environ["FSMCRON_STATE_DIR"], name)


if __name__ == "__main__":
    action = {"next": offer_next, "reply": post_reply}[sys.argv[1]]
    try:
        sys.exit(action(time.time() + PATIENCE_SECONDS[sys.argv[1]]))
    except (Trouble, OSError, ValueError) as error:
        print(f"Slack: {error}", file=sys.stderr)
        sys.exit(NOT_YET if isinstance(error, RateLimited) else TROUBLE)
