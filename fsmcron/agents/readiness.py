"""Is a flow's agent ready to run here? For `doctor`; no model is called."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec

from fsmcron.agents.environment import (
    agent_directory,
    agent_environment,
    how_to_pass,
    withheld_keys,
)
from fsmcron.agents.task import TASK_FILE, AgentTask, Terminal
from fsmcron.agents.vendor import vendor
from fsmcron.base.children import module_command
from fsmcron.base.home import Home
from fsmcron.core.values import Report
from fsmcron.flow.spec import Flow
from fsmcron.keeper import journal

ANSWER_SECONDS = 30
# Longer than the adapter waits, so that it is the one to end a slow agent and to say why.
HANDSHAKE_SECONDS = 400


class Finding(NamedTuple):
    ok: bool
    what: str
    remedy: str = ""


def checkup(
    flow: Flow,
    environment: Mapping[str, str],
    pass_env: tuple[str, ...] = (),
    *,
    starts_it: bool = True,
) -> list[Finding]:
    """`environment` is what a run would inherit, and `pass_env` is that of config.json.

    If it `starts_it`, that is in the flow's directory, where the agent runs the project's hooks.
    """
    if not flow.is_agent:
        return []
    agent, cli = flow.agent, vendor(flow.agent)
    passed = (*pass_env, *flow.context.pass_env, *flow.context.env)
    kept = agent_environment(environment, passed)
    program = which(agent, path=kept.get("PATH", os.defpath))
    if not program:
        remedy = f"install it with {cli.install}, or put it on the daemon's PATH"
        return [Finding(False, f"{agent} is not on PATH", remedy)]
    version = installed_version(agent, kept)
    if not version:
        remedy = f"run {program} --version with the daemon's PATH; it may need node"
        fault = Finding(False, f"{program} does not start", remedy)
        return [fault, *(_handshake(flow, environment, passed) if starts_it else ())]
    what = f"{agent} {version} is at {program}"
    if version != cli.tested_version:
        what += f"; fsmcron was tested with {cli.tested_version}"
    findings = [Finding(True, what)]
    withheld = withheld_keys(agent, environment, passed)
    for finding in cli.readiness(flow, kept):
        if withheld and finding.what == login(agent, False).what:
            finding = finding._replace(remedy=f"{finding.remedy}; or: {how_to_pass(withheld[0])}")
        findings.append(finding)
    return findings + (_handshake(flow, environment, passed) if starts_it else [])


def _handshake(
    flow: Flow, environment: Mapping[str, str], passed: tuple[str, ...]
) -> list[Finding]:
    """Start the adapter as a keeper would, and have it stop short of the prompt."""
    directory = agent_directory(Home(environment.get("FSMCRON_HOME")), flow)
    if not os.path.isdir(directory):
        return []  # the check of the flows names it
    with TemporaryDirectory(prefix="fsmcron-", ignore_cleanup_errors=True) as folder:
        terminal = Terminal("", "") if flow.interactive else None
        task = AgentTask(flow, folder, f"{folder}/journal", f"{folder}/state", passed, terminal)
        Path(task.journal).touch()
        Path(task.state_folder).mkdir()
        Path(folder, TASK_FILE).write_bytes(msgspec.json.encode(task))
        argv = module_command("fsmcron.agents.adapter", f"{folder}/{TASK_FILE}", "--handshake")
        output_of(argv, environment, directory, HANDSHAKE_SECONDS)
        told = journal.read_at(task.journal).get("report")
    if told is None:
        what = f"{flow.agent} did not finish its handshake in {directory}"
        return [Finding(False, what, f"run {flow.agent} there, and see what holds it up")]
    report = msgspec.convert(told, Report)
    if not report.cause:
        ready = f"{flow.agent} takes the tier {flow.safety.tier} in {directory}"
        return [Finding(True, "; ".join((ready, *report.warnings)))]
    what, _, remedy = report.detail.partition("; ")
    what = f"{flow.id or 'a run'} would fail as {report.cause}: {what}"
    return [Finding(False, what, remedy or "put that right, and run fsmcron doctor again")]


def login(agent: str, ok: bool, remedy: str = "") -> Finding:
    if ok:
        return Finding(True, f"{agent} has a login or a key")
    return Finding(False, f"{agent} is not logged in", remedy or f"run {agent} and log in")


def output_of(
    argv: list[str],
    environment: Mapping[str, str],
    cwd: str | None = None,
    seconds: float = ANSWER_SECONDS,
) -> str | None:
    """What a quick command prints, or None if it fails."""
    try:
        done = subprocess.run(
            argv,
            env=environment,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout.decode(errors="replace")


def installed_version(agent: str, environment: Mapping[str, str]) -> str | None:
    found = re.search(r"\d+\.\d+\.\d+", output_of([agent, "--version"], environment) or "")
    return found[0] if found else None
