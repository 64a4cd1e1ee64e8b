"""Each way that a headless run of a real agent can end gets the right outcome and reason."""

import json
import signal
import subprocess
import time

import pytest

from tests.support.mock_api import bash, script, tool, usage_limit
from tests.support.world import wait_for

ENDLESS = bash("ls") | {"loop": True, "usage": [10000, 500]}
LOW_CREDIT = {"http": 400, "message": "Your credit balance is too low to access the API."}
SPEND_LIMIT = "You have reached your specified workspace API usage limits."
LAPSED = "OAuth authentication is currently not allowed for this organization."


def end_of(row):
    return row["outcome"], row["reason"]


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_a_success_records_all_that_is_known_about_it(world, agents, agent):
    look = {
        "claude": bash("ls"),
        "codex": tool("exec_command", cmd="ls"),
        "gemini": tool("list_directory", dir_path="."),
    }
    agents.flow("ask", agent=agent, prompt="-v " + script(look[agent], "All \x1b[31mwell."))
    row = world.run("ask")
    assert end_of(row) == ("succeeded", None)
    assert (row["turns"], row["input_tokens"], row["output_tokens"]) == (2, 2000, 100)
    assert row["cost_usd"] == (0.01 if agent == "claude" else None)
    assert row["conversation"] and row["model"] and row["cli_version"]
    assert (world.home / "runs" / row["run"] / "answer").read_text().endswith("well.")
    assert agents.api.heard("FSMCRON-FAILED:")
    shown = world.cli("logs", "ask").stdout
    assert "All well.\n" in shown and "* " in shown and '"type"' not in shown
    assert '"type"' in world.cli("logs", "ask", "--raw").stdout


@pytest.mark.parametrize(
    ("steps", "safety", "reason"),
    [
        ([ENDLESS], {"max_turns": 2}, "max_turns"),
        ([ENDLESS], {"max_cost_usd": 0.08}, "budget"),
        ([{"text": "Done", "usage": [90000, 9]}], {"max_cost_usd": 0.08}, "budget"),
        ([{"http": 401}], {}, "auth"),
        ([{"http": 429}], {}, "usage_limit"),
        ([LOW_CREDIT], {}, "usage_limit"),
        ([{"http": 400, "message": SPEND_LIMIT}], {}, "usage_limit"),
        ([{"http": 402}], {}, "usage_limit"),
        ([{"http": 400, "message": "This organization has been disabled."}], {}, "auth"),
        ([{"http": 403, "message": LAPSED}], {}, "auth"),
        ([{"http": 408}], {}, "unreachable"),
        ([{"http": 400}], {}, "agent_error"),
        ([{"http": 404}], {}, "agent_error"),
        ([{"http": 500}], {}, "unreachable"),
        ([{"http": 529}], {}, "unreachable"),
        ([{"text": "No", "stop": "refusal", "loop": True}], {}, "agent_error"),
        ([bash("touch x"), "All done!"], {}, "tool_denied"),
        (["I tried.\nFSMCRON-FAILED: no access"], {}, "pattern"),
        (["The log said:\n```\nAPI Error: 500\n```\nI fixed it."], {}, None),
    ],
)
def test_claudes_outcomes(world, agents, steps, safety, reason):
    agents.flow("ask", prompt=script(*steps), safety=safety)
    assert end_of(world.run("ask")) == ("failed" if reason else "succeeded", reason)


@pytest.mark.parametrize(
    ("agent", "step", "reason"),
    [
        ("codex", {"http": 401}, "auth"),
        ("codex", {"http": 429}, "usage_limit"),
        ("codex", {"http": 429, "type": "usage_not_included"}, "auth"),
        ("codex", {"http": 400, "message": "Billing hard limit has been reached"}, "usage_limit"),
        ("codex", {"http": 500}, "unreachable"),
        ("codex", {"text": "Part", "stop": "max_tokens"}, "agent_error"),
        ("codex", tool("exec_command", cmd="touch x"), "tool_denied"),
        ("codex", tool("exec_command", cmd="ls") | {"loop": True}, "max_turns"),
        ("gemini", {"http": 401}, "auth"),
        ("gemini", {"http": 400, "message": "API key expired. Please renew the API key."}, "auth"),
        ("gemini", tool("write_file", file_path="x", content="x"), "tool_denied"),
        ("gemini", tool("list_directory", dir_path=".") | {"loop": True}, "max_turns"),
    ],
)
def test_the_other_agents_outcomes(world, agents, agent, step, reason):
    agents.flow("ask", agent=agent, prompt=script(step), safety={"max_turns": 2})
    assert end_of(world.run("ask")) == ("failed", reason)


