"""One run, as its adapter sees it: what was asked, and how to tell the keeper what happened."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import msgspec

from fsmcron.agents import environment
from fsmcron.agents.budget import DailyBudgets
from fsmcron.agents.loop import Loop
from fsmcron.agents.records import one_line
from fsmcron.agents.refusal import CannotResume, Refusal
from fsmcron.agents.rights import Rights, all_mount_points, sandbox_obstacle
from fsmcron.agents.run_files import ANSWER_FILE, EARLIER_ANSWER_FILE, TRANSCRIPT_FILE
from fsmcron.agents.stream import Stream
from fsmcron.agents.task import AgentTask
from fsmcron.agents.vendor import vendor
from fsmcron.base.errors import UserError
from fsmcron.base.limits import EXCERPT_CHARS
from fsmcron.core.values import Activity, Report
from fsmcron.flow.secrets import masked_in, secrets_in
from fsmcron.keeper import journal
from fsmcron.keeper.output import Output, mask
from fsmcron.sandbox.session import Sandbox, scratch_folder

# The keeper reads the answer in the journal for failure patterns, which concern only its end.
REPORTED_ANSWER_CHARS = 256 * 1024


class Run:
    sandbox: Sandbox

    def __init__(self, task: AgentTask) -> None:
        self.task, self.loop = task, Loop()
        self.environment = environment.agent_environment(os.environ, task.pass_env)
        path = self.environment.get("PATH", os.defpath)
        self.environment["PATH"] = environment.path_with_fsmcron(path, task.folder)
        self.budgets, self.cleanup = DailyBudgets(task), ExitStack()
        self.warnings: list[str] = []
        self._told: dict[str, object] = {}
        self._credentials = masked_in({name: os.environ.get(name, "") for name in task.masked})
        self._secrets = secrets_in({n: os.environ[n] for n in task.pass_env if n in os.environ})
        with suppress(OSError):
            os.replace(f"{task.folder}/{ANSWER_FILE}", f"{task.folder}/{EARLIER_ANSWER_FILE}")

    @contextmanager
    def confined(self) -> Iterator[None]:
        """Give the task its policy, and open its sandbox if it has one. Raises Refusal."""
        task, agent = self.task, vendor(self.task.flow.agent)
        if task.flow.safety.tier == "elevated":
            yield
            return
        if why := sandbox_obstacle(task, self.environment):
            raise Refusal("sandbox", why)
        with self.cleanup as stack:
            try:
                scratch = stack.enter_context(scratch_folder())
                rights = Rights(task, self.environment, os.getcwd(), scratch, self.budgets.log)
                self.sandbox = rights.sandbox()
                if task.has_sandbox:
                    stack.enter_context(self.sandbox.opened(all_mount_points, agent.mount_points))
            except (UserError, OSError) as error:
                raise Refusal("spawn", f"its rights could not be set: {error}") from None
            self.task = msgspec.structs.replace(task, policy=self.sandbox.policy)
            yield

    def check_resumed(self, stream: Stream) -> None:
        """A conversation that the API rejects would fail every later run too."""
        is_hopeless = stream.was_rejected and stream.report.cause == "agent_error"
        if self.task.conversation and is_hopeless and not stream.report.turns:
            self.cannot_resume(stream.report.detail)

    def cannot_resume(self, why: str) -> None:
        """Have the run start afresh, unless it is being stopped."""
        if not self.loop.stop_signal:
            raise CannotResume(why)

    def start_afresh(self, why: str) -> None:
        conversation, why = self.task.conversation, one_line(why)
        self.warnings.append(f"started afresh, as {conversation} could not be resumed: {why}")
        self.task = msgspec.structs.replace(self.task, resume=None, fork=None)

    def echo(self, line: bytes) -> None:
        """Add a line to the run's output."""
        with suppress(OSError):
            sys.stdout.buffer.write(line + b"\n")
            sys.stdout.buffer.flush()

    def open_file(self, name: str) -> Output:
        return Output(f"{self.task.folder}/{name}", self.task.output_bytes, self._credentials)

    def show(self, activity: Activity, detail: str = "") -> None:
        self._tell(activity=activity, detail=mask(detail, self._credentials))

    def report_so_far(self, report: Report) -> None:
        """So that a run that is lost has still been charged."""
        self._report(msgspec.structs.replace(report, answer="", finished=False))

    def finish(self, report: Report) -> None:
        if report.cause == "auth" and (remedy := self._about_keys()):
            report = msgspec.structs.replace(report, detail=f"{report.detail}; {remedy}")
        if report.cause in ("budget", "max_turns") and (self.task.round or self.task.review):
            detail = f"{report.detail}, counting only what earlier steps had left of the limit"
            report = msgspec.structs.replace(report, detail=detail)
        self._report(report)
        if report.answer:
            self._append(ANSWER_FILE, report.answer)
        if report.cause and self.task.terminal:
            self._append(TRANSCRIPT_FILE, f"fsmcron: {report.detail}\n")

    def _about_keys(self) -> str | None:
        """The remedy for a failed login, where that is a key. A cloud's service takes none."""
        agent, given = vendor(self.task.flow.agent), self.environment
        keys = [name for name in agent.keys_read(given) if given.get(name)]
        uses_cloud = any(given.get(name) for name in agent.login_variables if "_USE_" in name)
        if keys and not uses_cloud:
            return f"the run was given a key in {' and '.join(keys)}, so replace that key"
        withheld = environment.withheld_keys(self.task.flow.agent, os.environ, self.task.pass_env)
        return environment.how_to_pass(withheld[0]) if withheld else None

    def _append(self, name: str, text: str) -> None:
        with suppress(OSError):
            file = self.open_file(name)
            file.write(text.encode(errors="replace"))
            file.close()

    def _report(self, report: Report) -> None:
        hidden = self._credentials
        masked = msgspec.structs.replace(
            report,
            answer=mask(report.answer, hidden)[-REPORTED_ANSWER_CHARS:],
            detail=mask(report.detail, hidden),
            denied=report.denied and mask(report.denied, hidden),
            gave_up=report.gave_up and mask(report.gave_up, self._secrets)[:EXCERPT_CHARS],
            marker=report.marker and mask(report.marker, self._secrets)[:EXCERPT_CHARS],
            warnings=tuple(mask(each, hidden) for each in (*self.warnings, *report.warnings)),
        )
        self._tell(report=msgspec.to_builtins(masked), answered=report.turns > 0)

    def _tell(self, **facts: object) -> None:
        if news := {name: fact for name, fact in facts.items() if self._told.get(name) != fact}:
            with suppress(OSError):  # on a full disk, it is told again next time
                journal.append_to(self.task.journal, **news)
                self._told |= news
