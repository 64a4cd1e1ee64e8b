"""Claude Code's records. Its headless stream and its transcript file have the same messages."""

import glob
import os
import re
from contextlib import suppress
from typing import Any

from fsmcron.agents.claude import SCHEDULING_TOOLS, rules
from fsmcron.agents.stream import MISSHAPEN, Record, Stream, api_trouble, record_in
from fsmcron.flow.spec import Safety

CAUSES = {
    "authentication_failed": "auth",
    "rate_limit": "usage_limit",
    "billing_error": "usage_limit",
    "server_error": "unreachable",
    "overloaded": "unreachable",
}
LIMITS = {"error_max_turns": "max_turns", "error_max_budget_usd": "budget"}
INPUT_TOKENS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
INLINE_REFUSAL = re.compile(r'permission check failed for pattern "!?`*(.*?)`*":', re.DOTALL)
TRANSCRIPT_TAIL_BYTES = 256 * 1024


class ClaudeStream(Stream):
    """`earlier_usd` is what the conversation had cost before this run, which its totals include."""

    def __init__(self, safety: Safety | None = None) -> None:
        super().__init__()
        self._safety = safety or Safety()
        self.opening: Record = {}
        self.earlier_usd: float | None = None
        self._results_usd = 0.0
        self._has_background_tasks = False
        self._message: str | None = None
        self._error: str | None = None
        self._command_failure: tuple[str, str] | None = None

    @property
    def is_over(self) -> bool:
        return self.report.finished and not self._has_background_tasks

    def see_total(self, usd: float) -> None:
        """The conversation's running total, which is all there is to go by between results."""
        if self.earlier_usd is not None and not (self.is_over and self._results_usd):
            own = max(usd - self.earlier_usd, self.report.cost_usd or 0.0)
            self.note(cost_usd=round(own, 6))

    def see_saved_total(self, config_folder: str) -> None:
        """Even when a signal ends it, Claude Code saves the total in its transcript."""
        name = glob.escape(f"{self.report.conversation}.jsonl")
        for path in glob.glob(f"{glob.escape(config_folder)}/projects/*/{name}"):
            with suppress(OSError, *MISSHAPEN), open(path, "rb") as file:
                file.seek(max(os.fstat(file.fileno()).st_size - TRANSCRIPT_TAIL_BYTES, 0))
                saved = record_in([line for line in file if b'"cost-state"' in line][-1])
                self.see_total((saved or {})["totalCostUSD"])

    def _read(self, record: Record) -> None:
        match record["type"], record.get("subtype"):
            case "system", "init":
                self.opening = record
                self.note(finished=False, conversation=record["session_id"])
                self.note(model=record["model"], cli_version=record["claude_code_version"])
            case "system", "api_retry":
                self._retrying(*api_trouble(record.get("error_status")))
            case "system", "background_tasks_changed":
                self._has_background_tasks = bool(record["tasks"])
            case "system", "permission_denied":
                self._was_refused(record["tool_use_id"])
            case "rate_limit_event", _:
                self._see_limit(record["rate_limit_info"])
            case "assistant", _:
                self._assistant(record)
            case "user", _:
                self._tool_results(record)
            case "result", _:
                self._result(record)

    def _assistant(self, record: Record) -> None:
        message = record["message"]
        is_main = not record.get("parent_tool_use_id")
        if record.get("local_command_outcome", {}).get("kind") == "failed":
            self._command_failure = command_failure(message["content"][0]["text"])
        elif record.get("error"):
            self._error = record["error"] if is_main else self._error
            about = record.get("api_error_params") or record.get("apiErrorParams") or {}
            self._see_limit(about.get("rate_limit_info", {}))
        elif is_main and message["model"] != "<synthetic>" and message["id"] != self._message:
            self._message, self._error = message["id"], None
            self._replied()
            self.note(model=message["model"])
        for block in message["content"]:
            if block["type"] == "tool_use":
                self._called(block["id"], block["name"], block["input"])

    def _tool_results(self, record: Record) -> None:
        for meta in record.get("tool_result_meta", ()):
            decision = meta.get("permission_decision", {}).get("decision")
            if decision == "reject" or meta.get("refused_by"):
                self._was_refused(meta["id"])
        for block in record["message"]["content"]:
            is_error = isinstance(block, dict) and block.get("is_error")
            if is_error and (
                record.get("toolDenialKind")
                or str(block["content"]).startswith("<tool_use_error>Error: No such tool")
            ):
                self._was_refused(block["tool_use_id"])

    def _see_limit(self, limit: Record) -> None:
        if limit.get("status") == "rejected":
            self.note(resets_at=limit.get("resetsAt"))

    def _result(self, record: Record) -> None:
        said = record.get("result") or "; ".join(record.get("errors") or ())
        if self._command_failure:
            self.fail(*self._command_failure)
        elif record["is_error"]:
            cause = LIMITS.get(record["subtype"]) or CAUSES.get(self._error or "", "agent_error")
            self.fail(cause, said or record["subtype"])
        else:
            self.note(cause=None, detail="", answer=said)
            if (self.report.denied or "").startswith("AskUserQuestion("):
                self.fail("needs_person", "it had a question, and a headless run has nobody to ask")
        self.note(finished=True)
        with suppress(*MISSHAPEN):
            self._charge(record)
        for denial in record.get("permission_denials", ()):
            if denial["tool_use_id"] in self._calls:
                self._was_refused(denial["tool_use_id"])
            else:  # a subagent's call that the stream did not show
                self.warn(self._refusal(denial["tool_name"], denial["tool_input"]))

    def _charge(self, result: Record) -> None:
        if "model_usage_since_last_result" not in result:
            self.note(cost_usd=round(result["total_cost_usd"] - (self.earlier_usd or 0.0), 6))
            return
        used = result["model_usage_since_last_result"].values()
        self._results_usd += sum(model["costUSD"] for model in used)
        # A command that runs wholly in a subagent makes no turn of the main conversation.
        turns = self.report.turns or int(bool(used))
        self.note(cost_usd=round(self._results_usd, 6), turns=turns)
        self.add_tokens(
            sum(model.get(kind, 0) for model in used for kind in INPUT_TOKENS),
            sum(model["outputTokens"] for model in used),
        )

    def _remedy(self, tool: str, arguments: Any) -> str:
        return _how_to_allow(tool, arguments, self._safety)


def command_failure(said: str) -> tuple[str, str]:
    """The cause and detail for a slash command that failed before the model was called."""
    if refused := INLINE_REFUSAL.search(said):
        remedy = _how_to_allow("Bash", {"command": refused[1]}, Safety())
        return "tool_denied", f"the command's inline `{refused[1]}` was refused; {remedy}"
    return "agent_error", said


def _how_to_allow(tool: str, arguments: Any, safety: Safety) -> str:
    if tool in SCHEDULING_TOOLS:
        return "scheduled runs use fsmcron wakeup or fsmcron's MCP tools instead"
    wanted = [e for e in rules.entries_for(tool, arguments) if e not in safety.allowed_tools]
    if safety.tier == "elevated" or tool in safety.allowed_tools:
        return "a deny rule or a hook in your settings forbids it"
    if not wanted:
        return "no entry can allow it: see your deny rules, and avoid > and $VARIABLES in commands"
    entries = ", ".join(f'"{entry}"' for entry in wanted)
    return f"to allow it, add {entries} to safety.allowed_tools"
