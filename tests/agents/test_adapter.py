"""The adapter by itself, given the task that a keeper would hand it."""

import subprocess
import sys

import pytest

from fsmcron.agents.task import HostRun, Terminal
from tests.agents.adapter import Adapter
from tests.agents.live import Live
from tests.support.mock_api import bash, script
from tests.support.releases import use_changed_copy
from tests.support.world import wait_for


def into_first_run(world):
    folder, live = world.home / "runs/r1", world.home / "live/r1.1"
    return HostRun(str(folder), str(live), Terminal(str(world.home / "tmux.sock"), "job-r1-1"))


def test_an_agent_that_never_starts_fails_at_the_deadline_and_is_ended(world, agents):
    (world.bin / "claude").unlink()
    world.script("claude", "exec sleep 600")
    report = Adapter(agents, "hi", start_seconds=0.5).report()
    assert (report["cause"], report["detail"]) == ("spawn", "claude did not start within 0.5 s")
    assert not world.processes()


def test_a_missing_agent_gets_a_plain_message(world, agents):
    world.env["PATH"] = f"{world.root}/tmp"
    world.prefix = []
    assert "claude is not on PATH" in Adapter(agents, "hi").report()["detail"]


def test_a_fork_knows_the_original_and_pays_only_for_itself(world, agents):
    agents.flow("first", prompt=script("The original answer."))
    original = world.run("first")["conversation"]
    report = Adapter(agents, script("Forked."), fork=original).report()
    assert (report["answer"], report["cost_usd"]) == ("Forked.", 0.005)
    assert report["conversation"] != original
    assert "The original answer." in str(agents.api.turns[-1]["body"])


@pytest.mark.usefixtures("tmux")
def test_a_job_lands_in_its_hosts_conversation_only_once_that_is_idle(world, agents):
    host = Live(agents, script(bash("ls") | {"after": "go"}, "The host's answer."))
    wait_for(lambda: agents.api.turns, "the host's first call")
    job = Adapter(agents, script("FSMCRON-FAILED: job"), into=into_first_run(world))
    wait_for(lambda: "idle" in job.facts().get("detail", ""), "the job to wait")
    agents.api.release("go")
    report, row = job.report(), host.row()
    assert (report["answer"], report.get("cost_usd")) == ("FSMCRON-FAILED: job", None)
    assert report["gave_up"] == "FSMCRON-FAILED: job"
    assert report["conversation"] == row["conversation"]
    assert ["FAILED: job" in str(turn["body"]) for turn in agents.api.turns] == [False, False, True]
    assert (row["outcome"], row["answer"]) == ("succeeded", "The host's answer.")
    assert row["cost_usd"] == 0.015


@pytest.mark.usefixtures("tmux")
def test_a_job_whose_host_ends_first_runs_headless_on_a_fork(world, agents):
    host = Live(agents, script({"after": "never", "text": "Never said."}))
    wait_for(lambda: agents.api.turns, "the host's first call")
    conversation = wait_for(lambda: host.facts()["report"].get("conversation"))
    job = Adapter(agents, script("Alone."), into=into_first_run(world), fork=conversation)
    wait_for(lambda: "idle" in job.facts().get("detail", ""), "the job to wait")
    world.cli("kill", "job")
    report = job.report()
    assert (report["answer"], report["cost_usd"]) == ("Alone.", 0.005)
    assert "Never said." in str(agents.api.turns[-1]["body"])


def test_a_handler_that_waits_does_not_leave_the_loop_blocked_on_what_it_has_read():
    program = """
import os
from fsmcron.agents.loop import Loop
loop, heard = Loop(), []
for reader, writer in (os.pipe(), os.pipe()):
    os.write(writer, b"line\\n")
    loop.read_lines(reader, lambda line: (heard.append(line), loop.pump(0)))
loop.pump()
print(len(heard))
"""
    assert subprocess.check_output([sys.executable, "-c", program], timeout=60) == b"2\n"


FOURTH_AGENT = """
from fsmcron.agents.transcript import Piece
from fsmcron.agents.vendor import Invocation, Vendor
from fsmcron.core.values import Report


class Parrot(Vendor):
    title, tested_version, install = "Parrot", "1.0.0", "pip install parrot"
    key_variables = child_variables = folder_variables = project_settings = ()
    needs_sandbox_to_read = False

    def user_settings(self, environment):
        return []

    def login_files(self, environment):
        return []

    def perform(self, run, prompt):
        run.echo(b'{"type": "squawk"}')
        return 0, Report(finished=True, answer=prompt, turns=1)

    def preview(self, task, prompt, environment):
        return Invocation(["parrot", prompt])

    def readiness(self, flow, environment):
        return iter(())

    def transcript(self, record):
        yield Piece("text", "Squawk!")

    def reopen(self, run):
        raise NotImplementedError


VENDOR = Parrot()
"""


def test_a_fourth_agent_is_one_new_folder(world):
    world.script("parrot", "echo 1.0.0")
    world.flow("talk", agent="parrot", prompt="hello")
    assert "agent: 'parrot' is not one of claude, codex" in world.cli("validate", status=1).stdout
    (folder := use_changed_copy(world) / "agents/parrot").mkdir()
    (folder / "__init__.py").write_text(FOURTH_AGENT)
    assert world.run("talk")["answer"] == "hello"
    assert "Squawk!" in world.cli("logs", "talk").stdout
    assert world.lines("run", "talk", "--dry-run")[0]["argv"] == ["parrot", "hello"]
    assert "parrot 1.0.0 is at" in world.cli("doctor", status=None).stdout
