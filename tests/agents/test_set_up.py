"""A CLI or a set-up that cannot run a flow: the run says what to do, and so does `doctor`."""

import os

import pytest

from fsmcron.agents.environment import logins_of
from fsmcron.flow.spec import Flow
from tests.support.agents import CODEX_CONFIG, NOBODY, needs_namespaces

pytestmark = pytest.mark.usefixtures("tmux")
POLICY = "claude-code/managed-settings.json"
both_ways = pytest.mark.parametrize("interactive", [False, True], ids=["headless", "tmux"])


def problems(world):
    rows = world.lines("doctor", status=None)
    found = [row for row in rows if (row["check"], row["status"]) == ("agents", "problem")]
    return "\n".join(f"{row['detail']}; {row['remedy']}" for row in found)


def assert_refused(agents, reason, *words, **fields):
    agents.flow("ask", prompt="hi", **fields)
    found, row = problems(agents.world), agents.world.run("ask")
    assert row["reason"] == reason, row
    assert all(each in row["detail"] and each in found for each in words), (row["detail"], found)
    assert not agents.api.requests


def test_doctor_passes_sound_agents_of_another_version_and_calls_no_model(world, agents):
    for agent in ("claude", "codex", "gemini"):
        agents.wrap(agent, 'test "$1" = --version && exec echo 0.0.1\nexec $real "$@"')
        agents.flow(agent, agent=agent, prompt="hi")
    assert problems(world) == ""
    assert not agents.api.requests


@pytest.mark.parametrize(
    "way", [{}, {"interactive": True}, {"agent": "codex"}, {"agent": "gemini"}], ids=str
)
def test_a_flag_that_the_cli_has_dropped(agents, way):
    body = 'case "$*" in *json*) set -- "$@" --dropped;; esac\nexec $real "$@"'
    agents.wrap(way.get("agent", "claude"), body)
    assert_refused(agents, "incompatible", "dropped", "npm install -g", **way)


def test_a_field_that_claude_has_dropped(agents):
    agents.wrap("claude", '$real "$@" | sed -u s/current_permission_mode/renamed/')
    assert_refused(agents, "incompatible", "which mode", "npm install -g")


@pytest.mark.parametrize("promise", ["hooks_applied", "hook_on_failure_supported"])
def test_a_claude_that_might_let_an_unchecked_call_through(agents, promise):
    agents.wrap("claude", f'$real "$@" | sed -u s/{promise}/renamed/')
    assert_refused(agents, "incompatible", "has not checked", "npm install -g")


@both_ways
@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("user/.claude/settings.json", '{"permissions": {'),
        ("project/.claude/settings.json", {"permissions": {"deny": "Bash"}}),
        ("user/.claude.json", "{"),
    ],
)
def test_malformed_settings_of_claudes(world, agents, path, content, interactive):
    file = agents.write(world.root / path, content)
    assert_refused(agents, "incompatible", str(file), interactive=interactive)


@pytest.mark.parametrize(
    ("agent", "path"),
    [
        ("codex", ".codex/config.toml"),
        ("gemini", ".gemini/settings.json"),
        ("gemini", ".gemini/policies/own.toml"),
    ],
)
def test_malformed_settings_of_the_others(agents, agent, path):
    agents.write(path, "[[{")
    assert_refused(agents, "incompatible", os.path.basename(path), agent=agent)


@both_ways
@pytest.mark.parametrize("ban", ["allowManagedHooksOnly", "disableAllHooks"])
def test_a_policy_that_switches_hooks_off(agents, ban, interactive):
    agents.company_policy("claude", POLICY, {ban: True})
    assert_refused(agents, "incompatible", f'ask for "{ban}"', interactive=interactive)


@both_ways
@pytest.mark.parametrize("mode", ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"])
def test_a_mode_that_switches_hooks_off(world, agents, mode, interactive):
    world.env[mode] = "1"
    assert_refused(agents, "incompatible", mode, interactive=interactive)


def test_elevated_as_root(world, agents):
    needs_namespaces()
    world.prefix = ["unshare", "-Ur"]
    assert_refused(agents, "incompatible", "an ordinary user", safety={"tier": "elevated"})


def test_a_policy_that_forbids_the_bypass_mode(agents):
    policy = {"permissions": {"disableBypassPermissionsMode": "disable"}}
    agents.company_policy("claude", POLICY, policy)
    assert_refused(agents, "incompatible", "disableBypass", safety={"tier": "elevated"})


def test_a_system_policy_for_gemini(agents):
    agents.company_policy("gemini", "gemini-cli/policies/all.toml", "")
    agents.world.prefix += ["unshare", "-Urm", "sh", "-c"]
    agents.world.prefix += [f'mount --bind {agents.world.root}/etc /etc && exec "$@"', "-"]
    assert_refused(agents, "incompatible", "/etc/gemini-cli/policies", agent="gemini")


def test_a_sandbox_that_codex_cannot_start(agents):
    needs_namespaces()
    # This limit is the private namespace's own.
    inside = 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"'
    agents.wrap("codex", f"""exec unshare -Ur sh -c '{inside}' - $real "$@" """)
    assert_refused(agents, "sandbox", "bwrap: ", "user namespaces", agent="codex")


def test_a_folder_of_codexs_that_is_not_its_own(agents):
    needs_namespaces()
    folder = f"/tmp/codex-daemon-{NOBODY}"
    as_user = f"unshare --user --map-user={NOBODY} --map-group={NOBODY}"
    inside = f'mkdir -pm 700 {folder}; mount -t tmpfs none {folder} && exec {as_user} "$@"'
    agents.wrap("codex", f"""exec unshare -Urm sh -c '{inside}' - $real "$@" """)
    assert_refused(agents, "sandbox", "user-owned directory", agent="codex")


def test_gemini_with_no_login(world, agents):
    world.config()
    assert_refused(agents, "auth", '"pass_env": ["GEMINI_API_KEY"]', agent="gemini")


def test_doctor_names_the_key_that_codex_reads(world, agents):
    agents.flow("ask", agent="codex", prompt="hi")
    world.config()
    assert '"pass_env": ["OPENAI_API_KEY"]' in problems(world)
    keyless = CODEX_CONFIG.format(url=agents.api.url).replace('env_key = "OPENAI_API_KEY"', "")
    agents.write(".codex/config.toml", keyless)
    assert problems(world) == "" and world.run("ask")["outcome"] == "succeeded"
    agents.write(".codex/config.toml", keyless.replace('model_provider = "mock"', ""))
    world.config(pass_env=["OPENAI_API_KEY"])
    assert "CODEX_API_KEY" in (found := problems(world)) and "OPENAI_API_KEY" not in found


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        ("claude", "CLAUDE_CODE_OAUTH_TOKEN"),
        ("claude", "CLAUDE_CODE_USE_BEDROCK"),
        ("codex", "CODEX_ACCESS_TOKEN"),
        ("gemini", "GOOGLE_CLOUD_PROJECT"),
    ],
)
def test_a_variable_that_chooses_the_account_makes_another_login(agent, name):
    flow = Flow(prompt="hi", agent=agent)
    assert len({logins_of(flow, own) for own in ({}, {name: "a"}, {name: "b"})}) == 3
