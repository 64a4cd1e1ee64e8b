"""Claude Code in tmux. It never exits, and ignores its own limits, so the adapter does both."""

import re
import signal
import time
from contextlib import suppress
from math import inf

from fsmcron.agents.causes import api_trouble
from fsmcron.agents.channel import Channel, Peer
from fsmcron.agents.claude import command, config_folder, inspection
from fsmcron.agents.claude.conversation import INTERRUPTED, Conversation
from fsmcron.agents.claude.guard import Guard
from fsmcron.agents.claude.messenger import Messenger
from fsmcron.agents.claude.pane import Box, Pane, box_on, lines_on
from fsmcron.agents.claude.pushes import pushes_in
from fsmcron.agents.claude.session import Session, open_session
from fsmcron.agents.claude.stream import LOCAL_COMMAND
from fsmcron.agents.claude.user_grants import with_copy
from fsmcron.agents.process import RETRY_SECONDS, Process
from fsmcron.agents.prompt import slash_command, unknown_command
from fsmcron.agents.records import MISSHAPEN, Record, one_line
from fsmcron.agents.run import Run
from fsmcron.core.values import Report
from fsmcron.schedule.notation import format_duration

LOOK_EVERY_SECONDS = 0.5
# While it works, a timer on the screen changes every second.
STILL_SECONDS = 2.0
# The status line, which alone knows the cost, is told of a reply this much later.
COST_LAG_SECONDS, BUSY_COST_LAG_SECONDS = 0.6, 3.0
REPLIES_NEAR = 50
# No hook or record tells of retries; the spinner's line does.
RETRYING = re.compile(r"\W (?:.*?\b([45]\d\d)\b)?.* · retrying in .* · attempt \d+/\d+", re.I)


def perform(run: Run, prompt: str) -> tuple[int, Report]:
    probe = open_session(run, prompt)
    probe.stop()
    return Interactive(run, prompt, probe).perform()


