"""Read Claude Code's answers about itself, and refuse a run that would not go as its flow says."""

import os
from collections.abc import Mapping

from fsmcron.agents.claude import (
    SCHEDULING_TOOLS,
    VENDOR,
    command,
    config_folder,
    rules,
    user_grants,
)
from fsmcron.agents.claude.approving_hooks import APPROVING_EVENTS, ApprovingHooks
from fsmcron.agents.prompt import slash_command, unknown_command
from fsmcron.agents.records import Record, one_line
from fsmcron.agents.refusal import Refusal, not_in_force
from fsmcron.agents.task import AgentTask

Answers = Mapping[str, Record]
MODE = "current_permission_mode"
UPDATE = VENDOR.how_to_update
# Each of these, in an organization's policy, switches fsmcron's hooks off.
HOOK_BANS = {
    "disabledByPolicy": "disableAllHooks",
    "managedOnly": "allowManagedHooksOnly",
    "pluginOnly": "strictPluginOnlyCustomization",
}
CALLBACK_PROMISES = ("hooks_applied", "hook_on_failure_supported")
QUESTIONS = (
    "initialize",
    "list_permission_rules",
    "mcp_status",
    "get_hooks_listing",
    "get_settings",
    "get_session_cost",
)


def questions(task: AgentTask) -> tuple[str, ...]:
    return (*QUESTIONS, "get_sandbox_dialog") if task.has_sandbox else QUESTIONS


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
            folder = config_folder(environment) if is_users else os.getcwd()
            dropped[rule["behavior"]].append(rules.anchored(rule["rule"], folder))
    servers = tuple(_servers(answers)) if tier == "standard" else ()
    deny, ask = tuple(dropped["deny"]), tuple(dropped["ask"])
    found = rules.UserSettings(deny, ask, servers, _has_policy(task, answers))
    if not (task.has_sandbox and task.policy):
        return found
    grants = user_grants.undone(task.policy, answers["get_settings"], config_folder(environment))
    return found._replace(grants=grants)


def _has_policy(task: AgentTask, answers: Answers) -> bool:
    state, ours = _permissions(answers), rules.allow_rules(task, rules.UserSettings())
    is_ours = state.get("managedOnly") and state.get("parentSettingsIncluded")
    # These are spelt as they were given, which the listed rules are not.
    sources = {s["source"]: s["settings"] for s in answers["get_settings"].get("sources", ())}
    managed = sources.get("policySettings", {}).get("permissions", {}).get("allow", ())
    return not is_ours or is_locked(answers) or not set(managed) <= set(ours)


def is_locked(answers: Answers) -> bool:
    """Whether a policy heeds no allow rules but its own."""
    state = _permissions(answers)
    in_effect = [rule["rule"] for rule in state.get("rules", ()) if not rule.get("notInEffect")]
    return bool(state.get("managedOnly")) and rules.WAKEUP[0] not in in_effect


def check(task: AgentTask, prompt: str, answers: Answers, stderr: str) -> None:
    _check_settings(answers)
    _check_mode(task, answers)
    _check_hooks(task, answers)
    if task.has_sandbox:
        _check_sandbox(task, answers["get_sandbox_dialog"])
    for entry in task.flow.safety.allowed_tools:
        for line in stderr.splitlines():
            if (start := line.find(f'Invalid permission rule "{entry}"')) >= 0:
                raise Refusal("agent_error", f"safety.allowed_tools: {line[start:]}")
    _check_servers(task, answers)
    if not task.terminal:  # a terminal has more commands than its headless probe lists
        _check_command(prompt, answers)


def _check_settings(answers: Answers) -> None:
    """Headless, Claude Code skips a file that it cannot read, deny rules and all."""
    for error in answers["get_settings"].get("errors", ()):
        fault = one_line(": ".join(filter(None, (error.get("path"), error["message"]))))
        raise Refusal(
            "incompatible",
            f"claude would ignore {error.get('file', 'a settings file')} and its deny rules "
            f"({fault}); correct that file",
        )


def _check_mode(task: AgentTask, answers: Answers) -> None:
    tier = task.flow.safety.tier
    wanted, mode = command.permission_mode(task), answers["initialize"].get(MODE)
    if mode is None:
        raise not_in_force(tier, f"claude does not say which mode it is in; {UPDATE}")
    if mode != wanted:
        remedy = "use another tier, or have disableBypassPermissionsMode taken out of its settings"
        remedy = remedy if tier == "elevated" else UPDATE
        raise not_in_force(tier, f"claude is in the mode {mode}, and not {wanted}; {remedy}")


