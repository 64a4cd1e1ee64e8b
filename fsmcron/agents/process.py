"""An agent's process, and the watch that is kept on a headless one."""

import re
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any

import psutil

from fsmcron.agents.causes import cause_of_error
from fsmcron.agents.records import Record, one_line, record_in
from fsmcron.agents.refusal import Refusal
from fsmcron.agents.run import Run
from fsmcron.agents.stream import Stream
from fsmcron.agents.vendor import vendor
from fsmcron.base.text import ESCAPES
from fsmcron.core.budgets import HALTED
from fsmcron.core.quota import QUOTA
from fsmcron.core.values import ACCOUNT_REASONS

# Less than the keeper's own grace, so that there is time left to report.
STOP_SECONDS = 3.5
REAP_SECONDS = 10.0
# With no work to lose, the account's own backoff does the waiting better than the agent does.
RETRY_SECONDS = 45.0
# Enough for an error that a whole page of usage follows.
STDERR_LINES = 200
LIMITS = ("max_turns", HALTED, QUOTA)
ERROR_LINE = re.compile(
    r"^\W*(\w*error|unknown (arg|option)|invalid)", re.IGNORECASE | re.MULTILINE
)


class Process:
    """The agent, on the adapter's own terminal unless `streams` says otherwise."""

    def __init__(self, run: Run, argv: list[str], env: Mapping[str, str], **streams: Any) -> None:
        self._run, self._name = run, run.task.flow.agent
        try:
            self.child = subprocess.Popen(argv, env=run.environment | dict(env), **streams)
        except FileNotFoundError:
            path = run.environment["PATH"]
            remedy = f"install it with {vendor(run.task.flow.agent).install}"
            detail = f"{argv[0]} is not on PATH, which is {path}; {remedy}"
            raise Refusal("incompatible", detail) from None
        except (OSError, ValueError) as error:
            raise Refusal("spawn", f"{argv[0]}: {error}") from None

    @property
    def is_live(self) -> bool:
        """Whether it is running, and is meant to be."""
        return self.child.poll() is None and not self._run.loop.stop_signal

    def send_signal(self, number: int) -> None:
        """To the agent itself, since bubblewrap passes none on."""
        if self.child.poll() is None:
            with suppress(psutil.Error):
                process = psutil.Process(self.child.pid)
                while process.name() == "bwrap" and (children := process.children()):
                    process = min(children, key=psutil.Process.create_time)
                process.send_signal(number)

    def stop(self) -> int:
        """End it if it has not ended, and return its exit status."""
        self.send_signal(signal.SIGTERM)
        if not self._run.loop.wait_until(lambda: self.child.poll() is not None, STOP_SECONDS):
            self.send_signal(signal.SIGKILL)
            self.child.kill()
        status = self.child.wait()
        deadline = time.monotonic() + 0.5  # something that it left behind may hold its pipes
        while self._run.loop.pump(0) and time.monotonic() < deadline:
            pass
        return status

    def never_started(self) -> Refusal:
        seconds = self._run.task.start_seconds
        return Refusal("spawn", f"{self._name} did not start within {seconds:g} s")

    def ended_at_start(self, said: str) -> Refusal:
        """It never looked at the prompt, so any other would have fared the same."""
        error = ERROR_LINE.search(said)
        words = one_line(said[error.start() :] if error else "\n".join(said.splitlines()[-3:]))
        if (cause := cause_of_error(words)) in ACCOUNT_REASONS:
            return Refusal(cause, words)
        agent = vendor(self._run.task.flow.agent)
        return Refusal(
            "incompatible",
            f"{self._name} ended as it started: {words or 'it said nothing'}; put that right, or "
            f"{agent.how_to_update}",
        )


class Headless(Process):
    """An agent on pipes, whose records feed `stream`. With no `prompt`, its stdin stays open."""

    def __init__(
        self,
        run: Run,
        argv: list[str],
        env: Mapping[str, str],
        stream: Stream,
        prompt: str | None = None,
    ) -> None:
        with TemporaryFile() as file:
            file.write((prompt or "").encode())
            file.seek(0)
            stdin = subprocess.PIPE if prompt is None else file
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            super().__init__(run, argv, env, stdin=stdin, **pipes)
        self.stream, self.has_spoken, self.echoes = stream, False, True
        self._stderr: deque[bytes] = deque(maxlen=STDERR_LINES)
        self._over_at: float | None = None
        self._troubled_at = 0.0
        self._gives_up = False
        assert self.child.stdout and self.child.stderr
        run.loop.read_lines(self.child.stdout.fileno(), self._on_line)
        run.loop.read_lines(self.child.stderr.fileno(), self._on_stderr)

    @property
    def stderr(self) -> str:
        return re.sub(ESCAPES, "", b"\n".join(self._stderr).decode(errors="replace")).strip()

    def stop(self) -> int:
        status = super().stop()
        for pipe in filter(None, (self.child.stdout, self.child.stderr)):
            self._run.loop.forget(pipe.fileno())
        return status

    def wait_for_start(self) -> None:
        seconds = self._run.task.start_seconds
        if not self._run.loop.wait_until(lambda: self.has_spoken or not self.is_live, seconds):
            self.stop()
            raise self.never_started()

    def supervise(self, on_tick: Callable[[], None] = lambda: None) -> int:
        """Wait for its end, or bring that about. Returns the status to exit with."""
        self.wait_for_start()
        while self.is_live:
            self._run.show("working")
            self._run.report_so_far(self.stream.report)
            on_tick()
            if self._gives_up or (self.stream.report.cause in LIMITS and not self._over_at):
                report = self.stream.report
                self.stop()
                self.stream.fail(report.cause or "agent_error", report.detail)
                return 1
            if self._over_at and time.monotonic() - self._over_at > REAP_SECONDS:
                self.stream.warn(f"{self._name} did not exit after its result, and was ended")
                self.stop()
                return 0
            self._run.loop.pump()
        status = self.stop()
        if not self._run.loop.stop_signal:
            self.stream.exited(status, self.stderr)
            if status >= 0 and not self.has_spoken and not self.stream.report.cause:
                refusal = self.ended_at_start(self.stderr)
                self.stream.fail(refusal.cause, refusal.detail)
        return status

    def _on_line(self, line: bytes) -> None:
        record = record_in(line)
        self.has_spoken |= record is not None
        if record is not None and self._take(record):
            return
        if self.echoes:
            self._run.echo(line)
        if record is not None:
            self._feed(record)

    def _take(self, record: Record) -> bool:
        """Whether the record is meant for the adapter alone, and has been dealt with."""
        return False

    def _feed(self, record: Record) -> None:
        stream, now = self.stream, time.monotonic()
        retries = stream.retries
        stream.feed(record)
        self._over_at = (self._over_at or now) if stream.is_over else None
        if not retries:
            self._troubled_at = now
        elif stream.retries > retries and now - self._troubled_at > RETRY_SECONDS:
            self._gives_up = stream.report.cause in ACCOUNT_REASONS and not stream.report.turns

    def _on_stderr(self, line: bytes) -> None:
        self._stderr.append(line[:2000])
        self._feed({"type": "stderr", "line": line[:2000].decode(errors="replace")})
        if self.echoes:
            self._run.echo(line)