class Interactive:
    def __init__(self, run: Run, prompt: str, probe: Session) -> None:
        assert run.task.terminal is not None
        self._run, self._prompt, self._probe = run, prompt, probe
        self._pane = Pane(run.task.terminal, run.environment)
        self._conversation = Conversation(run, probe.stream.earlier_usd or 0.0)
        self._conversation.stream.is_locked = probe.stream.is_locked
        self._conversation.stream.note(warnings=probe.stream.report.warnings)
        self._messenger = Messenger(run.loop, self._pane, self._conversation)
        approving_hooks = inspection.approving_hooks(prompt, probe.answers, run.environment)
        self._guard = Guard(run.task, probe.found, approving_hooks)
        self._has_sandbox = run.task.has_sandbox
        self._unsent = None if command.fits_in_argv(prompt) else prompt
        self._screen, self._asked_about = "", ""
        self._checked_usd: float | None = 0.0
        self._trouble: tuple[str, str] | None = None
        self._turns_seen = 0
        self._drawn = self._looked = self._attended = self._untroubled = time.monotonic()

    def perform(self) -> tuple[int, Report]:
        run, conversation = self._run, self._conversation
        status_line = inspection.own_status_line(self._probe.answers)
        argv = command.interactive_argv(run.task, self._probe.found, self._prompt, status_line)
        argv = with_copy(run, self._probe.found.grants, argv)
        with Channel(run.loop, run.task.folder, self._on_request):
            self._process = Process(run, argv, command.environment(run.task))
            while self._process.is_live and not self._is_time_to_close():
                run.loop.pump()
                conversation.catch_up()
                self._messenger.tick()
                run.report_so_far(conversation.stream.report)
            was_closed, outcome = self._process.is_live, conversation.stream.report
            last_words = "" if was_closed else " ".join(lines_on(self._pane.screen())[-3:])
            status = self._process.stop()
        stream = conversation.stream
        stream.note(finished=outcome.finished, cause=outcome.cause, detail=outcome.detail)
        conversation.close()
        stream.see_saved(config_folder(run.environment))
        run.check_resumed(stream)
        if self._trouble and not outcome.finished and not outcome.cause:
            stream.fail(*self._trouble)
        if outcome.finished and (limit := conversation.limit_reached(wants_more=False)):
            stream.fail(*limit)
        if not conversation.has_started:
            stream.exited(status, last_words)
            if not was_closed and not run.loop.stop_signal and conversation.activity == "starting":
                raise self._process.ended_at_start(last_words)
        return int(bool(stream.report.cause)) if was_closed else status, stream.report

    def _on_request(self, request: Record, peer: Peer) -> None:
        if "steer" in request or "job" in request:
            self._messenger.take(request, peer)
            return
        with suppress(*MISSHAPEN):
            peer.send(self._reply(request))
        peer.close()

    def _reply(self, event: Record) -> Record:
        conversation, name = self._conversation, event.get("hook_event_name")
        if "cost" in event:
            conversation.see_status(event)
            return {}
        conversation.see(event)
        if name == "PreToolUse":
            objection = self._guard.reply(event)
            is_refused = (
                objection and objection["hookSpecificOutput"]["permissionDecision"] == "deny"
            )
            if is_refused and event.get("agent_id"):  # the transcript leaves subagents out
                conversation.stream.refused(
                    event["tool_use_id"], event["tool_name"], event["tool_input"]
                )
            if objection and not is_refused and event["tool_name"] == "Bash" and self._has_sandbox:
                self._run.sandbox.asked = tuple(pushes_in(event["tool_input"]["command"]))
            return objection
        if name in ("PostToolBatch", "UserPromptSubmit") and self._has_sandbox:
            self._run.sandbox.asked = ()
        if name == "PostToolBatch":
            if self._run.task.flow.safety.max_cost_usd or self._is_near_a_budget():
                self._wait_for_cost()
            if limit := conversation.limit_reached(
                wants_more=True, is_own=conversation.stream.is_own_turn(event)
            ):
                conversation.fail(*limit)
                return {"continue": False, "stopReason": f"fsmcron: {limit[1]}"}
        return {}

    def _is_near_a_budget(self) -> bool:
        """The cost lags the replies. It is worth waiting for only if a few could cross one."""
        report = self._conversation.stream.report
        budget = self._run.budgets.tightest(report.cost_usd)
        per_reply = (report.cost_usd or inf) / max(report.turns, 1)
        return budget is not None and budget.left < REPLIES_NEAR * per_reply

    def _wait_for_cost(self) -> None:
        loop, stream = self._run.loop, self._conversation.stream
        loop.wait_until(lambda: loop.stop_signal, COST_LAG_SECONDS)
        loop.wait_until(
            lambda: loop.stop_signal or stream.report.cost_usd != self._checked_usd,
            BUSY_COST_LAG_SECONDS,
        )
        self._checked_usd = stream.report.cost_usd

    def _is_time_to_close(self) -> bool:
        conversation, now = self._conversation, time.monotonic()
        if now - self._looked < LOOK_EVERY_SECONDS:
            return False
        self._looked = now
        self._look(now)
        if conversation.activity in ("starting", "working") or self._run.task.is_reopened:
            return False
        if self._pane.is_attached():
            self._attended = now
            return False
        if conversation.activity == "waiting":
            limit = self._run.task.flow.safety.wait_seconds
            if not limit or now - max(conversation.since, self._attended) < limit:
                return False
            conversation.fail(
                "needs_person",
                f"nobody came within {format_duration(limit)}: {conversation.detail}",
            )
        elif now - conversation.since < COST_LAG_SECONDS:
            return False
        # A queued message, or a Stop hook of the user's, can carry a turn on.
        if conversation.activity == "finished" and conversation.status() == "busy":
            return False
        while self._run.loop.pump(0):
            pass
        is_over = conversation.activity == "failed" or (
            conversation.is_idle and not self._messenger.is_busy
        )
        return is_over and not self._pane.is_attached()

    def _look(self, now: float) -> None:
        """Learn from the screen what no hook tells: start-up dialogs, Esc, and an approval."""
        conversation = self._conversation
        self._undo_suspend()
        if (screen := self._pane.screen()) != self._screen:
            self._screen, self._drawn = screen, now
        box, lines = box_on(screen), lines_on(screen)
        is_still = now - self._drawn > STILL_SECONDS
        self._look_for_retries(now, lines)
        if conversation.activity == "waiting":
            has_closed = box is not Box.ABSENT and now - conversation.since > STILL_SECONDS
            if (
                has_closed
                and conversation.detail != INTERRUPTED
                and self._ask_once() not in ("", "waiting")
            ):
                self._asked_about = ""
                conversation.become("working" if conversation.prompts else "starting")
        elif conversation.activity == "starting":
            self._look_at_start(now, box, lines, is_still)
        elif conversation.activity == "working" and is_still:
            status = self._ask_once()
            if status == "waiting":
                conversation.become("waiting", "a dialog is open")
            elif (
                status == "idle"
                and conversation.activity == "working"
                and not conversation.has_background_tasks
            ):
                self._turn_was_cut()

    def _turn_was_cut(self) -> None:
        """It is idle, and no hook has told of its turn's end."""
        if halt := self._conversation.stream.halt:
            self._conversation.fail("agent_error", halt)
        else:
            self._conversation.become("waiting", INTERRUPTED)

    def _look_for_retries(self, now: float, lines: list[str]) -> None:
        retry = next(filter(None, map(RETRYING.match, lines)), None)
        # The line is gone while each try is under way, so only a reply ends the trouble.
        turns, self._turns_seen = self._turns_seen, self._conversation.stream.report.turns
        if self._conversation.activity != "working" or self._turns_seen > turns:
            self._trouble = None
        if not self._trouble:
            self._untroubled = now
        if not retry or self._conversation.activity != "working":
            return
        self._trouble = api_trouble(int(retry[1] or 0) or None)
        if now - self._untroubled > RETRY_SECONDS and not self._conversation.stream.report.turns:
            self._conversation.fail(*self._trouble)

    def _ask_once(self) -> str | None:
        """Its own account of its status, or "" if it has been asked about this very screen."""
        if self._screen == self._asked_about:
            return ""
        self._asked_about = self._screen
        return self._conversation.status()

    def _look_at_start(self, now: float, box: Box, lines: list[str], is_still: bool) -> None:
        conversation, name = self._conversation, slash_command(self._prompt)
        if name and any(f"Unknown command: /{name}" in line for line in lines):
            refusal = unknown_command(name, inspection.commands(self._probe.answers))
            conversation.fail(refusal.cause, refusal.detail)
        elif conversation.stream.halt:
            conversation.fail("agent_error", conversation.stream.halt)
        elif conversation.command_output is not None and is_still and self._ask_once() == "idle":
            conversation.stream.note(
                finished=True, detail=one_line(conversation.command_output) or LOCAL_COMMAND
            )
            conversation.become("finished")
        elif box is Box.ABSENT and lines and is_still:
            conversation.become("waiting", f"claude shows a start-up dialog: {lines[0]}")
        elif conversation.has_started and self._run.task.is_reopened and box is not Box.ABSENT:
            conversation.become("finished")
        elif conversation.has_started and self._unsent and box is Box.EMPTY:
            prompt, self._unsent = self._unsent, None
            if error := self._messenger.say(f"Task: {prompt}"):
                conversation.fail("agent_error", f"the prompt was not sent: {error}")
        elif now - conversation.since > self._run.task.start_seconds and (is_still or not lines):
            refusal = self._process.never_started()
            conversation.fail(refusal.cause, refusal.detail)

    def _undo_suspend(self) -> None:
        """After Ctrl-Z there is no shell to type `fg` in."""
        if any("has been suspended" in line for line in lines_on(self._screen)[-3:]):
            self._process.send_signal(signal.SIGCONT)