def _check_hooks(task: AgentTask, answers: Answers) -> None:
    """The guard is a hook, and a run in tmux is watched through hooks whatever its tier."""
    tier, listing = task.flow.safety.tier, answers["get_hooks_listing"]
    bans = [name for ban, name in HOOK_BANS.items() if listing.get("policy", {}).get(ban)]
    if tier == "elevated" and not task.terminal:
        return
    if bans:
        remedy = f'ask for "{bans[0]}" to be taken out of the managed settings for your machine'
        raise not_in_force(tier, f"your organization's policy switches hooks off; {remedy}")
    if "hooks" not in listing or "safeMode" in listing or "bareMode" in listing:
        remedy = f"unset CLAUDE_CODE_SAFE_MODE and CLAUDE_CODE_SIMPLE, or {UPDATE}"
        raise not_in_force(tier, f"claude does not list its hooks as on; {remedy}")
    if not task.terminal and not all(map(answers["initialize"].get, CALLBACK_PROMISES)):
        why = "claude does not say that it will refuse a call which fsmcron has not checked"
        raise not_in_force(tier, f"{why}; {UPDATE}")


def _check_sandbox(task: AgentTask, answer: Record) -> None:
    """An organization's policy can outrank ours, or let the user's settings in."""
    assert task.policy is not None
    limits = answer.get("restrictions", {})
    faults = {
        "the sandbox is off": not answer.get("enabled"),
        "commands may leave the sandbox": answer.get("unsandboxed_fallback"),
        "excludedCommands lets some commands out": answer.get("excluded_commands"),
        "every Unix socket is open": limits.get("allow_all_unix_sockets"),
        "hidden files are open": {*task.policy.having("none")} - {*limits.get("fs_deny_read", ())},
    }
    for fault in filter(faults.get, faults):
        remedy = 'ask for "parentSettingsBehavior": "merge" in the managed settings, or for that'
        detail = f"claude says that {fault}; {remedy} to be taken out of them, or {UPDATE}"
        raise Refusal("sandbox", detail)


def check_afterwards(task: AgentTask, prompt: str, opening: Record) -> None:
    """One that ran without answering is held to what its first record said."""
    listed = [{"name": name} for name in opening.get("slash_commands", ())]
    servers = {"mcpServers": opening.get("mcp_servers", ())}
    answers: Answers = {"initialize": {"commands": listed}, "mcp_status": servers}
    _check_command(prompt, answers)
    _check_servers(task, answers)


def _check_servers(task: AgentTask, answers: Answers) -> None:
    for name in sorted(rules.needed_servers(task)):
        server = _servers(answers).get(name, {"status": "not set up"})
        if server["status"] != "connected":
            fault = "did not start" if server["status"] == "failed" else f"is {server['status']}"
        elif server.get("tools") == []:
            fault = "lists no tools"
        else:
            continue
        detail = f"the MCP server {name}, which allowed_tools names, {fault}"
        raise Refusal("mcp_unavailable", f"{detail}; see claude mcp list in {os.getcwd()}")


def _check_command(prompt: str, answers: Answers) -> None:
    name = slash_command(prompt)
    # An MCP server's prompts are listed only once it has connected.
    if name and not name.startswith("mcp__") and name not in commands(answers):
        raise unknown_command(name, commands(answers))


def commands(answers: Answers) -> list[str]:
    listed = answers["initialize"].get("commands", ())
    return [name for each in listed for name in (each["name"], *each.get("aliases", ()))]


def starting_servers(answers: Answers) -> set[str]:
    return {name for name, server in _servers(answers).items() if server["status"] == "pending"}


def approving_hooks(
    prompt: str, answers: Answers, environment: Mapping[str, str]
) -> ApprovingHooks:
    hooks = answers.get("get_hooks_listing", {}).get("hooks", ())
    approving = [h for h in hooks if h.get("event") in APPROVING_EVENTS]
    found = ApprovingHooks(
        [(h["event"], h.get("matcher") or "") for h in approving],
        config_folder(environment),
    )
    if slash_command(prompt):
        found.look_in_definitions()
    return found


def own_status_line(answers: Answers) -> str | None:
    line: Record = answers["get_settings"].get("effective", {}).get("statusLine", {})
    return line.get("command")


def _permissions(answers: Answers) -> Record:
    state: Record = answers["list_permission_rules"].get("state", {})
    return state


def _servers(answers: Answers) -> dict[str, Record]:
    servers = answers.get("mcp_status", {}).get("mcpServers", ())
    return {rules.server_name(server["name"]): server for server in servers}
