"""Type messages into a live conversation: a person's `steer`, and the prompts of its own jobs."""

import time
from dataclasses import dataclass, field
from math import inf

import msgspec

from fsmcron.agents.answer import Answer
from fsmcron.agents.channel import Peer
from fsmcron.agents.claude.conversation import QUESTION, Conversation
from fsmcron.agents.claude.pane import Box, Pane, box_on
from fsmcron.agents.loop import Loop
from fsmcron.agents.records import Record
from fsmcron.core.values import Report

# Time for a dialog that was already on its way to be drawn.
SETTLE_SECONDS = 0.3
PASTE_SECONDS = 10.0
RECEIPT_SECONDS = 10.0
NO_RECEIPT = "it was typed in, but the agent has not taken it"


@dataclass
class Job:
    """`before` and `hosts_answer` are the host's own, from when the job's prompt was typed."""

    peer: Peer
    prompt: str
    give_up_at: float
    before: Report | None = None
    hosts_answer: Answer = field(default_factory=Answer)


class Messenger:
    def __init__(self, loop: Loop, pane: Pane, conversation: Conversation) -> None:
        self._loop, self._pane, self._conversation = loop, pane, conversation
        self._steers: list[tuple[Peer, Record]] = []
        self._jobs: list[Job] = []

    @property
    def is_busy(self) -> bool:
        return bool(self._steers or self._jobs)

    def take(self, request: Record, peer: Peer) -> None:
        if "steer" in request:
            self._steers.append((peer, request))
        else:
            give_up_at = time.monotonic() + (request.get("within_seconds") or inf)
            self._jobs.append(Job(peer, request["job"], give_up_at))

    def tick(self) -> None:
        while self._steers:
            peer, request = self._steers.pop(0)
            error = self._close_question() if request.get("is_reply") else None
            error = error or self.say(f"Message from the user: {request['steer']}")
            peer.close({"error": error} if error else {})
        if self._jobs and self._is_dealt_with(self._jobs[0]):
            self._jobs.pop(0).peer.close()

    def say(self, message: str) -> str | None:
        """Why it was not sent, if it was not. Its opening words keep it from being a command."""
        conversation = self._conversation
        if not conversation.has_started:
            return "it is still starting, or at a start-up dialog"
        # Hooks go unanswered until Enter, so no new tool call can bring up a dialog.
        time.sleep(SETTLE_SECONDS)
        if (box := box_on(self._pane.screen())) is not Box.EMPTY:
            return str(box.value)
        # The space keeps Enter from completing an @name or continuing a backslash.
        self._pane.paste(f"{message} ")
        deadline = time.monotonic() + PASTE_SECONDS
        while (box := box_on(self._pane.screen())) is Box.EMPTY and time.monotonic() < deadline:
            time.sleep(0.02)
        if box is not Box.DRAFT:
            return "the text did not reach its input box, so Enter was not pressed"
        self._pane.press_enter()
        prompts = conversation.prompts
        if not self._loop.wait_until(lambda: conversation.prompts > prompts, RECEIPT_SECONDS):
            return NO_RECEIPT
        return None

    def _close_question(self) -> str | None:
        """Its dialog takes only keys, so the answer follows as a message. No other is closed."""
        conversation, pane = self._conversation, self._pane
        if conversation.activity != "waiting" or conversation.detail != QUESTION:
            return "it has no question open"
        pane.press_escape()
        self._loop.wait_until(lambda: box_on(pane.screen()) is not Box.ABSENT, PASTE_SECONDS)
        return None

    def _is_dealt_with(self, job: Job) -> bool:
        conversation = self._conversation
        if job.before is not None:
            if conversation.activity not in ("finished", "failed") and not conversation.is_idle:
                return False
            self._answer(job, job.before)
            return True
        if not job.peer.is_open or time.monotonic() > job.give_up_at:
            return True
        if conversation.activity == "failed":
            return True
        if conversation.is_idle and (box := box_on(self._pane.screen())) is not Box.ABSENT:
            if box is Box.DRAFT:  # a person's, which they may yet send
                return not self._pane.is_attached()
            return self._deliver(job)
        return False

    def _deliver(self, job: Job) -> bool:
        conversation = self._conversation
        # A queued message starts a turn that no hook announces.
        is_busy = conversation.status() == "busy"
        if self._loop.wait_until(lambda: not conversation.is_idle, SETTLE_SECONDS) or is_busy:
            return False
        conversation.settle()
        before, job.hosts_answer = conversation.stream.report, conversation.stream.answer
        conversation.stream.answer = Answer()
        conversation.stream.note(denied=None)
        error = self.say(f"A job that you scheduled is due: {job.prompt}")
        if error in (None, NO_RECEIPT):  # once Enter is pressed, it must not also run headless
            job.peer.send({"delivered": True})
        if error:
            conversation.stream.answer = job.hosts_answer
            conversation.stream.note(denied=before.denied)
            return True
        job.before = before
        return False

    def _answer(self, job: Job, before: Report) -> None:
        """The turn's verdict is the job's and its cost the host's, whose own verdict stands."""
        conversation = self._conversation
        time.sleep(SETTLE_SECONDS)  # for the transcript
        conversation.settle()
        now, answer = conversation.stream.report, conversation.stream.answer
        report = msgspec.structs.replace(
            now,
            finished=True,
            answer="" if now.cause else answer.text,
            gave_up=answer.gave_up,
            marker=answer.marker,
            warnings=now.warnings[len(before.warnings) :],
            cost_usd=None,
            input_tokens=None,
            output_tokens=None,
            turns=now.turns - before.turns,
            tool_calls=now.tool_calls - before.tool_calls,
        )
        job.peer.send({"report": msgspec.to_builtins(report)})
        conversation.stream.answer, conversation.stream.halt = job.hosts_answer, ""
        conversation.stream.note(answer=before.answer, gave_up=before.gave_up, denied=before.denied)
        conversation.stream.note(marker=before.marker)
        if now.cause and before.finished:
            conversation.stream.note(finished=True, cause=None, detail="")
            conversation.become("finished")
