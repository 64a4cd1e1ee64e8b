"""Gemini CLI, headless. Its approval modes do not confine a run, so tiers are policy files."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from fsmcron.agents.checkup import Finding, login, version_of
from fsmcron.agents.environment import KEY_VARIABLES
from fsmcron.agents.process import Headless
from fsmcron.agents.prompt import briefing, slash_command, unknown_command
from fsmcron.agents.run import Run
from fsmcron.agents.stream import Record, Refusal, Stream, api_trouble, cause_of_status
from fsmcron.agents.task import AgentTask
from fsmcron.agents.vendors import Invocation
from fsmcron.core.values import Report
from fsmcron.flow.spec import Flow
from fsmcron.home import private

TESTED_VERSION = "0.72.0"
INSTALL = "npm install -g @google/gemini-cli"
EDITS = ["write_file", "replace"]
SHELL = "run_shell_command"
# Leaving plan mode is approved with nobody asked, and lifts every other limit.
PLANNING = ["enter_plan_mode", "exit_plan_mode"]
# With policies in one of these, Gemini ignores --admin-policy.
SYSTEM_POLICIES = ("/etc/gemini-cli/policies", "/Library/Application Support/GeminiCli/policies")
NOT_LOGGED_IN, BAD_INPUT = 41, 42
# It exits with the HTTP status, modulo 256.
STATUSES = {status % 256: status for status in (401, 403, 429, 500, 502, 503, 504, 529)}
RETRYING = re.compile(r"Attempt \d+ failed(?: with status (\d+))?.*Retrying")
# Gemini refuses a pattern that repeats a group, so git's options are spelt out, up to three.
GIT_OPTION = r"(-[Cc] \S+|--\S+) "
REFUSALS = ("tool_not_registered", "policy_violation", "path_not_in_workspace")


class GeminiStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._is_replying = False
        self._answer: list[str] = []

    def exited(self, status: int, stderr: str) -> None:
        said = self.report.detail
        if status == NOT_LOGGED_IN:
            self.fail("auth", said or " ".join(stderr.splitlines()[-2:]))
        elif self.report.cause == "agent_error" and status in STATUSES:
            self.fail(cause_of_status(STATUSES[status]), said)
        super().exited(status, stderr)

    def _read(self, record: Record) -> None:
        match record["type"]:
            case "stderr" if retry := RETRYING.match(record["line"]):
                self._retrying(*api_trouble(int(retry[1] or 0) or None))
            case "init":
                self.note(conversation=record["session_id"], model=record["model"])
            case "message" if record["role"] == "assistant":
                self._in_reply()
                self._answer.append(record["content"])
            case "tool_use":
                self._in_reply()
                self._called(record["tool_id"], record["tool_name"], record["parameters"])
            case "tool_result":
                self._is_replying = False
                error = record.get("error", {})
                if error.get("type") in REFUSALS or "Path not in workspace" in str(error):
                    self._was_refused(record["tool_id"])
            case "result":
                self.note(finished=True, answer="".join(self._answer))
                error = record.get("error") or {"message": "it ended with an error"}
                # Stopped while it was retrying, it says only that it was cancelled.
                was_cut_short = self.retries and _cause(error) == "agent_error"
                if record["status"] != "success" and not was_cut_short:
                    self.fail(_cause(error), error["message"])
                self.add_tokens(record["stats"]["input_tokens"], record["stats"]["output_tokens"])

    def _in_reply(self) -> None:
        if not self._is_replying:
            self._is_replying, self._answer = True, []
            self._replied()


def perform(run: Run, prompt: str) -> tuple[int, Report]:
    task, stream = run.task, GeminiStream()
    argv, env, files, _ = preview(task, prompt, run.environment)
    for name, content in files.items():
        with open(f"{task.folder}/{name}", "w", encoding="utf-8", opener=private) as file:
            file.write(content)
    stream.note(cli_version=version_of("gemini", run.environment))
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
    files = {"limits.toml": _policy(_limits(task))}
    argv.append(f"--admin-policy={task.folder}/limits.toml")
    if tier == "standard":
        files["grants.toml"] = _policy(_grants())
        # Naming any policy drops the user's own, and their deny rules with it.
        argv += [f"--policy={own}/policies", f"--policy={task.folder}/grants.toml"]
    return Invocation(argv, {}, files)


def reopen_argv(conversation: str, model: str | None) -> list[str]:
    return ["gemini", f"--resume={conversation}", *([f"--model={model}"] if model else [])]


def readiness(flow: Flow, environment: Mapping[str, str]) -> Iterator[Finding]:
    names = (*KEY_VARIABLES["gemini"], "GOOGLE_CLOUD_PROJECT")
    files = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json", ".env")
    is_saved = any((_own_folder(environment) / name).exists() for name in files)
    yield login("gemini", is_saved or any(environment.get(name) for name in names))


def _limits(task: AgentTask) -> Iterator[Record]:
    """These outrank every rule of the user's. Gemini puts a NUL before each top-level argument."""
    path, state = r'\x00"file_path":"', _quoted(task.state_folder)
    yield _rule(PLANNING, "deny", 999)
    yield _rule(EDITS, "allow", 998, argsPattern=f'{path}{_quoted(task.cursor_file)}"')
    if task.flow.safety.tier == "standard":
        run = _quoted("/".join(Path(task.folder).parts[-2:]))
        yield _rule(EDITS, "deny", 997, argsPattern=f'{path}[^"]*{run}/')
        for options in range(4):
            push = rf"[^\x00]*\bgit {GIT_OPTION * options}push\b"
            yield _rule(SHELL, "deny", 999, commandRegex=push)
        return
    yield _rule(EDITS, "deny", 999, argsPattern=rf"{path}[^\x00]*\.\./")
    yield _rule(EDITS, "allow", 998, argsPattern=f"{path}{state}/")
    yield _rule(SHELL, "allow", 998, commandPrefix="fsmcron wakeup")
    yield _rule([*EDITS, SHELL, "save_memory", "web_fetch"], "deny", 997)
    yield _rule("*", "deny", 997, mcpName="*")


def _grants() -> Iterator[Record]:
    """Every rule of the user's outranks these."""
    yield _rule(SHELL, "allow", 0, allowRedirection=True)
    yield _rule("*", "allow", 0, mcpName="*")


def _rule(tools: str | list[str], decision: str, priority: int, **more: object) -> Record:
    return {"toolName": tools, "decision": decision, "priority": priority, **more}


def _policy(rules: Iterator[Record]) -> str:
    return "".join(
        "[[rule]]\n"
        + "".join(
            f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in rule.items()
        )
        for rule in rules
    )


def _quoted(path: str) -> str:
    """A pattern for a path as JSON spells it."""
    return re.sub(r"[][\\.+*?(){}|^$]", r"\\\g<0>", json.dumps(path, ensure_ascii=False)[1:-1])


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


def _cause(error: Record) -> str:
    if error.get("type") == "FatalTurnLimitedError":
        return "max_turns"
    if re.search("API key not valid|API_KEY_INVALID|UNAUTHENTICATED", error["message"]):
        return "auth"
    if re.search("[Qq]uota", error["message"]):
        return "usage_limit"
    return "unreachable" if "fetch failed" in error["message"] else "agent_error"
