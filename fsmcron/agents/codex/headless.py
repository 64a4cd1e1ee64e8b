"""Run Codex. Its tiers are its own sandbox, which the operating system enforces."""

import glob
import json
import os
import re
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from fsmcron.agents.codex.config import config_folders, declared_servers, own_folder
from fsmcron.agents.codex.stream import CodexStream
from fsmcron.agents.process import Headless
from fsmcron.agents.prompt import briefing, slash_command
from fsmcron.agents.readiness import output_of
from fsmcron.agents.run import Run
from fsmcron.agents.stream import MISSHAPEN, RecordFile, Refusal, one_line
from fsmcron.agents.task import AgentTask
from fsmcron.agents.vendor import Invocation
from fsmcron.base import limits
from fsmcron.base.children import module_command
from fsmcron.base.errors import UserError
from fsmcron.core.values import Report, Wakeup
from fsmcron.flow.document import read_bytes
from fsmcron.schedule.notation import LONGEST_SECONDS

# The sandbox can open only a whole folder for writing, so the cursor gets one to itself.
OFFER_FOLDER = "offer"
OFFERS = ("cursor", "wakeup")
NO_PROMPT = "No prompt provided"
BAD_USAGE = 2


def handshake(run: Run, prompt: str) -> None:
    with TemporaryDirectory(prefix="fsmcron-", ignore_cleanup_errors=True) as scratch:
        _check_start(run, _prepare(run, prompt, scratch))


def perform(run: Run, prompt: str) -> tuple[int, Report]:
    task = run.task
    stream = CodexStream(is_sandboxed=task.flow.safety.tier != "elevated")
    diary = _session_file(run.environment, task.resume, from_end=True)

    def catch_up() -> None:
        nonlocal diary
        diary = diary or _session_file(run.environment, stream.report.conversation, from_end=False)
        for record in diary.read() if diary else ():
            stream.feed(record)
        stream.enforce_turns(task.flow.safety.max_turns)

    with TemporaryDirectory(prefix="fsmcron-", ignore_cleanup_errors=True) as scratch:
        argv, env, *_ = _prepare(run, prompt, scratch)
        # A resumed thread keeps its first instructions, which have another run's time and files.
        message = f"{prompt}\n\n{_briefing(task)}" if task.resume else prompt
        agent = Headless(run, argv, env, stream, message)
        status = agent.supervise(catch_up)
    if task.resume and not agent.has_spoken:
        run.cannot_resume(agent.stderr)
    catch_up()
    run.check_resumed(stream)
    offer, wakeup = (Path(task.folder, OFFER_FOLDER, name) for name in OFFERS)
    if offer.is_file() and not offer.is_symlink():
        offer.replace(task.cursor_file)
    if wakeup.is_file() and not wakeup.is_symlink():
        _pass_on_wakeup(run, str(wakeup))
    return status, stream.report


def preview(task: AgentTask, prompt: str, environment: Mapping[str, str]) -> Invocation:
    if name := slash_command(prompt):
        raise Refusal(
            "unknown_command", f"codex has no /{name} when headless; write it as a prompt"
        )
    tier, offers = task.flow.safety.tier, f"{task.folder}/{OFFER_FOLDER}"
    argv = ["codex", "exec", "--json", "--skip-git-repo-check"]
    settings = {
        "approval_policy": '"never"',
        "allow_login_shell": "false",  # which would reset PATH
        "developer_instructions": _toml(_briefing(task)),
    }
    if tier == "elevated":
        argv += ["--sandbox", "danger-full-access"]
    else:
        argv += _rule_options(tier, environment)
        writable = [task.state_folder, offers]
        access = {":root": "read"} | {os.path.realpath(path): "write" for path in writable}
        if tier == "standard":  # it has a TMPDIR of its own, and needs no more of /tmp
            access |= {":workspace_roots": "write", ":tmpdir": "write"}
        settings["default_permissions"] = '"fsmcron"'
        settings["permissions.fsmcron.filesystem"] = _table(access)
    settings |= _server_settings(tier, environment)
    argv += [word for name, value in settings.items() for word in ("-c", f"{name}={value}")]
    argv += [f"--model={model}"] if (model := task.flow.context.model) else []
    argv += ["resume", task.resume] if task.resume else []
    env = {"FSMCRON_CURSOR_FILE": f"{offers}/cursor"}
    if tier != "elevated":
        env["FSMCRON_WAKEUP_FILE"] = f"{offers}/wakeup"
    return Invocation([*argv, "-"], env)


