"""Gemini's records."""

import re

from fsmcron.agents.stream import Record, Stream, api_trouble, cause_of_status

NOT_LOGGED_IN, BAD_INPUT = 41, 42
# It exits with the HTTP status, modulo 256.
STATUSES = {status % 256: status for status in (401, 403, 429, 500, 502, 503, 504, 529)}
RETRYING = re.compile(r"Attempt \d+ failed(?: with status (\d+))?.*Retrying")
REFUSALS = ("tool_not_registered", "policy_violation", "path_not_in_workspace")


class GeminiStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._is_replying = False
        self._answer: list[str] = []

    def exited(self, status: int, stderr: str) -> None:
        said = self.report.detail
        if status == NOT_LOGGED_IN:
            self.fail("auth", said or " ".join(stderr.splitlines()[-2:]))
        elif self.report.cause == "agent_error" and status in STATUSES:
            self.fail(cause_of_status(STATUSES[status]), said)
        super().exited(status, stderr)

    def _read(self, record: Record) -> None:
        match record["type"]:
            case "stderr" if retry := RETRYING.match(record["line"]):
                self._retrying(*api_trouble(int(retry[1] or 0) or None))
            case "init":
                self.note(conversation=record["session_id"], model=record["model"])
            case "message" if record["role"] == "assistant":
                self._in_reply()
                self._answer.append(record["content"])
            case "tool_use":
                self._in_reply()
                self._called(record["tool_id"], record["tool_name"], record["parameters"])
            case "tool_result":
                self._is_replying = False
                error = record.get("error", {})
                if error.get("type") in REFUSALS or "Path not in workspace" in str(error):
                    self._was_refused(record["tool_id"])
            case "result":
                self.note(finished=True, answer="".join(self._answer))
                error = record.get("error") or {"message": "it ended with an error"}
                # Stopped while it was retrying, it says only that it was cancelled.
                was_cut_short = self.retries and _cause(error) == "agent_error"
                if record["status"] != "success" and not was_cut_short:
                    self.fail(_cause(error), error["message"])
                self.add_tokens(record["stats"]["input_tokens"], record["stats"]["output_tokens"])

    def _in_reply(self) -> None:
        if not self._is_replying:
            self._is_replying, self._answer = True, []
            self._replied()


def _cause(error: Record) -> str:
    if error.get("type") == "FatalTurnLimitedError":
        return "max_turns"
    if re.search("API key not valid|API_KEY_INVALID|UNAUTHENTICATED", error["message"]):
        return "auth"
    if re.search("[Qq]uota", error["message"]):
        return "usage_limit"
    return "unreachable" if "fetch failed" in error["message"] else "agent_error"
