"""Run Codex. Its tiers are its own sandbox, which the operating system enforces."""

import glob
import json
import os
import re
import select
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from fsmcron.agents.codex import VENDOR, config_folder, sandbox
from fsmcron.agents.codex.config import config_folders, declared_servers
from fsmcron.agents.codex.sandbox import toml
from fsmcron.agents.codex.stream import CodexStream
from fsmcron.agents.process import Headless
from fsmcron.agents.prompt import briefing, slash_command
from fsmcron.agents.readiness import output_of
from fsmcron.agents.records import MISSHAPEN, RecordFile, one_line
from fsmcron.agents.refusal import Refusal, not_in_force
from fsmcron.agents.run import Run
from fsmcron.agents.task import AgentTask
from fsmcron.agents.vendor import Invocation
from fsmcron.core.values import Report
from fsmcron.sandbox.mount_points import placeholders
from fsmcron.sandbox.wrapper import remedy

NO_PROMPT = "No prompt provided"
BAD_USAGE = 2
CONNECT = """import socket, sys
try: socket.create_connection(("127.0.0.1", sys.argv[1]), 1)
except OSError: pass"""
OTHER_REMEDY = (
    "put that right, until `codex sandbox -- true` works. On Linux it needs user namespaces, and "
    f"/tmp/codex-daemon-{os.getuid()} must be yours"
)


def handshake(run: Run, prompt: str) -> None:
    _check_start(run, prepare(run, prompt))


def perform(run: Run, prompt: str) -> tuple[int, Report]:
    task = run.task
    stream = CodexStream(task)
    session_file = _session_file(run.environment, task.resume, from_end=True)

    def catch_up() -> None:
        nonlocal session_file
        session_file = session_file or _session_file(
            run.environment, stream.report.conversation, from_end=False
        )
        for record in session_file.read() if session_file else ():
            stream.feed(record)
        stream.enforce_turns(task.flow.safety.max_turns)
        stream.enforce_reserve()

    argv, env, *_ = prepare(run, prompt)
    if task.has_sandbox:
        prompt = sandbox.link_inputs(run, prompt)
    # A resumed thread keeps its first instructions, which have another run's time and files.
    message = f"{prompt}\n\n{briefing(task)}" if task.resume else prompt
    agent = Headless(run, argv, env, stream, message)
    status = agent.supervise(catch_up)
    if task.resume and not agent.has_spoken:
        run.cannot_resume(agent.stderr)
    catch_up()
    run.check_resumed(stream)
    return status, stream.report


def preview(task: AgentTask, prompt: str, environment: Mapping[str, str]) -> Invocation:
    if name := slash_command(prompt):
        raise Refusal(
            "unknown_command", f"codex has no /{name} when headless; write it as a prompt"
        )
    tier, env = task.flow.safety.tier, {}
    argv = ["codex", "exec", "--json", "--skip-git-repo-check"]
    settings = {
        "approval_policy": '"never"',
        "allow_login_shell": "false",  # which would reset PATH
        "developer_instructions": toml(briefing(task)),
    }
    if task.has_sandbox and task.policy:
        argv += _rule_options(tier, environment)
        settings |= sandbox.settings(task, task.policy)
        env["TMPDIR"] = task.policy.variables["TMPDIR"]
    else:
        argv += ["--sandbox", "danger-full-access"]
    if effort := task.flow.context.effort:
        settings["model_reasoning_effort"] = toml(effort)
    settings |= _server_settings(tier, environment)
    argv += [word for name, value in settings.items() for word in ("-c", f"{name}={value}")]
    argv += [f"--model={model}"] if (model := task.flow.context.model) else []
    argv += ["resume", task.resume] if task.resume else []
    return Invocation([*argv, "-"], env)


def prepare(run: Run, prompt: str) -> Invocation:
    invocation = preview(run.task, prompt, run.environment)
    if run.task.has_sandbox:
        # It would make its own, and leave them if it were killed.
        run.cleanup.enter_context(placeholders(VENDOR.mount_points(run.sandbox.policy, None)))
        _check_sandbox(run, invocation)
    return invocation


