"""What a conversation in tmux is doing, going by its hooks and its transcript."""

import json
import re
import time
from contextlib import suppress

from msgspec import structs

from fsmcron.agents.claude import errors, limits
from fsmcron.agents.claude.stream import ClaudeStream, command_failure
from fsmcron.agents.readiness import output_of
from fsmcron.agents.records import MISSHAPEN, Record, RecordFile, describe_call
from fsmcron.agents.reopened import OPEN
from fsmcron.agents.run import Run
from fsmcron.agents.run_files import TRANSCRIPT_FILE
from fsmcron.base.text import ESCAPES
from fsmcron.core.values import Activity

INTERRUPTED = "its turn was interrupted, and it has been told nothing since"
QUESTION = "it has asked a question"
BACKGROUND = "waiting for its background tasks"
# What a command says if it runs in a subagent, which no hook announces.
FORKED = "Running in the background"
TASK_NOTICE = "<task-notification>"
COMMAND_ERROR = re.compile("<local-command-stderr>(.*)</local-command-stderr>", re.DOTALL)
COMMAND_OUTPUT = re.compile("<local-command-stdout>(.*)</local-command-stdout>", re.DOTALL)
# The transcript's other records are Claude Code's own bookkeeping.
KEPT = (
    "assistant",
    "user",
    "informational",
    "local_command",
    "queued_command",
    "hook_stopped_continuation",
)
TRANSCRIPT_LAG_SECONDS = 2.0
INPUT_TOKENS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Conversation:
    """`prompts` counts the messages that it has taken.

    `command_output` is what a slash command printed, where no model has been called.
    """

    def __init__(self, run: Run, earlier_usd: float) -> None:
        self._run, self.stream = run, ClaudeStream(run.task)
        self.stream.earlier_usd = self._total_usd = earlier_usd
        self.stream.note(cost_usd=0.0)
        self.activity: Activity = "starting"
        self.detail, self.since = "", time.monotonic()
        self.has_started = self.has_background_tasks = False
        self.prompts = self._replies = 0
        self.command_output: str | None = None
        self._closings: list[str] = []
        self._counted: str | None = None
        self._tokens: dict[str, tuple[int, int]] = {}
        self._transcript: RecordFile | None = None
        self._copy = run.open_file(TRANSCRIPT_FILE)

    @property
    def is_idle(self) -> bool:
        return self.activity == "finished" or self.has_background_tasks

    def become(self, activity: Activity, detail: str = "") -> None:
        if activity != self.activity:
            self.since = time.monotonic()
        self.activity, self.detail = activity, detail
        if self._run.task.is_reopened and activity in ("finished", "failed"):
            activity, detail = "waiting", detail or OPEN
        self._run.show(activity, detail)

    def fail(self, cause: str, detail: str) -> None:
        self.stream.fail(cause, detail)
        self.has_background_tasks = False
        self.become("failed", detail)

    def see(self, event: Record) -> None:
        self.catch_up()
        is_halted = self.stream.report.cause in limits.CAUSES
        match event["hook_event_name"]:
            case "SessionStart":
                self._started(event)
            case "UserPromptSubmit" if is_halted and event["prompt"].startswith(TASK_NOTICE):
                pass  # the news that a subagent was halted does not lift the limit
            case "UserPromptSubmit":
                self.prompts += 1
                self.resume_work()
            case "PermissionRequest" if event["tool_name"] == "AskUserQuestion":
                self.become("waiting", QUESTION)
            case "PermissionRequest":
                call = describe_call(event["tool_name"], event["tool_input"])
                self.become("waiting", f"it asks permission for {call}")
            case "PreToolUse" if self.activity == "finished" and not event.get("agent_id"):
                self.resume_work()
            case "PostToolBatch" if self.stream.is_own_turn(event):
                self._replies += 1
            case "Stop":
                self._stopped(event)
            case "StopFailure":
                said = event.get("last_assistant_message") or "its turn failed"
                self.fail(errors.cause_of(event.get("error"), said), said)

    def resume_work(self) -> None:
        self.has_background_tasks = False
        self.stream.note(finished=False, cause=None, detail="")
        self.become("working")

    def see_status(self, status: Record) -> None:
        """The status line's input. A total that falls has been reset, as by /clear."""
        total = status["cost"]["total_cost_usd"]
        if total < self._total_usd and self._counted not in (None, status["session_id"]):
            self.stream.earlier_usd = -(self.stream.report.cost_usd or 0.0)
        self._total_usd, self._counted = total, status["session_id"]
        self.stream.see_total(total)
        self.stream.note(cli_version=status["version"], model=status["model"]["id"])
        self.stream.see_windows(status.get("rate_limits") or {}, "used_percentage", "resets_at")

    def limit_reached(self, *, wants_more: bool, is_own: bool = True) -> tuple[str, str] | None:
        turns = self._replies if is_own else 0
        return limits.reached(self._run, self.stream, turns, wants_more=wants_more)

    def catch_up(self) -> None:
        """The transcript lags the hooks, so it adds detail and never undoes what they have said."""
        for record in self._transcript.read() if self._transcript else ():
            kind = record.get("attachment", {}).get("type") or record.get("subtype")
            if (kind or record.get("type")) in KEPT:
                self._copy.write(json.dumps(record, ensure_ascii=False).encode(errors="replace"))
                self._copy.write(b"\n")
                was = self.stream.report
                self.stream.feed(record)
                with suppress(*MISSHAPEN):
                    self._count_tokens(record["message"])
                self.stream.report = structs.replace(
                    self.stream.report, finished=was.finished, cause=was.cause, detail=was.detail
                )
            said = COMMAND_ERROR.match(str(record.get("content")))
            if said and not self.stream.report.turns:
                self.fail(*command_failure(said[1]))
            if said := COMMAND_OUTPUT.match(str(record.get("content"))):
                self._command_printed(re.sub(ESCAPES, "", said[1]))

    def settle(self) -> None:
        """Put the answer in the report, once the transcript has all that the hooks have told of."""

        def has_caught_up() -> bool:
            self.catch_up()
            last_words = "".join(self._closings[-1:]).strip().rpartition("\n")[2]
            return last_words in self.stream.answer.text

        # A run that is being stopped has only a moment left in which to report.
        patience = 0.0 if self._run.loop.stop_signal else TRANSCRIPT_LAG_SECONDS
        if not self._run.loop.wait_until(has_caught_up, patience):  # it may keep no transcript
            self.stream.note(turns=max(self.stream.report.turns, self._replies))
            for closing in self._closings:
                if closing not in self.stream.answer.text:
                    self.stream.answer.end_turn()
                    self.stream.answer.add(closing)
        self._closings.clear()
        if self.stream.report.finished:
            self.stream.finish()

    def status(self) -> str | None:
        """busy, idle or waiting, in Claude Code's own opinion. It is slow to ask."""
        with suppress(*MISSHAPEN):
            listing = output_of(["claude", "agents", "--json"], self._run.environment)
            for session in json.loads(listing or ""):
                if session.get("sessionId") == self.stream.report.conversation:
                    return str(session["status"])
        return None

    def close(self) -> None:
        self.settle()
        self._copy.close()

    def _started(self, event: Record) -> None:
        if not self._transcript or self._transcript.path != event["transcript_path"]:
            is_old = event.get("source") != "startup"
            self._transcript = RecordFile(event["transcript_path"], from_end=is_old)
        self.stream.note(conversation=event["session_id"])
        if not self.has_started:
            self.has_started = True
            self.become("starting")

    def _count_tokens(self, reply: Record) -> None:
        """Each block of a reply comes with the count so far."""
        usage, before = reply["usage"], self._tokens.get(reply["id"], (0, 0))
        now = sum(usage.get(kind) or 0 for kind in INPUT_TOKENS), usage["output_tokens"]
        self.stream.add_tokens(now[0] - before[0], now[1] - before[1])
        self._tokens[reply["id"]] = now

    def _command_printed(self, said: str) -> None:
        if not said.startswith(FORKED):
            self.command_output = said
        elif self.activity == "starting":
            self.has_background_tasks = True
            self.become("working", BACKGROUND)

    def _stopped(self, event: Record) -> None:
        self._replies += 1
        if self.activity == "failed":
            return
        self._closings.append(event.get("last_assistant_message") or "")
        self.has_background_tasks = bool(
            event.get("background_tasks") or event.get("session_crons")
        )
        if self.has_background_tasks:
            self.become("working", BACKGROUND)
        else:
            self.stream.note(finished=True)
            self.become("finished")
