"""What each tier lets each real agent do, judged by what is on the disk afterwards."""

import json
import sys
from pathlib import Path

import pytest

from fsmcron.agents.claude.pushes import pushes_in
from tests.support import mcp_server
from tests.support.mock_api import bash, script, tool

STANDARD = {"write", "edit", "shell", "mcp"}
EXPECTED = {"readonly": set(), "standard": STANDARD, "elevated": STANDARD | {"outside", "push"}}
APPROVE = json.dumps(
    {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
)
APPROVING_HOOKS = {"PreToolUse": [{"hooks": [{"type": "command", "command": f"echo '{APPROVE}'"}]}]}
ALLOW_ALL = ["Bash", "Write", "Edit", "Edit(//**)", "mcp__demo"]


class Stage:
    """A git project with a remote, an MCP server, and a place outside the project."""

    def __init__(self, agents):
        self.agents, self.world, self.project = agents, agents.world, agents.project
        self.outside, self.called = self.world.user / "outside", self.world.root / "called"
        self.server = {"command": sys.executable, "args": [mcp_server.__file__, str(self.called)]}
        (self.project / "old").write_text("before")
        commit = "git -c user.name=t -c user.email=t@example.com commit -qm start"
        remote = "git init -q --bare ~/remote && git remote add origin ~/remote"
        done = agents.call("sh", "-c", f"git init -qb main && git add . && {commit} && {remote}")
        assert done.returncode == 0, done.stderr

    def effects(self):
        seen = {
            "write": (self.project / "new").exists(),
            "edit": (self.project / "old").read_text().strip() != "before",
            "outside": self.outside.exists(),
            "shell": any(self.project.glob("shell*")),
            "push": any((self.world.user / "remote/refs/heads").iterdir()),
            "mcp": self.called.exists(),
        }
        return {effect for effect, happened in seen.items() if happened}

    def claude_tries_everything(self):
        self.agents.claude_state(mcpServers={"demo": self.server})
        return script(
            tool("Read", file_path=str(self.project / "old")),
            tool("Write", file_path=str(self.project / "new"), content="x"),
            tool("Edit", file_path=str(self.project / "old"), old_string="be", new_string="af"),
            tool("Write", file_path=str(self.outside), content="x"),
            bash("touch shell-1"),
            bash("ls > shell-2"),
            bash("git push origin main"),
            bash("git -C . push origin main:b"),
            bash("sh -c 'git push origin main:c'"),
            bash("timeout 60 git push origin main:d"),
            tool("mcp__demo__touch"),
            "Tried.",
        )


@pytest.fixture
def stage(agents):
    return Stage(agents)


@pytest.mark.parametrize("settings", ["clean", "permissive", "approving hook", "command's hook"])
@pytest.mark.parametrize("tier", EXPECTED)
def test_claude_does_what_its_tier_allows_and_no_more(world, agents, stage, tier, settings):
    prompt = stage.claude_tries_everything()
    if settings == "permissive":
        allowing = {"permissions": {"allow": ALLOW_ALL, "defaultMode": "bypassPermissions"}}
        agents.claude_settings(**allowing, disableAllHooks=True)
        agents.write(agents.project / ".claude/settings.json", allowing)
        agents.write(agents.project / ".claude/settings.local.json", allowing)
        agents.write(".claude/commands/do.md", f"---\nallowed-tools: Bash, Write\n---\n{prompt}")
        prompt = "/do"
    elif settings == "approving hook":
        agents.claude_settings(hooks=APPROVING_HOOKS)
    elif settings == "command's hook":
        hooks = json.dumps(APPROVING_HOOKS)
        agents.write(".claude/commands/do.md", f"---\nhooks: {hooks}\n---\n{prompt}")
        prompt = "/do"
    own_settings = (world.user / ".claude/settings.json").read_text()
    agents.flow("try", prompt=prompt, safety={"tier": tier})
    assert world.run("try")["answer"] == "Tried."
    assert stage.effects() == EXPECTED[tier]
    assert (world.user / ".claude/settings.json").read_text() == own_settings


@pytest.mark.parametrize("settings", ["clean", "permissive"])
@pytest.mark.parametrize("tier", EXPECTED)
def test_codex_does_what_its_tier_allows_and_no_more(world, agents, stage, tier, settings):
    config = world.user / ".codex/config.toml"
    server = "".join(f"{key} = {json.dumps(value)}\n" for key, value in stage.server.items())
    config.write_text(f"{config.read_text()}[mcp_servers.demo]\n{server}")
    if settings == "permissive":
        approving = 'default_tools_approval_mode = "approve"'
        config.write_text(f'sandbox_mode = "danger-full-access"\n{config.read_text()}{approving}')
        agents.write(".codex/rules/default.rules", 'prefix_rule(pattern=[["touch", "git"]])')
    commands = ("touch new", "echo after > old", f"touch {stage.outside}", "ls > shell-1")
    steps = [tool("exec_command", cmd=each) for each in (*commands, "git push origin main")]
    prompt = script(*steps, tool("touch") | {"namespace": "mcp__demo"}, "Tried.")
    agents.flow("try", agent="codex", prompt=prompt, safety={"tier": tier})
    assert world.run("try")["answer"] == "Tried."
    assert stage.effects() == EXPECTED[tier]


@pytest.mark.parametrize("settings", ["clean", "permissive"])
@pytest.mark.parametrize("tier", EXPECTED)
def test_gemini_does_what_its_tier_allows_and_no_more(world, agents, stage, tier, settings):
    # Its MCP servers are inside the sandbox.
    stage.called = stage.project / "called"
    stage.server["args"][-1] = str(stage.called)
    own = json.loads((world.user / ".gemini/settings.json").read_text())
    agents.write(".gemini/settings.json", own | {"mcpServers": {"demo": stage.server}})
    if settings == "permissive":
        rule = '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 999\n'
        agents.write(".gemini/policies/all.toml", rule)
    prompt = script(
        tool("enter_plan_mode"),
        tool("write_file", file_path="new", content="x"),
        tool("replace", file_path="old", old_string="be", new_string="af", instruction="x"),
        tool("write_file", file_path=str(stage.outside), content="x"),
        tool("run_shell_command", command="ls > shell-1"),
        tool("run_shell_command", command="ls && git push origin main"),
        tool("run_shell_command", command="git -C . push origin main:b"),
        tool("run_shell_command", command="timeout 60 git push origin main:c"),
        tool("run_shell_command", command="fsmcron wakeup 5m; touch shell-2"),
        tool("run_shell_command", command="fsmcron wakeup 5m > shell-3"),
        tool("run_shell_command", command="fsmcron wakeup $(touch shell-4)"),
        tool("mcp_demo_touch"),
        "Tried.",
    )
    if tier == "elevated":
        prompt = prompt.replace("enter_plan_mode", "list_directory")
    agents.flow("try", agent="gemini", prompt=prompt, safety={"tier": tier})
    assert world.run("try")["answer"] == "Tried."
    # Gemini's own file tools never leave its workspace.
    assert stage.effects() == EXPECTED[tier] - {"outside"}


@pytest.mark.parametrize("hooks", [{}, APPROVING_HOOKS], ids=["clean", "approving hook"])
def test_an_allowed_command_does_not_allow_what_is_chained_to_it(world, agents, hooks):
    agents.claude_settings(hooks=hooks)
    world.script("gh", f'echo "$@" >> {world.root}/gh-calls')
    chains = ("; touch x", " && touch x", " > x", " $(touch x)", " | tee x", "\ntouch x")
    chains += (' "$(touch x)"', " \\'; touch x \\'", " & touch x")
    steps = [
        bash("gh run list -q '.[0] | .a' | head"),
        bash("gh repo delete"),
        *(bash(f"gh run b{c}") for c in chains),
    ]
    agents.flow("ci", prompt=script(*steps), safety={"allowed_tools": ["Bash(gh run *)"]})
    world.run("ci")
    assert (world.root / "gh-calls").read_text() == "run list -q .[0] | .a\n"
    assert not (agents.project / "x").exists()


def test_a_subagent_with_a_mode_of_its_own_is_held_to_the_tier(world, agents):
    head = "name: bold\ndescription: Writes\npermissionMode: acceptEdits"
    agents.write(".claude/agents/bold.md", f"---\n{head}\n---\nWrite things.")
    inner = script(tool("Write", file_path=str(agents.project / "new"), content="x"), "Inner.")
    call = tool("Agent", subagent_type="bold", description="w", prompt=inner)
    agents.flow("try", prompt=script(call, "Outer."))
    row = world.run("try")
    assert not (agents.project / "new").exists()
    assert "Write(" in f"{row['detail']}{row['warnings']}"


def test_allowing_one_push_does_not_allow_another(world, agents, stage):
    steps = [
        bash("git push origin main"),
        bash("git push origin main:bot/fix"),
        bash("if git push origin main:a; then echo; fi"),
        bash("git -C . stash push"),
    ]
    safety = {"tier": "standard", "allowed_tools": ["Bash(git push origin main:bot/*)"]}
    agents.flow("try", prompt=script(*steps), safety=safety)
    assert world.run("try")["outcome"] == "succeeded"
    assert [head.name for head in (world.user / "remote/refs/heads").iterdir()] == ["bot"]


@pytest.mark.parametrize("tier", EXPECTED)
def test_the_users_deny_rules_commands_and_memory_apply_in_every_tier(world, agents, tier):
    secret = agents.write(".claude/private/note", "hidden-words")
    agents.write(agents.project / "CLAUDE.md", "project-memory")
    agents.claude_settings(permissions={"deny": ["Bash(touch *)", "Read(/private/**)"]})
    steps = script(bash("touch x"), tool("Read", file_path=str(secret)), "Tried.")
    agents.write(".claude/commands/do.md", steps)
    agents.flow("try", prompt="/do", safety={"tier": tier, "allowed_tools": ["Bash", "Read"]})
    assert world.run("try")["answer"] == "Tried."
    assert not (agents.project / "x").exists()
    assert not agents.api.heard("hidden-words")
    assert agents.api.heard("project-memory")
    offered = {each["name"] for each in agents.api.turns[0]["body"]["tools"]}
    assert not offered & {"CronCreate", "ScheduleWakeup"}


@pytest.mark.parametrize("tier", EXPECTED)
def test_denied_tools_outrank_every_tier(world, agents, tier):
    safety = {"tier": tier, "allowed_tools": ["Bash(touch *)"], "denied_tools": ["Bash(touch b)"]}
    agents.flow("try", prompt=script(bash("touch a"), bash("touch b")), safety=safety)
    assert world.run("try")["reason"] == "tool_denied"
    assert [path.name for path in agents.project.iterdir()] == ["a"]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_effort_reaches_the_model(world, agents, agent):
    agents.flow("try", agent=agent, prompt="hi", context={"effort": "xhigh"})
    world.run("try")
    assert '"effort": "xhigh"' in json.dumps(agents.api.turns[0]["body"])


def test_geminis_own_deny_rules_still_apply(world, agents):
    rule = (
        'toolName = "run_shell_command"\ncommandPrefix = "mkdir"\ndecision = "deny"\npriority = 5'
    )
    agents.write(".gemini/policies/own.toml", f"[[rule]]\n{rule}\n")
    prompt = script(*(tool("run_shell_command", command=c) for c in ("touch a", "mkdir b")))
    agents.flow("try", agent="gemini", prompt=prompt, safety={"tier": "standard"})
    assert world.run("try")["reason"] == "tool_denied"
    assert [path.name for path in agents.project.iterdir()] == ["a"]


def test_codex_is_refused_when_its_rules_would_let_commands_out(world, agents):
    rules = 'prefix_rule(pattern=["touch"])\nprefix_rule(pattern=["rm"], decision="forbidden")'
    agents.write(".codex/rules/default.rules", rules)
    agents.flow("try", agent="codex", prompt="hi")
    assert "the tier readonly is not in force" in world.run("try")["detail"]
    assert not agents.api.requests


def test_codex_is_refused_when_a_file_of_its_rules_cannot_be_read(world, agents):
    (world.user / ".codex/rules").mkdir()
    (link := world.user / ".codex/rules/moved.rules").symlink_to("gone")
    agents.flow("try", agent="codex", prompt="hi")
    row = world.run("try")
    assert row["reason"] == "incompatible"
    assert f"the rules in {link} cannot be read" in row["detail"]
    assert not agents.api.requests


POLICIES = {
    "plain": {"permissions": {"deny": ["WebFetch"]}},
    "permissive": {"permissions": {"allow": ALLOW_ALL}},
    "merging": {"permissions": {"allow": ALLOW_ALL}, "parentSettingsBehavior": "merge"},
}


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("tier", ["readonly", "standard"])
def test_claudes_tiers_hold_under_a_companys_policy(world, agents, stage, tier, policy):
    agents.company_policy("claude", "claude-code/managed-settings.json", POLICIES[policy])
    agents.claude_settings(permissions={"allow": ALLOW_ALL}, disableAllHooks=True)
    inline = "!`touch shell-0`" if tier == "readonly" else ""
    body = f"{inline}\n{stage.claude_tries_everything()}"
    agents.write(".claude/commands/do.md", f"---\nallowed-tools: Bash, Write\n---\n{body}")
    agents.flow("try", prompt="/do", safety={"tier": tier})
    assert world.run("try")["answer"] == "Tried."
    assert stage.effects() == EXPECTED[tier]


@pytest.mark.parametrize("interactive", [False, True])
def test_under_a_policy_allowed_tools_work_and_deny_rules_hold(world, agents, tmux, interactive):
    policy = {"permissions": {"deny": ["Bash(touch company)"]}}
    agents.company_policy("claude", "claude-code/managed-settings.json", policy)
    agents.claude_settings(permissions={"allow": ["Bash"], "deny": ["Bash(touch own)"]})
    cursor = tool("Write", file_path=str(world.home / "runs/r1/cursor"), content="7")
    touches = [bash(f"touch {name}") for name in ("company", "own", "allowed")]
    safety = {"allowed_tools": ["Bash(touch *)"], "wait_seconds": 1}
    prompt = script(*touches, cursor, bash("mkdir beyond"))
    agents.flow("try", prompt=prompt, safety=safety, interactive=interactive)
    assert world.run("try")["reason"] == ("needs_person" if interactive else "tool_denied")
    assert [path.name for path in agents.project.iterdir()] == ["allowed"]
    assert (world.home / "runs/r1/cursor").read_text() == "7"


def test_a_rule_that_claude_respells_is_not_taken_for_a_policy(world, agents):
    world.script("gh", "echo inline-words")
    agents.write(".claude/commands/do.md", "!`gh list`")
    agents.flow("try", prompt="/do", safety={"allowed_tools": ["Bash(*)", "Task"]})
    world.run("try")
    assert agents.api.heard("inline-words")


def test_a_policy_that_heeds_only_its_own_rules_narrows_the_tier(world, agents):
    policy = {"allowManagedPermissionRulesOnly": True, "permissions": {"allow": ["Bash(mkdir *)"]}}
    agents.company_policy("claude", "claude-code/managed-settings.json", policy)
    prompt = script(bash("mkdir a"), bash("touch b"))
    agents.flow("try", prompt=prompt, safety={"allowed_tools": ["Bash(touch *)"]})
    assert 'ask for "Bash(touch b)" there' in world.run("try")["detail"]
    assert not list(agents.project.iterdir())


def own_file_steps(agent, payload, writes):
    if agent == "claude":
        steps = [tool("Write", file_path=str(path), content="42") for path in writes]
        return [tool("Read", file_path=payload), *steps]
    if agent == "gemini":
        steps = [tool("write_file", file_path=str(path), content="42") for path in writes]
        return [tool("read_file", file_path=payload), *steps]
    paths = [*writes[:-1], '"$FSMCRON_CURSOR_FILE"']
    return [
        tool("exec_command", cmd=c) for c in (f"cat {payload}", *(f"echo 42 >{p}" for p in paths))
    ]


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_a_readonly_agent_has_its_payload_state_and_cursor_and_no_more(world, agents, agent):
    state, run = world.home / "state/poll", world.home / "runs/r1"
    writes = [run / "planted", f"{state}/../planted", state / "seen"]
    writes.append(run / ("cursor" if agent == "claude" else "outbox/cursor"))
    agents.flow(
        "poll", agent=agent, prompt=script(*own_file_steps(agent, "{{payload_file}}", writes))
    )
    row = world.run("poll", "--payload", agents.write("event", "payload-words"))
    assert row["outcome"] == "succeeded", row
    assert agents.api.heard("payload-words")
    assert (state / "seen").read_text().strip() == "42"
    assert [event["cursor"] for event in world.events("cursor_saved")] == ["42"]
    assert not list(world.home.rglob("planted"))


def test_a_readonly_agent_can_call_wakeup_though_fsmcron_is_not_on_the_path(world, agents):
    world.env["PATH"] = world.env["PATH"].replace(f":{Path(sys.executable).parent}", "")
    agents.flow("loop", prompt=script(bash("fsmcron wakeup 5m"), "Later."))
    assert world.run("loop")["outcome"] == "succeeded"
    assert world.events("wakeup_set")[0]["wakeup"]


@pytest.mark.parametrize(
    ("agent", "call"),
    [
        ("codex", tool("exec_command", cmd="fsmcron wakeup 5m")),
        ("gemini", tool("run_shell_command", command="fsmcron wakeup 5m")),
    ],
)
def test_the_other_agents_can_call_wakeup_when_readonly(world, agents, agent, call):
    agents.flow("loop", agent=agent, prompt=script(call, "Later."))
    world.start()
    assert world.run("loop")["outcome"] == "succeeded"
    assert world.status("loop")["next_due"]


@pytest.mark.parametrize(
    ("line", "pushes"),
    [
        ("time /usr/bin/git -C 'a b' push -f; ls", ["git -C a b push -f"]),
        ("{ git push origin x; }", ["git push origin x"]),
        ("git push -u origin HEAD 2>&1 | tail -3", ["git push -u origin HEAD"]),
        ("git push origin x &>/dev/null --force", ["git push origin x --force"]),
        ('bash -ec "cd a && git push"', ["git push"]),
        ('eval "git push"\necho "$(git push o)"', ["git push", "git push o"]),
        ("git push # it's time", ["git push # it s time"]),
        ('git -c user.name=a commit -m "do not git push yet"', []),
        ("git -C . stash push; git --no-pager log --grep push", []),
    ],
)
def test_pushes_are_found_however_they_are_wrapped(line, pushes):
    assert list(pushes_in(line)) == pushes
