"""The on-call poller's calls to Slack: `slack.py list` gives its items, and `reply` delivers.

The agent between them reads strangers' text, so it has no way to reach Slack itself.
"""

import html
import json
import os
import sys
import time
from decimal import Decimal
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

API = os.environ.get("SLACK_API_URL", "https://slack.com/api")
FIRST_LOOK_BACK_SECONDS = 3600
OPEN_SECONDS = 7 * 86400
PAGE_SIZE = 999
REQUEST_SECONDS = 15
# A short rate limit is waited out here, or a listing of many pages might never reach its last.
PATIENCE_SECONDS = 20
# Any other subtype is a notice, such as a join, or a reply that was also sent to the channel.
ALERT_SUBTYPES = (None, "bot_message", "file_share")
TROUBLE, NOT_YET = 2, 75


class Trouble(Exception):
    pass


class NotYet(Trouble):
    pass


def list_alerts(deadline):
    """Print every recent alert, oldest first. fsmcron knows which have had their reply."""
    messages = history(oldest_open(), deadline)
    alerts = [message for message in messages if message.get("subtype") in ALERT_SUBTYPES]
    print(json.dumps(sorted(alerts, key=lambda alert: Decimal(alert["ts"]))))


def post_reply(deadline):
    """Post the agent's answer in the alert's thread."""
    ts = os.environ["FSMCRON_ITEM_KEY"]
    if not (text := Path(os.environ["FSMCRON_ANSWER"]).read_text(encoding="utf-8").strip()):
        raise Trouble("the agent gave no answer to post")
    try:
        call(
            "chat.postMessage",
            deadline,
            thread_ts=ts,
            # Escaped, so that nothing which an alert talked the agent into can notify @channel.
            text=html.escape(text, quote=False),
            unfurl_links="false",
            unfurl_media="false",
        )
    except HTTPError:
        raise
    except URLError as error:  # the request was not sent, so another try cannot post it twice
        raise NotYet(f"chat.postMessage: {error.reason}") from None
    print(f"replied to {ts}")


def oldest_open():
    """What was said before the poller began is not its work."""
    start = state("start")
    if not (start.exists() and start.read_text()):
        start.write_text(f"{time.time() - FIRST_LOOK_BACK_SECONDS:.6f}")
    return f"{max(float(start.read_text()), time.time() - OPEN_SECONDS):.6f}"


def history(oldest, deadline):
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
        resume = float(not_before.read_text() or 0) if not_before.exists() else 0
        if resume > deadline:
            raise NotYet(f"{method}: rate limited for {resume - time.time():.0f} s more")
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
    action = {"list": list_alerts, "reply": post_reply}[sys.argv[1]]
    try:
        action(time.time() + PATIENCE_SECONDS)
    except (Trouble, OSError, ValueError) as error:
        print(f"Slack: {error}", file=sys.stderr)
        sys.exit(NOT_YET if isinstance(error, NotYet) else TROUBLE)
