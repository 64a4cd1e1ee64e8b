"""Read Claude Code's answers about itself, and refuse a run that would not go as its flow says."""

import os
from collections.abc import Mapping

from fsmcron.agents.claude import SCHEDULING_TOOLS, command, rules
from fsmcron.agents.claude.approving_hooks import APPROVING_EVENTS, ApprovingHooks
from fsmcron.agents.prompt import slash_command, unknown_command
from fsmcron.agents.stream import Record, Refusal
from fsmcron.agents.task import AgentTask

Answers = Mapping[str, Record]
HOOKS_OFF = "a policy or a mode has switched claude's hooks off"
QUESTIONS = (
    "initialize",
    "list_permission_rules",
    "mcp_status",
    "get_hooks_listing",
    "get_settings",
    "get_session_cost",
)


def user_settings(
    task: AgentTask, answers: Answers, environment: Mapping[str, str]
) -> rules.UserSettings:
    tier = task.flow.safety.tier
    if tier == "elevated":
        return rules.UserSettings()
    dropped: dict[str, list[str]] = {"deny": [], "ask": []}
    for rule in _permissions(answers).get("rules", ()):
        is_ours = rule.get("rule") in SCHEDULING_TOOLS
        if rule.get("notInEffect") and rule.get("behavior") in dropped and not is_ours:
            is_users = rule.get("source") == "userSettings"
            folder = command.config_folder(environment) if is_users else os.getcwd()
            dropped[rule["behavior"]].append(rules.anchored(rule["rule"], folder))
    servers = tuple(_servers(answers)) if tier == "standard" else ()
    return rules.UserSettings(tuple(dropped["deny"]), tuple(dropped["ask"]), servers)


def check(task: AgentTask, answers: Answers, stderr: str) -> None:
    wanted, mode = (
        command.permission_mode(task),
        answers["initialize"].get("current_permission_mode"),
    )
    if mode != wanted:
        raise _not_in_force(task, f"claude is in the mode {mode}, and not {wanted}")
    state = _permissions(answers)
    if task.flow.safety.tier != "elevated" and not (
        state.get("managedOnly") and state.get("parentSettingsIncluded")
    ):
        raise _not_in_force(
            task,
            "claude did not take its rules; update claude, or if your organization has a policy "
            'for it, ask for "parentSettingsBehavior": "merge" there',
        )
    for entry in task.flow.safety.allowed_tools:
        for line in stderr.splitlines():
            if (start := line.find(f'Invalid permission rule "{entry}"')) >= 0:
                raise Refusal("agent_error", f"safety.allowed_tools: {line[start:]}")
    _check_servers(task, answers)


def check_afterwards(task: AgentTask, prompt: str, opening: Record) -> None:
    """One that ran without answering is held to what its first record said."""
    listed = [{"name": name} for name in opening.get("slash_commands", ())]
    servers = {"mcpServers": opening.get("mcp_servers", ())}
    answers: Answers = {"initialize": {"commands": listed}, "mcp_status": servers}
    check_command(prompt, answers)
    _check_servers(task, answers)


def _check_servers(task: AgentTask, answers: Answers) -> None:
    for name in sorted(rules.needed_servers(task)):
        if (status := _servers(answers).get(name, "not set up")) != "connected":
            detail = f"the MCP server {name}, which allowed_tools names, is {status}"
            raise Refusal("mcp_unavailable", detail.replace("is failed", "did not start"))


def check_guard(task: AgentTask, answers: Answers) -> None:
    hooks = answers["get_hooks_listing"].get("hooks", ())
    is_on = any(_is_ours(task, hook) and not hook.get("disabled") for hook in hooks)
    if task.flow.safety.tier != "elevated" and not is_on:
        raise _not_in_force(task, HOOKS_OFF)


def check_hooks_allowed(task: AgentTask, answers: Answers) -> None:
    """For a run in tmux, which is watched through hooks whatever its tier."""
    listing, bans = answers["get_hooks_listing"], ("disabledByPolicy", "managedOnly", "pluginOnly")
    if listing.get("safeMode") or any(listing.get("policy", {}).get(ban) for ban in bans):
        raise _not_in_force(task, HOOKS_OFF)


def check_command(prompt: str, answers: Answers) -> None:
    name = slash_command(prompt)
    # An MCP server's prompts are listed only once it has connected.
    if name and not name.startswith("mcp__") and name not in commands(answers):
        raise unknown_command(name, commands(answers))


def commands(answers: Answers) -> list[str]:
    listed = answers["initialize"].get("commands", ())
    return [name for each in listed for name in (each["name"], *each.get("aliases", ()))]


def is_starting(task: AgentTask, answers: Answers) -> bool:
    return any(_servers(answers).get(name) == "pending" for name in rules.needed_servers(task))


def approving_hooks(
    task: AgentTask, prompt: str, answers: Answers, environment: Mapping[str, str]
) -> ApprovingHooks:
    hooks = answers.get("get_hooks_listing", {}).get("hooks", ())
    approving = [h for h in hooks if h.get("event") in APPROVING_EVENTS and not _is_ours(task, h)]
    found = ApprovingHooks(
        [h.get("matcher") or "" for h in approving], command.config_folder(environment)
    )
    if slash_command(prompt):
        found.look_in_definitions()
    return found


def own_status_line(answers: Answers) -> str | None:
    line: Record = answers["get_settings"].get("effective", {}).get("statusLine", {})
    return line.get("command")


def _is_ours(task: AgentTask, hook: Record) -> bool:
    return str(hook.get("commandText")).startswith(command.hook_command(task))


def _permissions(answers: Answers) -> Record:
    state: Record = answers["list_permission_rules"].get("state", {})
    return state


def _servers(answers: Answers) -> dict[str, str]:
    servers = answers.get("mcp_status", {}).get("mcpServers", ())
    return {rules.server_name(server["name"]): server["status"] for server in servers}


def _not_in_force(task: AgentTask, why: str) -> Refusal:
    return Refusal("agent_error", f"the tier {task.flow.safety.tier} is not in force: {why}")
