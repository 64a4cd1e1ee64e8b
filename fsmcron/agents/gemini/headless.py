"""Run Gemini CLI."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from fsmcron.agents.gemini import VENDOR
from fsmcron.agents.gemini.policy import grants_file, limits_file
from fsmcron.agents.gemini.stream import BAD_INPUT, GeminiStream
from fsmcron.agents.process import Headless
from fsmcron.agents.prompt import briefing, slash_command, unknown_command
from fsmcron.agents.readiness import Finding, installed_version, login
from fsmcron.agents.run import Run
from fsmcron.agents.stream import Refusal
from fsmcron.agents.task import AgentTask
from fsmcron.agents.vendor import Invocation
from fsmcron.base.home import private
from fsmcron.core.values import Report
from fsmcron.flow.spec import Flow

# With policies in one of these, Gemini ignores --admin-policy.
SYSTEM_POLICIES = ("/etc/gemini-cli/policies", "/Library/Application Support/GeminiCli/policies")


def perform(run: Run, prompt: str) -> tuple[int, Report]:
    task, stream = run.task, GeminiStream()
    argv, env, files, _ = preview(task, prompt, run.environment)
    for name, content in files.items():
        with open(f"{task.folder}/{name}", "w", encoding="utf-8", opener=private) as file:
            file.write(content)
    stream.note(cli_version=installed_version("gemini", run.environment))
    agent = Headless(run, argv, env, stream, f"{prompt}\n\n{briefing(task)}")
    agent.wait_for_start()
    if any(f"Policy file error in {name}" in agent.stderr for name in files):
        agent.stop()
        raise Refusal("agent_error", "the tier is not in force: gemini rejected its policy")
    status = agent.supervise(lambda: stream.enforce_turns(task.flow.safety.max_turns))
    if task.resume and status == BAD_INPUT and not agent.has_spoken:
        run.start_afresh("gemini does not have it")
        return perform(run, prompt)
    return status, stream.report


def preview(task: AgentTask, prompt: str, environment: Mapping[str, str]) -> Invocation:
    own = _own_folder(environment)
    if (name := slash_command(prompt)) and name not in (known := _commands(own)):
        raise unknown_command(name, known)
    tier = task.flow.safety.tier
    mode = {"readonly": "default", "standard": "auto_edit", "elevated": "yolo"}[tier]
    argv = ["gemini", "--skip-trust", "--output-format", "stream-json", "--approval-mode", mode]
    argv += [f"--model={model}"] if (model := task.flow.context.model) else []
    argv += [f"--resume={task.resume}"] if task.resume else []
    argv += [f"--include-directories={folder}" for folder in (task.state_folder, task.folder)]
    if tier == "elevated":
        return Invocation(argv)
    for folder in SYSTEM_POLICIES:
        if any(Path(folder).glob("*.toml")):
            raise Refusal("agent_error", f"the tier {tier} is not in force: {folder} overrides it")
    files = {"limits.toml": limits_file(task)}
    argv.append(f"--admin-policy={task.folder}/limits.toml")
    if tier == "standard":
        files["grants.toml"] = grants_file()
        # Naming any policy drops the user's own, and their deny rules with it.
        argv += [f"--policy={own}/policies", f"--policy={task.folder}/grants.toml"]
    return Invocation(argv, {}, files)


def readiness(flow: Flow, environment: Mapping[str, str]) -> Iterator[Finding]:
    names = (*VENDOR.key_variables, "GOOGLE_CLOUD_PROJECT")
    files = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json", ".env")
    is_saved = any((_own_folder(environment) / name).exists() for name in files)
    yield login("gemini", is_saved or any(environment.get(name) for name in names))


def _own_folder(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("GEMINI_CLI_HOME") or environment.get("HOME", "/"), ".gemini")


def _commands(own: Path) -> list[str]:
    """Gemini would hand any other name to the model, and bill for its guess."""
    roots = [own, Path(os.getcwd(), ".gemini"), *own.glob("extensions/*")]
    names = ["init"]
    for root in roots:
        for path in (root / "commands").rglob("*.toml"):
            name = ":".join(path.relative_to(root / "commands").with_suffix("").parts)
            names += [name, f"{root.name}:{name}"] if root.name != ".gemini" else [name]
        names += [skill.parent.name for skill in root.glob("skills/*/SKILL.md")]
    return names
