"""Claude Code's records. Its headless stream and its transcript file have the same messages."""

import glob
import os
import re
from contextlib import suppress
from typing import Any

from fsmcron.agents.answer import Answer
from fsmcron.agents.causes import BAD_REQUEST, api_trouble
from fsmcron.agents.claude import advice, errors
from fsmcron.agents.claude.closed_paths import why_denied
from fsmcron.agents.claude.guard import CLOSED, SIGNATURE
from fsmcron.agents.claude.transcript import is_from_a_person, text_of
from fsmcron.agents.records import MISSHAPEN, Record, RecordFile, describe_call, one_line, record_in
from fsmcron.agents.stream import Stream
from fsmcron.agents.task import AgentTask
from fsmcron.core import quota
from fsmcron.flow.spec import Safety

WINDOWS = {"five_hour": quota.FIVE_HOURS, "seven_day": quota.WEEK}
LIMITS = {"error_max_turns": "max_turns", "error_max_budget_usd": "budget"}
INPUT_TOKENS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
INLINE_REFUSAL = re.compile(r'permission check failed for pattern "!?`*(.*?)`*":', re.DOTALL)
TRANSCRIPT_TAIL_BYTES = 256 * 1024
# A turn that ends for any other reason was cut short, though its result is called a success.
WHOLE_TURNS = (None, "completed", "stop_hook_prevented")
HOOK_STOPPED = "a hook stopped it before it had finished"
LOCAL_COMMAND = "claude runs that command by itself"
CUT_REPLY = "Output token limit hit"
STOP_HOOK_FEEDBACK = "Stop hook feedback:"
STOP_HOOK_OVERRULED = "A hook blocked the turn from ending"
FORK_LAUNCH = re.compile(r'<forked-skill-launch>.*?"agentId":"(\w+)"')
DENY_RULE = re.compile(r"has been denied\.$|denied by your permission settings|deny rule")


