"""Is a flow's agent ready to run here? For `doctor`; no model is called."""

import os
import re
import subprocess
from collections.abc import Mapping
from shutil import which
from typing import NamedTuple

from fsmcron.agents.environment import agent_environment, how_to_pass, withheld_keys
from fsmcron.agents.vendor import vendor
from fsmcron.flow.spec import Flow

ANSWER_SECONDS = 30


class Finding(NamedTuple):
    ok: bool
    what: str
    remedy: str = ""


def checkup(
    flow: Flow, environment: Mapping[str, str], pass_env: tuple[str, ...] = ()
) -> list[Finding]:
    """`environment` is what a run would inherit, and `pass_env` is that of config.json."""
    if not flow.is_agent:
        return []
    agent, adapter = flow.agent, vendor(flow.agent)
    passed = (*pass_env, *flow.context.pass_env, *flow.context.env)
    kept = agent_environment(environment, passed)
    program = which(agent, path=kept.get("PATH", os.defpath))
    if not program:
        remedy = f"install it with {adapter.install}, or put it on the daemon's PATH"
        return [Finding(False, f"{agent} is not on PATH", remedy)]
    version = installed_version(agent, kept)
    if not version:
        remedy = f"run {program} --version with the daemon's PATH; it may need node"
        return [Finding(False, f"{program} does not start", remedy)]
    findings = [Finding(True, f"{agent} {version} is at {program}")]
    if _numbers(version) < _numbers(adapter.tested_version):
        what = f"{agent} {version} is older than {adapter.tested_version}, which fsmcron expects"
        findings = [Finding(False, what, f"update it with {adapter.install}")]
    withheld = withheld_keys(agent, environment, passed)
    for finding in adapter.readiness(flow, kept):
        if withheld and finding == login(agent, False):
            finding = finding._replace(remedy=f"{finding.remedy}; or: {how_to_pass(withheld[0])}")
        findings.append(finding)
    return findings


def login(agent: str, ok: bool) -> Finding:
    if ok:
        return Finding(True, f"{agent} has a login or a key")
    return Finding(False, f"{agent} is not logged in", f"run {agent} and log in")


def output_of(
    argv: list[str], environment: Mapping[str, str], cwd: str | None = None
) -> str | None:
    """What a quick command prints, or None if it fails."""
    try:
        done = subprocess.run(
            argv,
            env=environment,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=ANSWER_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout.decode(errors="replace")


def installed_version(agent: str, environment: Mapping[str, str]) -> str | None:
    found = re.search(r"\d+\.\d+\.\d+", output_of([agent, "--version"], environment) or "")
    return found[0] if found else None


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
