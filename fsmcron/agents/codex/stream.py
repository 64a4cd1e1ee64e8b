"""Codex's records: those that it prints, and those of its session file.

Only the file shows each reply, its tokens, and a command that the sandbox stopped.
"""

import re

from fsmcron.agents.stream import Record, Stream, cause_of_status, record_in

CAUSES = {
    "auth": "Missing environment variable|[Nn]ot logged in|in again|refresh token",
    "usage_limit": "usage limit|[Qq]uota exceeded|[Rr]ate limit|out of credits",
    "unreachable": "waiting for network|high demand|stream disconnected|at capacity|error sending",
}
SANDBOX_REFUSAL = re.compile(
    r"exited with code [1-9].*(Read-only file system|Operation not permitted|bwrap: )"
    r"|^(patch rejected|unsupported call|exec_command failed.*Rejected)",
    re.DOTALL,
)


class CodexStream(Stream):
    def __init__(self, *, is_sandboxed: bool = True) -> None:
        super().__init__()
        self._is_sandboxed = is_sandboxed
        self._counted: Record | None = None

    def _read(self, record: Record) -> None:
        match record["type"]:
            case "thread.started":
                self.note(conversation=record["thread_id"])
            case "item.completed" if record["item"]["type"] == "agent_message":
                self.note(answer=record["item"]["text"])
            case "error" if (cause := _cause(record["message"])) != "agent_error":
                self._retrying(cause, record["message"])
            case "turn.completed":
                self.note(finished=True, cause=None, detail="")
                if not self._counted:
                    usage = record["usage"]
                    self.note(turns=1, **{n: usage[n] for n in ("input_tokens", "output_tokens")})
            case "turn.failed":
                self.note(finished=True)
                self.fail(_cause(record["error"]["message"]), record["error"]["message"])
            case "session_meta":
                self.note(cli_version=record["payload"]["cli_version"])
            case "turn_context":
                self.note(model=record["payload"]["model"])
            case "event_msg" | "response_item":
                self._read_session(record["payload"])

    def _read_session(self, item: Record) -> None:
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
                arguments = record_in(item.get("arguments", "").encode(errors="replace"))
                self._called(item["call_id"], item["name"], arguments or item.get("input"))
            case "function_call_output" | "custom_tool_call_output":
                if self._is_sandboxed and SANDBOX_REFUSAL.search(str(item["output"])[:10_000]):
                    self._was_refused(item["call_id"])


def _cause(message: str) -> str:
    if status := re.search(r"status:? (\d{3})\b", message):
        return cause_of_status(int(status[1]))
    return next((c for c, signs in CAUSES.items() if re.search(signs, message)), "agent_error")