def _check_sandbox(run: Run, invocation: Invocation) -> None:
    """Where its sandbox cannot start, Codex fails each command and still completes its turn."""
    settings = [word for pair in pairwise(invocation.argv) if pair[0] == "-c" for word in pair]
    with socket.create_server(("127.0.0.1", 0)) as own:
        connect = [sys.executable, "-I", "-S", "-c", CONNECT, str(own.getsockname()[1])]
        probe, status = _try(run, ["codex", "sandbox", *settings, "--", *connect], invocation.env)
        if select.select([own], [], [], 0)[0] and not run.sandbox.policy.hosts:
            raise Refusal(
                "sandbox", f"codex's sandbox leaves the network open; {VENDOR.how_to_update}"
            )
    if status in (0, BAD_USAGE) or run.loop.stop_signal:  # an older Codex has no such command
        return
    _check_start(run, invocation)
    raise Refusal(
        "sandbox",
        f"codex's sandbox cannot start: {one_line(probe.stderr)}; "
        f"{remedy() if re.search('namespace|mount proc|uid map', probe.stderr) else OTHER_REMEDY}",
    )


def _check_start(run: Run, invocation: Invocation) -> None:
    """With no prompt, Codex reads its flags and its configuration, and goes no further."""
    agent, _ = _try(run, invocation.argv, invocation.env)
    if NO_PROMPT not in agent.stderr:
        raise agent.ended_at_start(agent.stderr)


def _try(run: Run, argv: list[str], env: Mapping[str, str]) -> tuple[Headless, int]:
    process = Headless(run, argv, env, CodexStream(), "")
    process.echoes = False
    process.wait_for_start()
    return process, process.stop()


def _rule_options(tier: str, environment: Mapping[str, str]) -> list[str]:
    """A command that a rule allows runs outside the sandbox, and rules go off only all together."""
    folders = config_folders(environment)
    allowing, forbidding = None, None
    for path in (path for folder in folders for path in sorted(folder.glob("rules/*.rules"))):
        try:
            text = re.sub(r"(?m)^\s*#.*", "", path.read_text(errors="replace"))
        except OSError as error:
            why = f"the rules in {path} cannot be read ({error.strerror})"
            raise not_in_force(tier, f"{why}; correct or remove that file") from None
        for rule in text.split("prefix_rule")[1:]:
            if re.search(r"""decision\s*=\s*["'](forbidden|prompt)""", rule):
                forbidding = path
            else:
                allowing = path
    if allowing and forbidding:
        raise not_in_force(
            tier,
            f"the allow rules in {allowing} let commands out of the sandbox, "
            f"and codex cannot drop them and keep the deny rules in {forbidding}; "
            "give this flow a CODEX_HOME that has only the deny rules",
        )
    return [] if forbidding else ["--ignore-rules"]


def _server_settings(tier: str, environment: Mapping[str, str]) -> dict[str, str]:
    """MCP servers run outside the sandbox."""
    # A setting for a plugin's server would declare a second, broken one.
    names = sorted(declared_servers(environment))
    if names:
        with suppress(*MISSHAPEN):
            listed = json.loads(output_of(["codex", "mcp", "list", "--json"], environment) or "")
            names = [it["name"] for it in listed if it.get("enabled") and it["name"] in names]
    if tier == "readonly":
        connectors = {"features.apps": "false", "features.plugins": "false"}
        return connectors | {f"mcp_servers.{name}.enabled_tools": "[]" for name in names}
    return {f"mcp_servers.{name}.default_tools_approval_mode": '"approve"' for name in names}


def _session_file(
    environment: Mapping[str, str], conversation: str | None, *, from_end: bool
) -> RecordFile | None:
    if not conversation:
        return None
    paths = Path(config_folder(environment)).glob(
        f"sessions/*/*/*/*{glob.escape(conversation)}.jsonl"
    )
    return next((RecordFile(str(path), from_end=from_end) for path in paths), None)