class ClaudeStream(Stream):
    """`earlier_usd` is what the conversation had cost before this run, which its totals include.

    If it `is_locked`, an organization's policy heeds no allow rules but its own.

    A prompt that is a command with `context: fork` is run by a subagent, whose id is `fork`. Its
    turns and its end are the run's own, though Claude Code calls even its failure a success.
    """

    def __init__(self, task: AgentTask | None = None) -> None:
        super().__init__(task)
        self._safety = task.flow.safety if task else Safety()
        self.opening: Record = {}
        self.earlier_usd: float | None = None
        self.is_locked = False
        self.fork: str | None = None
        self.ended_tasks: set[str] = set()
        self._has_fork_failed = False
        self._results_usd, self._is_charged = 0.0, False
        self._is_cut = self._was_told = False
        self._stop_hook_said = ""
        self._has_background_tasks = False
        self._message: str | None = None
        self._error: str | None = None
        self._error_said = ""
        self._command_failure: tuple[str, str] | None = None

    @property
    def is_over(self) -> bool:
        return self.report.finished and not self._has_background_tasks

    @property
    def _is_unanswered(self) -> bool:
        return (self.report.denied or "").startswith("AskUserQuestion(")

    def is_own_turn(self, event: Record) -> bool:
        """Whether a hook's event tells of a turn that counts toward `max_turns`."""
        return event.get("agent_id") in (None, self.fork)

    def see_total(self, usd: float) -> None:
        """The conversation's running total, which is all there is to go by between results."""
        if self.earlier_usd is not None and not (self.is_over and self._is_charged):
            own = max(usd - self.earlier_usd, self.report.cost_usd or 0.0)
            self.note(cost_usd=round(own, 6))

    def see_windows(self, windows: Record, used: str, resets: str, scale: float = 1) -> None:
        """The stream and the status line have the same figures, in fields of different names."""
        found = ((minutes, windows.get(name) or {}) for name, minutes in WINDOWS.items())
        self.see_quota(
            (minutes, it[used] * scale, it[resets]) for minutes, it in found if used in it
        )

    def see_saved(self, config_folder: str) -> None:
        """Only its transcript has the cost after a signal, and the words of a hook that halts."""
        name = glob.escape(f"{self.report.conversation}.jsonl")
        for path in glob.glob(f"{glob.escape(config_folder)}/projects/*/{name}"):
            with suppress(OSError), open(path, "rb") as file:
                file.seek(max(os.fstat(file.fileno()).st_size - TRANSCRIPT_TAIL_BYTES, 0))
                lines = file.readlines()
                with suppress(*MISSHAPEN):
                    self.see_total(_last(lines, b'"cost-state"')["totalCostUSD"])
                if self.report.detail == HOOK_STOPPED:
                    self.feed(_last(lines, b'"hook_stopped_continuation"'))
                    self.note(detail=self.halt)
            if self.fork:
                self._see_fork(f"{path.removesuffix('.jsonl')}/subagents/agent-{self.fork}.jsonl")
        if self.fork and self.report.cause:
            # The main conversation knows nothing of the job, so it could not go on with it.
            self.note(conversation=None)

    def see_servers(self, servers: list[Record]) -> None:
        for server in servers:
            if server["status"] == "failed":
                self.warn(f"the MCP server {server['name']} did not start")

    def _see_fork(self, transcript: str) -> None:
        fork = ClaudeStream()
        for record in RecordFile(transcript, from_end=False).read():
            fork.feed(record)
        own, its = self.report, fork.report
        self.note(turns=max(own.turns, its.turns), tool_calls=max(own.tool_calls, its.tool_calls))
        self.note(gave_up=own.gave_up or fork.answer.gave_up)
        if fork._error and own.cause not in ("budget", "max_turns"):
            self.fail(errors.cause_of(fork._error, fork._error_said), fork._error_said)
            self.note(resets_at=its.resets_at, limited_model=its.limited_model, answer="")
        elif fork.halt and not own.cause:
            self.fail("agent_error", fork.halt)

    def _read(self, record: Record) -> None:
        match record["type"], record.get("subtype"):
            case "system", "init":
                self.opening = record
                self.note(finished=False, conversation=record["session_id"])
                self.note(model=record["model"], cli_version=record["claude_code_version"])
                self.see_servers(record.get("mcp_servers", []))
                for error in record.get("plugin_errors", ()):
                    self.warn(f"the plugin {error['plugin']}: {one_line(error['message'])}")
            case "system", "api_retry":
                cause, detail = api_trouble(record.get("error_status"))
                self._retrying(errors.API_ERRORS.get(record.get("error", ""), cause), detail)
            case "system", "informational":
                self._see_notice(record)
            case "attachment", _:
                self._see_attachment(record["attachment"])
            case "system", "background_tasks_changed":
                self._has_background_tasks = bool(record["tasks"])
            case "system", "task_started" if not self._message and not self.fork:
                self.fork = record["task_id"] if record["description"].startswith("/") else None
            case "system", "local_command" if not self._message:
                if launch := FORK_LAUNCH.search(record["content"]):
                    self.fork = launch[1]
            case "system", "task_notification":
                self.ended_tasks.add(record["task_id"])
                if record["task_id"] == self.fork:
                    self._has_fork_failed = record["status"] != "completed"
            case "rate_limit_event", _:
                self._see_limit(record["rate_limit_info"])
            case "assistant", _:
                self._assistant(record)
            case "user", _:
                self._user(record)
                self._tool_results(record)
            case "result", _:
                self._result(record)

    def _assistant(self, record: Record) -> None:
        message = record["message"]
        is_main = not record.get("parent_tool_use_id")
        self._is_charged = False  # a subagent can spend after the last result
        if record.get("local_command_outcome", {}).get("kind") == "failed":
            self._command_failure = command_failure(message["content"][0]["text"])
        elif record.get("error"):
            about = record.get("api_error_params") or record.get("apiErrorParams") or {}
            if is_main:
                self._error, self._error_said = record["error"], text_of(message)
                status = errors.status_in(self._error_said)
                self.was_rejected = status in BAD_REQUEST or self._error == "invalid_request"
                if self._error == "rate_limit" and (models := errors.models_in(self._error_said)):
                    self.note(limited_model=models)
                self._see_limit(about.get("rate_limit_info", {}))
        elif is_main and message["model"] != "<synthetic>":
            self._see_reply(message)
        for block in message["content"]:
            if block["type"] == "tool_use":
                self._called(block["id"], block["name"], block["input"])

    def _see_reply(self, message: Record) -> None:
        """Each block of a reply comes in a record of its own."""
        is_new = message["id"] != self._message
        if is_new:
            self._message, self._error = message["id"], None
            self._replied()
            self.note(model=message["model"])
        if is_new and self._was_told:
            self.answer = Answer()
        elif is_new and not self._is_cut:
            self.answer.end_turn()
        for block in message["content"]:
            if block["type"] == "text":
                self.answer.add(block["text"] if is_new or self._is_cut else f"\n{block['text']}")
            elif block["type"] == "tool_use":
                self.answer.set_aside()
        if is_new:
            self._was_told = False
        if any(block["type"] in ("text", "tool_use") for block in message["content"]):
            self._is_cut = False

    def _user(self, record: Record) -> None:
        said = text_of(record["message"])
        if record.get("parent_tool_use_id"):
            return
        if is_from_a_person(record):
            self._was_told, self.fork = True, None
            if self._is_unanswered:  # its dialog was closed, and this is the answer
                self.note(denied=None)
        elif said.startswith(CUT_REPLY):
            self._is_cut = True
        elif said.startswith(STOP_HOOK_FEEDBACK):
            self._stop_hook_said = said.removeprefix(STOP_HOOK_FEEDBACK)

    def _see_notice(self, notice: Record) -> None:
        said = notice["content"]
        if said.startswith(STOP_HOOK_OVERRULED):
            self.halt = f"a Stop hook never let it finish: {one_line(self._stop_hook_said)}"
        elif notice.get("prevent_continuation") or notice.get("preventContinuation"):
            self.halt = one_line(said.partition("Original prompt:")[0])

    def _see_attachment(self, attachment: Record) -> None:
        if attachment["type"] == "queued_command" and is_from_a_person(attachment):
            self._was_told, self.fork = True, None
        elif (
            attachment["type"] == "hook_stopped_continuation" and attachment["hookEvent"] != "Stop"
        ):
            said = one_line(attachment["message"])
            self.halt = f"the hook {attachment['hookName']} stopped it: {said}"

    def _tool_results(self, record: Record) -> None:
        refused = {
            meta["id"]
            for meta in record.get("tool_result_meta", ())
            if meta.get("permission_decision", {}).get("decision") == "reject"
            or meta.get("refused_by")
        }
        for block in record["message"]["content"]:
            if not isinstance(block, dict):
                continue
            if self._calls.get(block.get("tool_use_id", ""), ("",))[0] == "Bash":
                self.see_output(text_of(block))
            if not block.get("is_error"):
                continue
            id, said = block["tool_use_id"], text_of(block)
            if said.startswith("<tool_use_error>Error: No such tool"):
                self._was_refused(id, advice.why_missing(self._calls[id][0], said))
            elif id in refused or record.get("toolDenialKind"):
                self._was_refused(id, self._other_refusal(id, said))

    def _other_refusal(self, id: str, said: str) -> str:
        """Why a call was refused, if that was not for the tier."""
        if CLOSED in said:
            return one_line(said.partition(CLOSED)[2])
        if SIGNATURE in said:
            return ""
        if re.match(r"\w+:\S+ hook", said):
            return one_line(said)
        if self._policy and (why := why_denied(self._policy, str(self._calls[id][1]))):
            return why
        if self._safety.denied_tools and DENY_RULE.search(said):
            return "safety.denied_tools, or a deny rule in your settings, forbids it"
        is_push = self._safety.tier == "standard" and "push" in str(self._calls[id][1])
        return advice.FORBIDDEN if DENY_RULE.search(said) and not is_push else ""

    def _see_limit(self, limit: Record) -> None:
        if limit.get("status") == "rejected":
            family = errors.limited_family(limit.get("rateLimitType", ""))
            self.note(resets_at=limit.get("resetsAt"), limited_model=family)
        # Without these, the event itself has a figure for one window, once that is nearly used.
        windows = limit.get("unifiedWindows") or {limit["rateLimitType"]: limit}
        self.see_windows(windows, "utilization", "resetsAt", scale=100)

    def _result(self, record: Record) -> None:
        said = record.get("result") or "; ".join(record.get("errors") or ())
        with suppress(*MISSHAPEN):
            self._charge(record)
        if self._command_failure:
            self.fail(*self._command_failure)
        elif reason := record.get("startup_failure_reason"):
            self.fail(*errors.startup_failure(reason, said))
        elif record["is_error"] or self._has_fork_failed:
            cause = LIMITS.get(record["subtype"]) or errors.cause_of(self._error, said)
            self.fail(cause, said or record["subtype"])
        else:
            self._succeeded(record, said)
        self.finish()
        for denial in record.get("permission_denials", ()):
            if denial["tool_use_id"] in self._calls:
                self._was_refused(denial["tool_use_id"])
            else:  # a subagent's call that the stream did not show
                self.warn(self._refusal(denial["tool_name"], denial["tool_input"]))
        if not self.report.cause and self._is_unanswered:
            self.fail("needs_person", "it had a question, and a headless run has nobody to ask")

    def _succeeded(self, result: Record, said: str) -> None:
        self.note(cause=None, detail="")
        if not self.report.turns:
            self.note(detail=one_line(said) or LOCAL_COMMAND)
        elif not self._message:  # a subagent did it all
            self.answer.add(said)
        if call := result.get("deferred_tool_use"):
            self.halt = f"a PreToolUse hook deferred {describe_call(call['name'], call['input'])}"
        elif (ending := result.get("terminal_reason")) not in WHOLE_TURNS and not self.halt:
            self.halt = HOOK_STOPPED if ending == "hook_stopped" else f"it ended early: {ending}"

    def _charge(self, result: Record) -> None:
        if "model_usage_since_last_result" not in result:
            turns = self.report.turns or (0 if result["is_error"] else result["num_turns"])
            self.note(turns=turns)
            self.note(cost_usd=round(result["total_cost_usd"] - (self.earlier_usd or 0.0), 6))
            return
        used = result["model_usage_since_last_result"].values()
        self._results_usd += sum(model["costUSD"] for model in used)
        self._is_charged = bool(self._results_usd)
        # A command that runs wholly in a subagent makes no turn of the main conversation.
        turns = self.report.turns or int(bool(used))
        self.note(cost_usd=round(self._results_usd, 6), turns=turns)
        self.add_tokens(
            sum(model.get(kind, 0) for model in used for kind in INPUT_TOKENS),
            sum(model["outputTokens"] for model in used),
        )

    def _remedy(self, tool: str, arguments: Any) -> str:
        return advice.how_to_allow(tool, arguments, self._safety, is_locked=self.is_locked)


def command_failure(said: str) -> tuple[str, str]:
    """The cause and detail for a slash command that failed before the model was called."""
    if refused := INLINE_REFUSAL.search(said):
        remedy = advice.how_to_allow("Bash", {"command": refused[1]}, Safety())
        return "tool_denied", f"the command's inline `{refused[1]}` was refused; {remedy}"
    return "agent_error", said


def _last(lines: list[bytes], sign: bytes) -> Record:
    return next(filter(None, (record_in(line) for line in reversed(lines) if sign in line)), {})
