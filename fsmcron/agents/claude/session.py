"""Claude Code on pipes, and the handshake in which it is asked what is in force."""

import json
import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from fsmcron.agents.claude import command, inspection, limits, rules
from fsmcron.agents.claude.stream import ClaudeStream
from fsmcron.agents.claude.user_grants import with_copy
from fsmcron.agents.process import Headless
from fsmcron.agents.records import MISSHAPEN, Record
from fsmcron.agents.refusal import Refusal
from fsmcron.agents.run import Run
from fsmcron.core.values import ACCOUNT_REASONS, SERVICE_REASONS

COST_EVERY_SECONDS = 1.0
# Long enough for the user's SessionStart hooks, and for an MCP server that npx must fetch.
ANSWER_SECONDS = 120.0
TURNS_PAST_BUDGET = 2
# How long it is given to begin the turn that the end of a background task leads to.
WAKE_SECONDS = 2.0
SERVER_POLL_SECONDS = 0.1
# How long a probe waits to see whether servers that the flow does not name will start.
OTHER_SERVERS_SECONDS = 2.0


class Session(Headless):
    """`answers` holds the latest reply to each control request. They can hold secrets.

    `limit` is the cause and detail of the limit at which it was told to halt.
    """

    stream: ClaudeStream

    def __init__(self, run: Run, found: rules.UserSettings) -> None:
        task = run.task
        argv = (command.probe_argv if task.terminal else command.headless_argv)(task, found)
        argv = with_copy(run, found.grants, argv)
        variables = command.environment(task) | command.STATE_EVENTS
        super().__init__(run, argv, variables, ClaudeStream(task))
        self.found, self.echoes, self.is_ready = found, not task.terminal, False
        self.answers: dict[str, Record] = {}
        self.limit: tuple[str, str] | None = None
        self._cost_asked, self._turns_within_budget = time.monotonic(), 0
        self._fork_turns, self._may_wake_until = 0, 0.0
        self._hook_requests: deque[Record] = deque()
        self._is_idle = True

    def send(self, record: Record) -> None:
        assert self.child.stdin is not None
        with suppress(OSError, ValueError):  # it has exited, or its input is closed
            self.child.stdin.write(json.dumps(record).encode() + b"\n")
            self.child.stdin.flush()

    def ask(self, *questions: str) -> bool:
        """False if it ended, or went its own way, without answering."""
        for question in questions:
            self.answers.pop(question, None)
            self._request(question)
        self.wait_for_start()

        def is_answered() -> bool:
            return all(question in self.answers for question in questions)

        if not self._run.loop.wait_until(
            lambda: is_answered() or not self.is_live or self.stream.is_over, ANSWER_SECONDS
        ):
            raise Refusal("spawn", f"claude was not ready within {ANSWER_SECONDS:g} s")
        return is_answered()

    def wait_for_servers(self) -> None:
        task, began = self._run.task, time.monotonic()
        while starting := inspection.starting_servers(self.answers):
            patience = OTHER_SERVERS_SECONDS if task.terminal else 0.0
            if starting & rules.needed_servers(task):
                patience = ANSWER_SECONDS
            if time.monotonic() - began >= patience:
                return
            self._run.loop.wait_until(lambda: not self.is_live, SERVER_POLL_SECONDS)
            if not self.ask("mcp_status"):
                return

    def answer_hooks(self, reply_to: Callable[[Record], Record]) -> None:
        """Claude Code waits for each answer. With an error, or with none, it refuses the call."""
        while self._hook_requests:
            request = self._hook_requests.popleft()
            reply: Record = {"subtype": "error", "error": "fsmcron could not read the request"}
            with suppress(*MISSHAPEN):
                reply = {"subtype": "success", "response": reply_to(request["request"]["input"])}
            reply["request_id"] = request.get("request_id")
            self.send({"type": "control_response", "response": reply})

    def after_tools(self, event: Record) -> Record:
        """The answer to PostToolBatch. A halt here cuts short no tool, and no final answer."""
        self.ask("get_session_cost")
        self._run.report_so_far(self.stream.report)
        is_fork = self.stream.fork is not None and self.stream.is_own_turn(event)
        self._fork_turns += is_fork  # Claude Code limits the main conversation's turns itself
        self.limit = self.limit or self._limit_reached(self._fork_turns if is_fork else 0)
        return {"continue": False, "stopReason": f"fsmcron: {self.limit[1]}"} if self.limit else {}

    def judge_limits(self) -> None:
        """Once it has ended. A subagent that was halted, or that overspent, reports no error."""
        limit = self.limit or limits.reached(self._run, self.stream, 0, wants_more=False)
        if limit and self.stream.report.cause in (None, "agent_error"):
            self.stream.fail(*limit)

    def tick(self) -> None:
        assert self.child.stdin is not None
        # Claude Code counts turns afresh each time that a background task wakes it.
        self.stream.enforce_turns(self._run.task.flow.safety.max_turns)
        now = time.monotonic()
        if not self.stream.is_over:
            self._may_wake_until = now + WAKE_SECONDS if self.stream.report.finished else 0.0
        if self.stream.is_over and self._is_idle and now > self._may_wake_until:
            with suppress(OSError):  # no sooner, as its hooks could then not be answered
                self.child.stdin.close()
        elif now - self._cost_asked > COST_EVERY_SECONDS:
            self._cost_asked = now
            self._request("get_session_cost")
            self._halt_without_hooks()

    def _halt_without_hooks(self) -> None:
        """At `elevated` the user may have switched them off."""
        report = self.stream.report
        if not (limit := self._limit_reached(0)):
            self._turns_within_budget = report.turns
        elif report.turns > self._turns_within_budget + TURNS_PAST_BUDGET:
            self.stream.fail(*limit)

    def _limit_reached(self, turns: int) -> tuple[str, str] | None:
        return limits.reached(self._run, self.stream, turns, wants_more=True)

    def _request(self, question: str) -> None:
        request: Record = {"subtype": question}
        if question == "initialize":
            request["hooks"] = command.callbacks(self._run.task)
        self.send({"type": "control_request", "request_id": question, "request": request})

    def _take(self, record: Record) -> bool:
        match record:
            case {"type": "control_request", "request": {"subtype": "hook_callback"}}:
                self._hook_requests.append(record)
            case {"type": "system", "subtype": "session_state_changed", "state": state}:
                # A task that ended during the last reply leads to a turn after the result.
                self._is_idle = state == "idle"
            case {"type": "control_response"}:
                self._take_answer(record)
            case _:
                return False
        return True

    def _take_answer(self, record: Record) -> None:
        with suppress(*MISSHAPEN):
            question = record["response"]["request_id"]
            answer = self.answers[question] = record["response"].get("response") or {}
            if question == "get_session_cost":
                total = float(re.findall(r"\$(\d+\.\d+)", answer["text"])[0])
                if self.stream.earlier_usd is None:
                    self.stream.earlier_usd = total
                self.stream.see_total(total)
            elif question == "mcp_status":
                self.stream.see_servers(answer["mcpServers"])