def test_a_cloud_login_that_cannot_be_loaded_is_auth(world, agents):
    world.env |= dict.fromkeys(("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL"), agents.api.url)
    world.env |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1"}
    agents.flow("ask", prompt="hi", context={"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}})
    row = world.run("ask")
    assert row["reason"] == "auth" and "refresh your AWS credentials" in row["detail"]


def test_a_refused_connection_is_unreachable(world, agents):
    agents.api.close()
    agents.flow("ask", prompt="hi")
    assert end_of(world.run("ask")) == ("failed", "unreachable")


def test_an_earlier_refusal_is_only_a_warning(world, agents):
    agents.flow("ask", prompt=script(bash("touch x"), bash("ls"), "Done."))
    row = world.run("ask")
    assert end_of(row) == ("succeeded", None)
    assert "Bash(touch x) was refused" in row["warnings"][0]


def test_verify_outranks_a_boast_and_a_refused_call(world, agents):
    agents.flow("boasts", prompt=script("All done."), verify="echo 2 of 3 are missing; false")
    agents.flow("modest", prompt=script(bash("touch x"), "API Error: x"), verify="true")
    row = world.run("boasts")
    assert (*end_of(row), row["evidence"]) == ("failed", "verify", "2 of 3 are missing")
    assert end_of(world.run("modest")) == ("succeeded", None)


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_an_unknown_command_fails_before_any_model_call(world, agents, agent):
    agents.write(".claude/commands/fix-build.md", "Fix it.")
    agents.write(".gemini/commands/fix-build.toml", 'prompt = "Fix it."')
    agents.flow("fix", agent=agent, prompt="/fix-biuld now")
    row = world.run("fix")
    assert end_of(row) == ("failed", "unknown_command")
    assert agent == "codex" or "did you mean /fix-build?" in row["detail"]
    assert not agents.api.requests


def test_a_command_whose_inline_shell_is_refused_fails_before_any_model_call(world, agents):
    agents.write(".claude/commands/fix.md", "Fix !`make errors`")
    agents.flow("fix", prompt="/fix")
    row = world.run("fix")
    assert end_of(row) == ("failed", "tool_denied")
    assert '"Bash(make errors)"' in row["detail"]
    assert not agents.api.requests


def test_a_large_prompt_file_saved_on_windows_arrives_whole(world, agents):
    path = world.root / "prompt.md"
    path.write_bytes("\ufeff/var/log is full\r\n".encode() + b"word " * 50_000 + b"the-end\r\n")
    agents.flow("ask", prompt_file=str(path))
    assert end_of(world.run("ask")) == ("succeeded", None)
    assert agents.api.heard("/var/log is full\nword") and agents.api.heard("the-end")


def test_a_needed_mcp_server_that_does_not_start_fails_the_run(world, agents):
    agents.claude_state(mcpServers={"slack": {"command": "false"}})
    agents.flow("needs", prompt="hi", safety={"allowed_tools": ["mcp__slack__*"]})
    agents.flow("does-not", prompt="hi")
    assert end_of(world.run("needs")) == ("failed", "mcp_unavailable")
    assert not agents.api.requests
    assert end_of(world.run("does-not")) == ("succeeded", None)


def test_a_background_task_is_waited_for(world, agents):
    steps = script(bash("sleep 1; touch late", run_in_background=True), "Waiting.", "Finished.")
    agents.flow("ask", prompt=steps, safety={"tier": "standard"})
    row = world.run("ask")
    assert (row["outcome"], row["cost_usd"]) == ("succeeded", 0.015)
    assert row["answer"] == "Waiting.\n\nFinished."
    assert (agents.project / "late").exists()


def test_tools_still_work_in_a_turn_for_a_task_that_ended_during_the_last_reply(world, agents):
    task = bash("until [ -e go ]; do sleep 0.05; done", run_in_background=True)
    steps = script(task, {"text": "Waiting.", "after": "task"}, bash("touch late"), "Finished.")
    agents.flow("ask", prompt=steps, safety={"tier": "standard"})
    world.spawn("run", "ask", "--wait")
    wait_for(lambda: len(agents.api.turns) == 2, "the last reply")
    (agents.project / "go").touch()
    wait_for(lambda: "task_notification" in (world.home / "runs/r1/output").read_text())
    agents.api.release("task")
    world.wait_for_row("ask", outcome="succeeded")
    assert (agents.project / "late").exists()


def test_a_call_that_the_guard_cannot_read_is_refused(world, agents):
    agents.wrap("claude", '$real "$@" | sed -u /hook_callback/s/tool_input/renamed/')
    agents.flow("ask", prompt=script(bash("touch made"), "Tried."), safety={"tier": "standard"})
    assert "Bash(touch made) was refused" in world.run("ask")["detail"]
    assert not (agents.project / "made").exists()


def test_an_agent_that_gives_its_result_and_never_exits_is_reaped_as_a_success(world, agents):
    agents.wrap("claude", '$real "$@"; sleep 600')
    agents.flow("ask", prompt="hi")
    row = world.run("ask")
    assert (row["outcome"], row["answer"]) == ("succeeded", "OK")
    wait_for(lambda: not world.processes(), "the run's processes to end")


@pytest.mark.parametrize(
    ("number", "reason"),
    [(signal.SIGINT, "agent_error"), (signal.SIGTERM, "exit"), (signal.SIGKILL, "signal")],
)
def test_an_agent_ended_by_someone_elses_signal_has_failed(world, agents, number, reason):
    agents.flow("ask", prompt=script({"after": "never"}))
    waiting = world.spawn("run", "ask", "--wait", "--json", stdout=subprocess.PIPE)
    wait_for(lambda: agents.api.turns, "the model to be called")
    next(p for p in world.processes() if p.info["cmdline"][:1] == ["claude"]).send_signal(number)
    assert end_of(json.load(waiting.stdout)) == ("failed", reason)


def test_one_usage_limit_holds_every_flow_of_the_account_until_its_reset(world, agents):
    agents.subscribe()
    resets_at = int(time.time()) + 3600
    agents.flow("first", prompt=script(usage_limit(resets_at)))
    agents.flow("second", prompt="hi")
    world.flow("plain", command="true")
    world.start()
    assert end_of(world.run("first")) == ("failed", "usage_limit")
    assert world.events("account_moved")[-1]["until"] == resets_at
    world.cli("run", "second")
    world.wait_for_status("second", held_reason="usage_limit")
    assert world.run("plain")["outcome"] == "succeeded"
    assert world.status("first")["failure_count"] == 0


def test_credentials_reach_no_file_of_the_run(world, agents):
    secret = "made-up-token-12345"
    agents.api.default = [bash("echo $DEPLOY_TOKEN"), {"text": f"It is {secret}"}]
    context = {"env": {"DEPLOY_TOKEN": secret}}
    agents.flow("ask", prompt="hi", safety={"tier": "standard"}, context=context)
    assert world.run("ask")["answer"] == "It is [secret]"
    files = [path for name in ("runs", "events") for path in (world.home / name).rglob("*")]
    assert not [path for path in files if path.is_file() and secret in path.read_text()]


@pytest.mark.parametrize(
    ("fields", "status", "reason"),
    [({"interactive": True}, 500, "unreachable"), ({"agent": "gemini"}, 429, "usage_limit")],
)
def test_a_timeout_while_retrying_is_the_accounts_fault(
    world, agents, tmux, fields, status, reason
):
    del world.env["CLAUDE_CODE_MAX_RETRIES"]
    agents.flow("job", prompt=script({"http": status}), safety={"timeout_seconds": 20}, **fields)
    assert world.run("job")["reason"] == reason
    assert world.status("job")["failure_count"] == 0
