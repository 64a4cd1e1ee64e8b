"""Two methods of Slack's Web API on loopback, as its reference describes them.

History comes newest first, `oldest` is exclusive, and a page may be shorter than its limit. A
failure is HTTP 200 with `ok: false`; a rate limit is HTTP 429 with Retry-After.
"""

import json
import threading
import time
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

TOKEN, CHANNEL = "xoxb-made-up-token", "C0ALERTS"
PAGE = 2


class MockSlack(HTTPServer):
    """`trouble[method]` lists what its next calls meet: an error, seconds to wait, or None."""

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/api"
        self.messages, self.replies, self.calls, self.trouble = [], [], [], {}
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def say(self, text, age=0, **fields):
        ts = f"{int(time.time()) - age}.{len(self.messages):06}"
        self.messages.append({"type": "message", "text": text, "ts": ts, **fields})
        return ts

    def answer(self, method, arguments):
        if arguments.get("channel") != CHANNEL:
            return {"ok": False, "error": "channel_not_found"}
        if method == "chat.postMessage":
            self.replies.append((arguments["thread_ts"], arguments["text"]))
            return {"ok": True, "channel": CHANNEL, "ts": f"{time.time():.6f}"}
        oldest, first = Decimal(arguments.get("oldest", 0)), int(arguments.get("cursor", 0))
        found = [message for message in self.messages if Decimal(message["ts"]) > oldest]
        found.sort(key=lambda message: Decimal(message["ts"]), reverse=True)
        has_more = first + PAGE < len(found)
        page = {"ok": True, "messages": found[first : first + PAGE], "has_more": has_more}
        return (
            page | {"response_metadata": {"next_cursor": str(first + PAGE)}} if has_more else page
        )


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        slack, method = self.server, self.path.removeprefix("/api/")
        arguments = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        slack.calls.append((method, time.time()))
        trouble = slack.trouble[method].pop(0) if slack.trouble.get(method) else None
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            trouble = "invalid_auth"
        self.send_response(429 if isinstance(trouble, int) else 200)
        if isinstance(trouble, int):
            self.send_header("Retry-After", str(trouble))
            trouble = "ratelimited"
        self.end_headers()
        answer = {"ok": False, "error": trouble} if trouble else slack.answer(method, arguments)
        self.wfile.write(json.dumps(answer).encode())
