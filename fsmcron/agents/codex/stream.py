"""Codex's records: those that it prints, and those of its session file.

Only the file shows each reply, its tokens, and a command that the sandbox stopped.
"""

import re
from contextlib import suppress
from operator import itemgetter

from fsmcron.agents.causes import BAD_REQUEST, cause_of_error
from fsmcron.agents.records import MISSHAPEN, Record, one_line, record_in
from fsmcron.agents.stream import Stream
from fsmcron.agents.task import AgentTask

CALLS = ("command_execution", "file_change", "mcp_tool_call", "web_search")
HOOK_REFUSAL = re.compile(r"[\w ]{0,20}blocked by \w+ hook")
# For a 400 it gives the reply's body, and not its status.
REJECTION = re.compile(r"invalid_request_error|context window")
ONE_MODELS_LIMIT = re.compile(r"(?:usage limit|Rate limit reached) for (\S+?)(\.\s|\.$| in org)")
SANDBOX_REFUSAL = re.compile(
    r"exited with code [1-9].*(Read-only file system|Operation not permitted|bwrap: )"
    r"|^(patch rejected|unsupported call|exec_command failed.*Rejected)",
    re.DOTALL,
)


class CodexStream(Stream):
    def __init__(self, task: AgentTask | None = None) -> None:
        super().__init__(task)
        self._is_sandboxed = not task or task.has_sandbox
        self._counted: Record | None = None
        self._items: set[str] = set()
        self.wants_more = False

    def enforce_reserve(self) -> None:
        """Only between a tool's end and the next call, so that no tool is cut short."""
        is_free = self.wants_more and not (self.report.finished or self.report.cause)
        if is_free and (reached := self.reserve_reached()):
            self.fail(*reached)

    def _read(self, record: Record) -> None:
        match record["type"]:
            case "thread.started":
                self.note(conversation=record["thread_id"])
            case "item.completed" if record["item"]["type"] == "agent_message":
                self.answer.end_turn()
                self.answer.add(record["item"]["text"])
            case "item.started" | "item.completed" if record["item"]["type"] in CALLS:
                self._see_call(record["item"]["id"])
            case "error" if (cause := _cause(record["message"])) != "agent_error":
                self._retrying(cause, record["message"])
            case "turn.completed":
                self.note(cause=None, detail="")
                self.finish()
                if not self._counted:
                    used = {n: record["usage"][n] for n in ("input_tokens", "output_tokens")}
                    self.note(turns=int(bool(self.report.answer or any(used.values()))), **used)
            case "turn.failed":
                self.finish()
                self._failed(record["error"]["message"])
            case "session_meta":
                self.note(cli_version=record["payload"]["cli_version"])
            case "turn_context":
                self.note(model=record["payload"]["model"])
            case "event_msg" | "response_item":
                self._read_session(record["payload"])

    def _see_call(self, id: str) -> None:
        """A command can end after the turn's closing words, which it does not make an aside."""
        if id not in self._items:
            self._items.add(id)
            self.answer.set_aside()

    def _failed(self, said: str) -> None:
        self.fail(_cause(said), said)
        if limit := ONE_MODELS_LIMIT.search(said):
            self.note(limited_model=(self.report.model or limit[1]).lower())
        self.was_rejected = _status(said) in BAD_REQUEST or bool(REJECTION.search(said))

    def _see_limits(self, limits: Record) -> None:
        """One with another id is that of a single model."""
        if limits.get("limit_id") in (None, "codex"):
            windows = filter(None, (limits.get("primary"), limits.get("secondary")))
            self.see_quota(map(itemgetter("window_minutes", "used_percent", "resets_at"), windows))

    def _read_session(self, item: Record) -> None:
        with suppress(*MISSHAPEN):
            self._see_limits(item.get("rate_limits") or {})
        match item["type"]:
            case "token_count" if item["info"] != self._counted:
                usage = item["info"]["last_token_usage"]
                if not self._counted:
                    self.note(turns=0, input_tokens=0, output_tokens=0)
                self._counted = item["info"]
                self.add_tokens(usage["input_tokens"], usage["output_tokens"])
                if self.report.finished or self.report.cause == "max_turns":
                    self.note(turns=self.report.turns + 1)
                else:
                    self._replied()
            case "function_call" | "custom_tool_call":
                self.wants_more = False
                arguments = record_in(item.get("arguments", "").encode(errors="replace"))
                self._called(item["call_id"], item["name"], arguments or item.get("input"))
            case "function_call_output" | "custom_tool_call_output":
                said = str(item["output"])[:10_000]
                denials = self.see_output(str(item["output"]))
                if HOOK_REFUSAL.match(said):
                    self._was_refused(item["call_id"], one_line(said))
                elif self._is_sandboxed and SANDBOX_REFUSAL.search(said):
                    self._was_refused(item["call_id"], "".join(denials[-1:]))
                self.wants_more = True


def _status(said: str) -> int | None:
    found = re.search(r"status:? (\d{3})\b", said)
    return int(found[1]) if found else None


def _cause(said: str) -> str:
    return cause_of_error(said, _status(said))
