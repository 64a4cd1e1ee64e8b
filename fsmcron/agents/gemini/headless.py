"""Run Gemini CLI."""

import os
import re
import tomllib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from fsmcron.agents.gemini import VENDOR, config_folder
from fsmcron.agents.gemini.policy import grants_file, limits_file
from fsmcron.agents.gemini.sandbox import confined
from fsmcron.agents.gemini.stream import BAD_INPUT, GeminiStream
from fsmcron.agents.process import Headless
from fsmcron.agents.prompt import briefing, slash_command, unknown_command
from fsmcron.agents.readiness import installed_version
from fsmcron.agents.records import RecordFile
from fsmcron.agents.refusal import Refusal, not_in_force
from fsmcron.agents.run import Run
from fsmcron.agents.task import AgentTask
from fsmcron.agents.vendor import Invocation
from fsmcron.base.home import private
from fsmcron.core.values import Report

HEADLESS = ("--output-format", "stream-json")
NO_INPUT = "No input provided"
# With policies in one of these, Gemini ignores --admin-policy.
SYSTEM_POLICIES = ("/etc/gemini-cli/policies", "/Library/Application Support/GeminiCli/policies")


def handshake(run: Run, prompt: str) -> None:
    """With no input, Gemini reads its flags, settings and policies, logs in, and stops."""
    agent = _start(run, prompt, GeminiStream(), "")
    agent.supervise()
    if NO_INPUT not in agent.stderr:
        raise Refusal(agent.stream.report.cause or "incompatible", agent.stream.report.detail)


def perform(run: Run, prompt: str) -> tuple[int, Report]:
    task, stream = run.task, GeminiStream(run.task)
    with ThreadPoolExecutor(1) as pool:  # it is as slow to tell its version as to start
        version = pool.submit(_version, run.environment)
        agent = _start(run, prompt, stream, f"{prompt}\n\n{briefing(task)}")
        status = agent.supervise(lambda: stream.enforce_turns(task.flow.safety.max_turns))
    stream.note(cli_version=version.result())
    if task.resume and status == BAD_INPUT and not agent.has_spoken:
        run.cannot_resume("gemini does not have it")
    run.check_resumed(stream)
    is_success = stream.report.finished and not stream.report.cause
    if is_success and stream.report.turns and not stream.is_replying:
        _check_last_reply(stream, Path(config_folder(run.environment)))
    return status, stream.report


def _version(environment: Mapping[str, str]) -> str | None:
    """In a home of its own, since it exits half way through writing its list of projects."""
    with TemporaryDirectory(prefix="fsmcron-", ignore_cleanup_errors=True) as home:
        return installed_version("gemini", {**environment, "GEMINI_CLI_HOME": home})


def _check_last_reply(stream: GeminiStream, user_folder: Path) -> None:
    """Only its session file tells a last reply that was empty from one that a hook prevented."""
    short_id = (stream.report.conversation or "")[:8]
    for path in user_folder.glob(f"tmp/*/chats/session-*-{short_id}.jsonl"):
        speakers = [record.get("type") for record in RecordFile(str(path), from_end=False).read()]
        if [each for each in speakers if each in ("user", "gemini")][-1:] == ["user"]:
            stream.fail("agent_error", "a hook stopped it before the model had finished")


def prepare(run: Run, prompt: str) -> Invocation:
    argv, env, files, _ = preview(run.task, prompt, run.environment)
    for name, content in files.items():
        with open(f"{run.task.folder}/{name}", "w", encoding="utf-8", opener=private) as file:
            file.write(content)
    if run.task.has_sandbox:
        argv, env = confined(run, argv)
    return Invocation(argv, env, files)


def _start(run: Run, prompt: str, stream: GeminiStream, message: str) -> Headless:
    argv, env, files, _ = prepare(run, prompt)
    agent = Headless(run, argv, env, stream, message)
    agent.wait_for_start()
    if not agent.is_live:
        agent.stop()  # to read all that it said
    if broken := re.search(r"Policy file error in (.+):", agent.stderr):
        agent.stop()
        if broken[1] in files:
            why = f"gemini rejected its policy; {VENDOR.how_to_update}"
            raise not_in_force(run.task.flow.safety.tier, why)
        raise _broken_policy(run.task, broken[1])
    return agent


def _check_own_policies(task: AgentTask, user_folder: Path) -> None:
    """Gemini would skip a file that it cannot read, and say so too late to stop its first call."""
    for path in user_folder.glob("policies/*.toml"):
        try:
            tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError):
            raise _broken_policy(task, str(path)) from None


def _broken_policy(task: AgentTask, name: str) -> Refusal:
    why = f"gemini cannot read your policy {name}, so its deny rules are off"
    return not_in_force(task.flow.safety.tier, f"{why}; correct or remove that file")


def preview(task: AgentTask, prompt: str, environment: Mapping[str, str]) -> Invocation:
    user_folder = Path(config_folder(environment))
    if (name := slash_command(prompt)) and name not in (known := _commands(user_folder)):
        raise unknown_command(name, known)
    _check_own_policies(task, user_folder)
    tier = task.flow.safety.tier
    mode = {"readonly": "default", "standard": "auto_edit", "elevated": "yolo"}[tier]
    argv = ["gemini", "--skip-trust", *HEADLESS, "--approval-mode", mode]
    argv += [f"--model={model}"] if (model := task.flow.context.model) else []
    argv += [f"--resume={task.resume}"] if task.resume else []
    argv += [f"--include-directories={folder}" for folder in (task.state_folder, task.run_folder)]
    if tier == "elevated":
        return Invocation(argv)
    for folder in SYSTEM_POLICIES:
        if any(Path(folder).glob("*.toml")):
            remedy = "ask for those policies to be moved to each user's own, or use another agent"
            raise not_in_force(tier, f"the policies in {folder} override it; {remedy}")
    files = {"limits.toml": limits_file(task, user_folder)}
    argv.append(f"--admin-policy={task.folder}/limits.toml")
    if tier == "standard":
        files["grants.toml"] = grants_file()
        # Naming any policy drops the user's own, and their deny rules with it.
        argv += [f"--policy={user_folder}/policies", f"--policy={task.folder}/grants.toml"]
    return Invocation(argv, {}, files)


def _commands(user_folder: Path) -> list[str]:
    """Gemini would hand any other name to the model, and bill for its guess."""
    roots = [user_folder, Path(os.getcwd(), ".gemini"), *user_folder.glob("extensions/*")]
    names = ["init"]
    for root in roots:
        for path in (root / "commands").rglob("*.toml"):
            name = ":".join(path.relative_to(root / "commands").with_suffix("").parts)
            names += [name, f"{root.name}:{name}"] if root.name != ".gemini" else [name]
        names += [skill.parent.name for skill in root.glob("skills/*/SKILL.md")]
    return names