def _briefing(task: AgentTask) -> str:
    return briefing(task, f"{task.folder}/{OFFER_FOLDER}/cursor")


def _prepare(run: Run, prompt: str, scratch: str) -> Invocation:
    argv, env, *_ = preview(run.task, prompt, run.environment)
    offers = Path(run.task.folder, OFFER_FOLDER)
    offers.mkdir(0o700, exist_ok=True)
    for name in OFFERS:
        (offers / name).unlink(missing_ok=True)
    invocation = Invocation(argv, env | {"TMPDIR": scratch})
    if run.task.flow.safety.tier != "elevated":
        _check_sandbox(run, invocation)
    return invocation


def _check_sandbox(run: Run, invocation: Invocation) -> None:
    """Where its sandbox cannot start, Codex fails each command and still completes its turn."""
    settings = [word for pair in pairwise(invocation.argv) if pair[0] == "-c" for word in pair]
    probe, status = _try(run, ["codex", "sandbox", *settings, "--", "true"], invocation.env)
    if status in (0, BAD_USAGE) or run.loop.stop_signal:  # an older Codex has no such command
        return
    _check_start(run, invocation)
    raise Refusal(
        "sandbox",
        f"codex's sandbox cannot start: {one_line(probe.stderr)}; put that right, until "
        "`codex sandbox -- true` works. On Linux it needs user namespaces, and "
        f"/tmp/codex-daemon-{os.getuid()} must be yours",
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


def _pass_on_wakeup(run: Run, path: str) -> None:
    """The sandbox has no way to the daemon, so `fsmcron wakeup` left its request in a file."""
    try:
        # Only the time and the reason are taken from it: who is asking is not for it to say.
        if left := msgspec.json.decode(read_bytes(path), type=Wakeup | None):
            delay = f"{min(max(ceil(left.at - time.time()), 1), LONGEST_SECONDS)}s"
            reason = left.reason[: limits.REASON_CHARS]
            command = module_command("fsmcron", "wakeup", delay, f"--reason={reason}")
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise UserError(done.stderr.strip().removeprefix("fsmcron: "))
    except (UserError, OSError, ValueError, msgspec.DecodeError) as error:
        run.warnings.append(f"its wake-up was not set: {error}")


def _rule_options(tier: str, environment: Mapping[str, str]) -> list[str]:
    """A command that a rule allows runs outside the sandbox, and rules go off only all together."""
    folders = config_folders(environment)
    allowing, forbidding = None, None
    for path in (path for folder in folders for path in sorted(folder.glob("rules/*.rules"))):
        text = re.sub(r"(?m)^\s*#.*", "", path.read_text(errors="replace"))
        for rule in text.split("prefix_rule")[1:]:
            if re.search(r"""decision\s*=\s*["'](forbidden|prompt)""", rule):
                forbidding = path
            else:
                allowing = path
    if allowing and forbidding:
        raise Refusal(
            "incompatible",
            f"the tier {tier} is not in force: the allow rules in {allowing} let commands out of "
            f"the sandbox, and codex cannot drop them and keep the deny rules in {forbidding}; "
            "give this flow a CODEX_HOME that has only the deny rules",
        )
    return [] if forbidding else ["--ignore-rules"]


def _server_settings(tier: str, environment: Mapping[str, str]) -> dict[str, str]:
    """MCP servers run outside the sandbox."""
    names = None
    with suppress(*MISSHAPEN):
        listed = json.loads(output_of(["codex", "mcp", "list", "--json"], environment) or "")
        names = [server["name"] for server in listed if server.get("enabled")]
    # A setting for a plugin's server would declare a second, broken one.
    declared = declared_servers(environment)
    names = sorted(declared) if names is None else [name for name in names if name in declared]
    if tier == "readonly":
        connectors = {"features.apps": "false", "features.plugins": "false"}
        return connectors | {f"mcp_servers.{name}.enabled_tools": "[]" for name in names}
    return {f"mcp_servers.{name}.default_tools_approval_mode": '"approve"' for name in names}


def _session_file(
    environment: Mapping[str, str], conversation: str | None, *, from_end: bool
) -> RecordFile | None:
    if not conversation:
        return None
    paths = own_folder(environment).glob(f"sessions/*/*/*/*{glob.escape(conversation)}.jsonl")
    return next((RecordFile(str(path), from_end=from_end) for path in paths), None)


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _table(entries: Mapping[str, str]) -> str:
    return "{" + ",".join(f"{_toml(key)}={_toml(value)}" for key, value in entries.items()) + "}"
