"""Claude Code, headless and in tmux."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from fsmcron.agents.vendor import SERVER_NAME, Invocation, Vendor
from fsmcron.flow.spec import Flow

if TYPE_CHECKING:
    from fsmcron.agents.readiness import Finding
    from fsmcron.agents.records import Record
    from fsmcron.agents.run import Run
    from fsmcron.agents.task import AgentTask
    from fsmcron.agents.transcript import Piece
    from fsmcron.core.values import Report
    from fsmcron.sandbox.policy import Policy

RULE = r"[A-Z]\w*(\(.+\))?|mcp__[\w-]+(__[\w*-]+)?"
# They would fire only while the session stayed open, and would keep it open to do so.
SCHEDULING_TOOLS = ("CronCreate", "CronDelete", "CronList", "ScheduleWakeup")
# An entry that speaks of pushing, or of all that git does.
PUSH_RULE = re.compile(r"Bash\(git\b(?:(.* push\b.*)|[ :]?\*)\)")
CONVERSATION_VARIABLE = "CLAUDE_CODE_SESSION_ID"


class Claude(Vendor):
    title = "Claude Code"
    tested_version = "2.1.358"
    install = "npm install -g @anthropic-ai/claude-code"
    # CLAUDE_CODE_OAUTH_TOKEN is not here, because it is the subscription's own login.
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    child_variables = (
        "AI_AGENT",
        "CLAUDECODE",
        "CLAUDE_CODE_CHILD_NOTES_DIR",
        "CLAUDE_CODE_CHILD_SESSION",
        "CLAUDE_CODE_ENTRYPOINT",
        "CLAUDE_CODE_EXECPATH",
        "CLAUDE_CODE_MESSAGING_SOCKET",
        "CLAUDE_CODE_MESSAGING_TOKEN",
        "CLAUDE_CODE_PERSONS_COREDUMP_FILTER",
        "CLAUDE_CODE_SESSION_ATTENDED",
        "CLAUDE_CODE_SESSION_ID",
        "CLAUDE_CODE_SSE_PORT",
        "CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS",
        "CLAUDE_EFFORT",
        "CLAUDE_ENV_FILE",
        "CLAUDE_PID",
        "CLAUDE_PROJECT_DIR",
    )
    folder_variables = ("CLAUDE_CONFIG_DIR",)
    login_variables = (
        "CLAUDE_CODE_OAUTH_TOKEN",
        "CLAUDE_CODE_USE_ANTHROPIC_AWS",
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_FOUNDRY",
        "CLAUDE_CODE_USE_GATEWAY",
        "CLAUDE_CODE_USE_MANTLE",
        "CLAUDE_CODE_USE_VERTEX",
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_CUSTOM_HEADERS",
        "ANTHROPIC_PROFILE",
        "ANTHROPIC_WORKSPACE_ID",
        "ANTHROPIC_AWS_API_KEY",
        "ANTHROPIC_AWS_BASE_URL",
        "ANTHROPIC_AWS_WORKSPACE_ID",
        "ANTHROPIC_BEDROCK_BASE_URL",
        "ANTHROPIC_FOUNDRY_API_KEY",
        "ANTHROPIC_FOUNDRY_BASE_URL",
        "ANTHROPIC_FOUNDRY_RESOURCE",
        "ANTHROPIC_VERTEX_BASE_URL",
        "ANTHROPIC_VERTEX_PROJECT_ID",
        "AWS_ACCESS_KEY_ID",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AWS_PROFILE",
        "AWS_REGION",
        "CLOUD_ML_REGION",
        "GOOGLE_APPLICATION_CREDENTIALS",
    )
    conversation_variable = CONVERSATION_VARIABLE
    reports_dollars = reports_quota = True
    project_settings = (".claude", ".mcp.json")
    instructions = ("CLAUDE.md", "CLAUDE.local.md")
    project_variable = "CLAUDE_PROJECT_DIR"
    needs_sandbox_to_read = False
    sandbox_programs = ("socat",)
    efforts = ("low", "medium", "high", "xhigh", "max")

    def unsupported(self, flow: Flow) -> Iterator[str]:
        for rule in flow.safety.allowed_tools:
            if rule in SCHEDULING_TOOLS:
                cause = f"{rule} is off in scheduled runs; did you mean mcp__fsmcron__{rule}?"
            elif not re.fullmatch(RULE, rule, re.DOTALL):
                examples = "WebSearch, Bash(gh run *) or mcp__slack__*"
                cause = f"{rule!r} is not one rule, such as {examples}"
            else:
                continue
            yield f"safety.allowed_tools: {cause}"
        for rule in flow.safety.denied_tools:
            if not re.fullmatch(RULE, rule, re.DOTALL):
                yield f"safety.denied_tools: {rule!r} is not one rule, such as Bash(rm *)"

    def user_settings(self, environment: Mapping[str, str]) -> list[str]:
        return [config_folder(environment)]

    def login_files(self, environment: Mapping[str, str]) -> list[str]:
        folder, home = config_folder(environment), environment.get("HOME", "")
        own = (".credentials.json", ".claude.json", "backups")
        return [
            f"{home}/.claude.json",
            *(f"{it}/{n}" for it in (folder, f"{home}/.claude") for n in own),
        ]

    def may_edit(self, flow: Flow) -> bool:
        return any(re.match("(Notebook)?Edit|Write", rule) for rule in flow.safety.allowed_tools)

    def allowed_pushes(self, flow: Flow) -> list[str]:
        found = (PUSH_RULE.fullmatch(rule) for rule in flow.safety.allowed_tools)
        patterns = (f"git{each[1] or ' push *'}" for each in found if each)
        return [each for each in patterns if re.match(r"git( -C \S+)? push\b", each)]

    def mount_points(self, policy: "Policy", git_directory: str | None) -> list[str]:
        from fsmcron.agents.claude.sandbox import mount_points

        return mount_points(policy.directory, git_directory)

    def perform(self, run: "Run", prompt: str) -> "tuple[int, Report]":
        if run.task.terminal:
            from fsmcron.agents.claude.interactive import perform
        else:
            from fsmcron.agents.claude.headless import perform

        return perform(run, prompt)

    def handshake(self, run: "Run", prompt: str) -> None:
        from fsmcron.agents.claude.session import open_session

        open_session(run, prompt).stop()

    def preview(self, task: "AgentTask", prompt: str, environment: Mapping[str, str]) -> Invocation:
        from fsmcron.agents.claude.command import preview

        return preview(task, prompt, environment)

    def readiness(self, flow: Flow, environment: Mapping[str, str]) -> "Iterator[Finding]":
        from fsmcron.agents.claude.readiness import readiness

        return readiness(flow, environment)

    def transcript(self, record: "Record") -> "Iterator[Piece]":
        from fsmcron.agents.claude.transcript import pieces

        return pieces(record)

    def reopen(self, run: "Run") -> "tuple[int, Report]":
        return self.perform(run, "")

    def calling_conversation(self, parents: Sequence[int]) -> str | None:
        from fsmcron.agents.claude.caller import current_conversation

        return current_conversation(parents)

    def register_server(self, command: Sequence[str]) -> None:
        from fsmcron.agents.claude.caller import register_server

        register_server(command)

    def suggested_settings(self, inbox_command: str) -> tuple[str, dict[str, object]]:
        """Our tools allowed, the session-only ones off, and answers fetched with each message."""
        inbox = {"hooks": [{"type": "command", "command": inbox_command}]}
        return "~/.claude/settings.json", {
            "permissions": {"allow": [f"mcp__{SERVER_NAME}__*"], "deny": list(SCHEDULING_TOOLS)},
            "hooks": {"UserPromptSubmit": [inbox]},
        }


def config_folder(environment: Mapping[str, str]) -> str:
    return environment.get("CLAUDE_CONFIG_DIR") or f"{environment.get('HOME', '')}/.claude"


VENDOR = Claude()
