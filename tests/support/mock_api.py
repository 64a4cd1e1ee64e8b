"""A scripted stand-in for the Anthropic, OpenAI Responses and Gemini APIs, on loopback.

A script is a list of steps, one for each model reply. It comes from the newest user message that
holds `script(...)`, else from `MockApi.default`. The step played is the number of replies since
that message. Past the end the answer is "Done.", or the last step again if that has `loop`.

    {"text": "hi"}                                   a final answer
    {"tool": "Bash", "input": {"command": "ls"}}     one tool call
    {"http": 429, "message": "...", "times": 1}      an error; after `times`, "Recovered."

Any step takes `usage: [input, output]`, `headers`, `sleep` (seconds), and `after: NAME`, which
holds the reply back until the test calls `release(NAME)`. `stop: "max_tokens"` cuts a reply short.
`then: STEP` is played in its place once it has been, as when two conversations have one script.
An error with `resets_in` is a subscription's limit that ends that many seconds after it is met.

Where one prompt must lead to different work, `MockApi.model` chooses each step from the messages.
"""

import json
import re
import threading
import time
import uuid
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MARK = "@@mock "
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def script(*steps):
    """A prompt that makes the model play these steps. A string is a final answer."""
    steps = [{"text": step} if isinstance(step, str) else step for step in steps]
    return f"go {MARK}{json.dumps(steps)}"


def tool(name, **input):
    return {"tool": name, "input": input}


def bash(command, **more):
    return tool("Bash", command=command, **more)


def read_named_file(messages, name):
    """The step with which Claude reads the run's file of this name, whose path it has been told."""
    return tool("Read", file_path=re.search(rf"/[\w./-]+/{name}\b", json.dumps(messages))[0])


def usage_limit(resets_at, claim="five_hour"):
    """The step for a subscription's limit. Claude heeds it only with a subscription login."""
    limit = {
        "status": "rejected",
        "reset": int(resets_at),
        "representative-claim": claim,
        "overage-status": "rejected",
    }
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    return {"http": 429, "headers": headers}


def quota(percent, resets_at, weekly_percent=1):
    """The headers with which a step tells Claude or Codex how much of a subscription is used."""
    headers = {"anthropic-ratelimit-unified-status": "allowed"}
    for claude, codex, minutes, used, reset in (
        ("5h", "primary", 300, percent, int(resets_at)),
        ("7d", "secondary", 10080, weekly_percent, int(resets_at) + 86400),
    ):
        headers |= {
            f"anthropic-ratelimit-unified-{claude}-utilization": used / 100,
            f"anthropic-ratelimit-unified-{claude}-reset": reset,
            f"anthropic-ratelimit-unified-{claude}-status": "allowed",
            f"x-codex-{codex}-used-percent": used,
            f"x-codex-{codex}-window-minutes": minutes,
            f"x-codex-{codex}-reset-at": reset,
        }
    return {"headers": headers}