def open_session(run: Run, prompt: str) -> Session:
    """A session that has had no prompt: the run's own, or the probe for a run in tmux.

    One that gave a result in place of answers is not `is_ready`. Raises Refusal or CannotResume.
    """
    found = None
    while True:
        session = Session(run, found or rules.UserSettings())
        try:
            if not session.ask(*inspection.questions(run.task)):
                return _unanswered(run, session)
            if found is None:
                found = inspection.user_settings(run.task, session.answers, run.environment)
            if run.task.terminal:  # no check depends on the rules that allow a server's tools
                session.found = session.found._replace(servers=found.servers)
            if found == session.found:
                session.wait_for_servers()
                inspection.check(run.task, prompt, session.answers, session.stderr)
                session.stream.is_locked = inspection.is_locked(session.answers)
                session.is_ready = True
                return session
        except Refusal:
            session.stop()
            raise
        except MISSHAPEN as error:
            session.stop()
            detail = f"claude's answers about itself have changed ({error!r}); {inspection.UPDATE}"
            raise Refusal("incompatible", detail) from None
        session.stop()  # and start again, with the rules that the user's settings call for


def _unanswered(run: Run, session: Session) -> Session:
    if (session.stream.opening or run.loop.stop_signal) and not run.task.terminal:
        return session
    session.stop()
    report = session.stream.report
    if run.task.conversation and report.cause not in SERVICE_REASONS:
        run.cannot_resume(report.detail or session.stderr)
    if run.loop.stop_signal:
        raise Refusal("signal", "it was stopped as it started")
    if report.cause in ACCOUNT_REASONS:
        raise Refusal(report.cause, report.detail)
    raise session.ended_at_start(report.detail or session.stderr)
