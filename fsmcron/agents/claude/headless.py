"""Claude Code on pipes. It is asked what is in force, and only then given the prompt."""

import json
import re
import time
from collections.abc import Callable
from contextlib import suppress

from fsmcron.agents.channel import Channel, Peer
from fsmcron.agents.claude import command, inspection, rules
from fsmcron.agents.claude.guard import Guard
from fsmcron.agents.claude.stream import ClaudeStream
from fsmcron.agents.process import Headless
from fsmcron.agents.run import Run
from fsmcron.agents.stream import MISSHAPEN, Record, Refusal
from fsmcron.agents.task import AgentTask
from fsmcron.core.values import Report

COST_EVERY_SECONDS = 1.0
# Long enough for the user's SessionStart hooks, and for an MCP server that npx must fetch.
ANSWER_SECONDS = 120.0
SERVER_POLL_SECONDS = 0.1


class Session(Headless):
    """`answers` holds the latest reply to each control request. They can hold secrets."""

    stream: ClaudeStream

    def __init__(self, run: Run, argv: list[str], found: rules.UserSettings) -> None:
        super().__init__(run, argv, command.ENVIRONMENT, ClaudeStream(run.task.flow.safety))
        self.found = found
        self.answers: dict[str, Record] = {}
        self._cost_asked = time.monotonic()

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
            lambda: is_answered() or not self.is_live or self.stream.report.finished, ANSWER_SECONDS
        ):
            raise Refusal("spawn", f"claude was not ready within {ANSWER_SECONDS:g} s")
        return is_answered()

    def wait_for_servers(self) -> None:
        deadline = time.monotonic() + ANSWER_SECONDS
        while inspection.is_starting(self._run.task, self.answers) and time.monotonic() < deadline:
            self._run.loop.wait_until(lambda: not self.is_live, SERVER_POLL_SECONDS)
            if not self.ask("mcp_status"):
                return

    def tick(self) -> None:
        assert self.child.stdin is not None
        # Claude Code counts turns afresh each time that a background task wakes it.
        self.stream.enforce_turns(self._run.task.flow.safety.max_turns)
        if self.stream.report.finished:
            with suppress(OSError):
                self.child.stdin.close()
        elif time.monotonic() - self._cost_asked > COST_EVERY_SECONDS:
            self._cost_asked = time.monotonic()
            self._request("get_session_cost")

    def _request(self, question: str) -> None:
        self.send(
            {"type": "control_request", "request_id": question, "request": {"subtype": question}}
        )

    def _take(self, record: Record) -> bool:
        if record.get("type") != "control_response":
            return False
        with suppress(*MISSHAPEN):
            question = record["response"]["request_id"]
            answer = self.answers[question] = record["response"].get("response") or {}
            if question == "get_session_cost":
                total = float(re.findall(r"\$(\d+\.\d+)", answer["text"])[0])
                if self.stream.earlier_usd is None:
                    self.stream.earlier_usd = total
                self.stream.see_total(total)
        return True


def open_session(
    run: Run, argv_for: Callable[[AgentTask, rules.UserSettings], list[str]], *, echoes: bool
) -> tuple[Session, bool]:
    """A session that has had no prompt, and whether it is ready for one. Raises Refusal."""
    found, has_looked = rules.UserSettings(), False
    while True:
        session = Session(run, argv_for(run.task, found), found)
        session.echoes = echoes
        try:
            if not session.ask(*inspection.QUESTIONS):
                has_worked = session.stream.report.finished and not session.stream.report.cause
                if not run.task.conversation or run.loop.stop_signal or has_worked:
                    return session, False
                session.stop()
                run.start_afresh(session.stream.report.detail or session.stderr)
                continue
            if not has_looked:
                has_looked = True
                found = inspection.user_settings(run.task, session.answers, run.environment)
            if found == session.found:
                session.wait_for_servers()
                inspection.check(run.task, session.answers, session.stderr)
                return session, True
        except Refusal:
            session.stop()
            raise
        session.stop()  # and start again, with the rules that the user's settings call for


def perform(run: Run, prompt: str) -> tuple[int, Report]:
    session, is_ready = open_session(run, command.headless_argv, echoes=True)
    approving_hooks = inspection.approving_hooks(run.task, prompt, session.answers, run.environment)
    guard = Guard(run.task, session.found, approving_hooks)

    def on_hook(event: Record, peer: Peer) -> None:
        with suppress(*MISSHAPEN):
            peer.send(guard.reply(event))
        peer.close()  # with no reply, the call is refused

    try:
        if is_ready:
            inspection.check_guard(run.task, session.answers)
            inspection.check_command(prompt, session.answers)
        with Channel(run.loop, run.task.folder, on_hook):
            if is_ready:
                session.send({"type": "user", "message": {"role": "user", "content": prompt}})
            status = session.supervise(session.tick)
    finally:
        session.stop()
    if not is_ready and session.stream.opening and not session.stream.report.cause:
        inspection.check_afterwards(run.task, prompt, session.stream.opening)
    session.stream.see_saved_total(command.config_folder(run.environment))
    return status, session.stream.report