class MockApi(ThreadingHTTPServer):
    """`requests` holds each call to a model, as a dict of `path`, `headers` and `body`.

    A conversation that holds the text `rejected` is answered with a 400.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.default = [{"text": "OK"}]
        self.model = lambda messages: _pick_step(messages, self.default)
        self.requests = []
        self.rejected = None
        self.failures, self.plays = Counter(), Counter()
        self._released, self._closed = set(), False
        self._change = threading.Condition()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    @property
    def turns(self):
        """The requests of real turns. Side requests, such as for a title, offer no tools."""
        return [request for request in self.requests if request["body"].get("tools")]

    def heard(self, text):
        """Whether any real turn's request held this text."""
        wanted = json.dumps(text)[1:-1]
        return any(wanted in json.dumps(request["body"]) for request in self.turns)

    def release(self, name):
        with self._change:
            self._released.add(name)
            self._change.notify_all()

    def hold(self, step):
        with self._change:
            self._change.wait_for(lambda: self._closed, step.get("sleep", 0))
            if "after" in step:
                self._change.wait_for(lambda: self._closed or step["after"] in self._released)

    def close(self):
        with self._change:
            self._closed = True
            self._change.notify_all()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """An agent that is ended in mid-request resets its connection."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send(404, {"error": {"type": "not_found_error", "message": "not mocked"}})

    do_HEAD = do_GET

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        path = self.path.partition("?")[0].lower()
        vendor = next((vendor for end, vendor in _VENDORS.items() if path.endswith(end)), None)
        if not vendor:
            return self.do_GET()
        self.server.requests.append({"path": path, "headers": dict(self.headers), "body": body})
        messages, reply = vendor
        step = self.server.model(body[messages])
        if not body.get("tools") and "http" not in step:
            step = {"text": "OK", "usage": [0, 0]}
        if self.server.rejected and self.server.rejected in json.dumps(body[messages]):
            step = {"http": 400}
        if "then" in step:
            self.server.plays[key := json.dumps(step)] += 1
            step = step["then"] if self.server.plays[key] > 1 else step
        self.server.hold(step)
        if "http" in step:
            self.server.failures[key := json.dumps(step)] += 1
            if self.server.failures[key] <= step.get("times", float("inf")):
                return self._fail(step)
            step = {"text": "Recovered."}
        whole, events = reply(body, step, *step.get("usage", [1000, 50]))
        if not body.get("stream") and "stream" not in path:
            return self._send(200, whole, step.get("headers"))
        lines = (
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}"
            for event in events
        )
        stream = "".join(f"{line}\n\n" for line in lines)
        return self._send(200, stream, step.get("headers"), "text/event-stream")

    def _fail(self, step):
        if "resets_in" in step:
            step = usage_limit(time.time() + step["resets_in"])
        status = step["http"]
        error = {
            "type": step.get("type", ERROR_TYPES.get(status, "api_error")),
            "message": step.get("message", f"mock {status}"),
            "code": status if "generatecontent" in self.path.lower() else None,
            **step.get("extra", {}),
        }
        self._send(status, {"type": "error", "error": error}, step.get("headers"))

    def _send(self, status, payload, headers=None, kind="application/json"):
        data = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
        headers = {"content-type": kind, "content-length": len(data), **(headers or {})}
        with suppress(OSError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(data)


def _texts(message):
    content = message.get("content", message.get("parts", []))
    if isinstance(content, str):
        return [content]
    return [part["text"] for part in content or [] if isinstance(part, dict) and "text" in part]


def _pick_step(messages, steps):
    start = 0
    for number, message in enumerate(messages):
        for text in _texts(message) if message.get("role") == "user" else []:
            if MARK in text:
                with suppress(ValueError):
                    steps = json.JSONDecoder().raw_decode(text.split(MARK, 1)[1])[0]
                    start = number
    played = sum(
        message.get("role") in ("assistant", "model") or message.get("type") == "function_call"
        for message in messages[start:]
    )
    if played < len(steps):
        return steps[played]
    return steps[-1] if steps[-1].get("loop") else {"text": "Done."}


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def _anthropic(body, step, tokens_in, tokens_out):
    if "tool" in step:
        empty = {"type": "tool_use", "id": _new_id("toolu"), "name": step["tool"], "input": {}}
        block, stop = empty | {"input": step.get("input", {})}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    else:
        empty = {"type": "text", "text": ""}
        block, stop = empty | {"text": step.get("text", "OK")}, "end_turn"
        delta = {"type": "text_delta", "text": block["text"]}
    ending = {"stop_reason": step.get("stop", stop), "stop_sequence": None}
    usage = {"input_tokens": tokens_in, "output_tokens": tokens_out}
    message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": body["model"]}
    opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    return message | ending | {"content": [block], "usage": usage}, [
        {"type": "message_start", "message": message | opening},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": tokens_out}},
        {"type": "message_stop"},
    ]


def _openai(body, step, tokens_in, tokens_out):
    if "tool" in step:
        item = {"type": "function_call", "call_id": _new_id("call"), "name": step["tool"]}
        item["arguments"] = json.dumps(step.get("input", {}))
        item |= {"namespace": step["namespace"]} if "namespace" in step else {}
    else:
        item = {"type": "message", "role": "assistant", "id": _new_id("msg")}
        item["content"] = [{"type": "output_text", "text": step.get("text", "OK")}]
    usage = {"input_tokens": tokens_in, "output_tokens": tokens_out}
    response = {"id": _new_id("resp"), "usage": usage | {"total_tokens": tokens_in + tokens_out}}
    ending = "response.completed"
    if step.get("stop") == "max_tokens":
        ending = "response.incomplete"
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    return response, [
        {"type": "response.created", "response": {"id": response["id"]}},
        {"type": "response.output_item.done", "item": item},
        {"type": ending, "response": response},
    ]


def _gemini(body, step, tokens_in, tokens_out):
    part = {"text": step.get("text", "OK")}
    if "tool" in step:
        part = {"functionCall": {"name": step["tool"], "args": step.get("input", {})}}
    ending = step.get("stop", "stop").upper()
    reply = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": ending}],
        "usageMetadata": {
            "promptTokenCount": tokens_in,
            "candidatesTokenCount": tokens_out,
            "totalTokenCount": tokens_in + tokens_out,
        },
    }
    return reply, [reply]


_VENDORS = {
    "/v1/messages": ("messages", _anthropic),
    "/responses": ("input", _openai),
    "generatecontent": ("contents", _gemini),
}
