"""Gemini's records."""

import re

from fsmcron.agents.causes import BAD_REQUEST, api_trouble, cause_of_error
from fsmcron.agents.records import Record, one_line
from fsmcron.agents.stream import Stream
from fsmcron.agents.task import AgentTask

NOT_LOGGED_IN, BAD_INPUT = 41, 42
# It exits with the HTTP status, modulo 256.
STATUSES = {
    status % 256: status for status in (400, 401, 402, 403, 408, 413, 429, 500, 502, 503, 504, 529)
}
RETRYING = re.compile(r"Attempt \d+ failed(?: with status (\d+))?.*Retrying")
REFUSALS = ("tool_not_registered", "policy_violation", "path_not_in_workspace")
ONE_MODELS_QUOTA = re.compile(r"on this model|per_model|PerModel|limit: \d+, model: ")


class GeminiStream(Stream):
    def __init__(self, task: AgentTask | None = None) -> None:
        super().__init__(task)
        self.is_replying = False

    def exited(self, status: int, stderr: str) -> None:
        said = self.report.detail
        if status == NOT_LOGGED_IN:
            self.fail("auth", said or " ".join(stderr.splitlines()[-2:]))
        elif self.report.cause == "agent_error" and status in STATUSES:
            self.fail(cause_of_error(said, STATUSES[status]), said)
            self.was_rejected = STATUSES[status] in BAD_REQUEST
        if self.report.cause == "usage_limit" and ONE_MODELS_QUOTA.search(f"{said} {stderr}"):
            # Where it chooses the model for itself, only the error names one.
            named = re.search(r"model: (gemini[\w.-]*\w)", stderr)
            model = named[1] if named else (self.report.model or "").lower()
            self.note(limited_model=model if model.startswith("gemini") else None)
        super().exited(status, stderr)

    def _read(self, record: Record) -> None:
        match record["type"]:
            case "stderr" if retry := RETRYING.match(record["line"]):
                self._retrying(*api_trouble(int(retry[1] or 0) or None))
            case "stderr" if record["line"].startswith("MCP issues detected"):
                self.warn("one of its MCP servers did not start; gemini mcp list says which")
            case "error":  # such as a hook's block, or a loop that it has detected
                self._halted(record["message"])
            case "init":
                self.note(conversation=record["session_id"], model=record["model"])
            case "message" if record["role"] == "assistant":
                self._in_reply()
                self.answer.add(record["content"])
            case "tool_use":
                self._in_reply()
                self.answer.set_aside()
                self._called(record["tool_id"], record["tool_name"], record["parameters"])
            case "tool_result":
                self.is_replying = False
                error = record.get("error", {})
                if self._calls[record["tool_id"]][0] != "read_file":
                    self.see_output(f"{record.get('output', '')}\n{error.get('message', '')}")
                if error.get("type") == "stop_execution":
                    self._halted(record["output"])
                elif error.get("message", "").startswith("Tool execution blocked"):
                    self._was_refused(
                        record["tool_id"], f"a hook said: {one_line(error['message'])}"
                    )
                elif error.get("type") in REFUSALS or "Path not in workspace" in str(error):
                    self._was_refused(record["tool_id"])
            case "result":
                error = record.get("error") or {"message": self.halt or "it ended with an error"}
                # Stopped while it was retrying, it says only that it was cancelled.
                was_cut_short = self.retries and _cause(error) == "agent_error"
                if record["status"] != "success" and not was_cut_short:
                    self.fail(_cause(error), error["message"])
                self.finish()
                self.add_tokens(record["stats"]["input_tokens"], record["stats"]["output_tokens"])

    def _in_reply(self) -> None:
        if not self.is_replying:
            self.is_replying = True
            self.answer.end_turn()
            self._replied()

    def _halted(self, said: str) -> None:
        self.halt, self.is_replying = one_line(said), False


def _cause(error: Record) -> str:
    is_limited = error.get("type") == "FatalTurnLimitedError"
    return "max_turns" if is_limited else cause_of_error(error["message"])
