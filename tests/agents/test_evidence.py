"""Ways in which a real CLI exits 0 though no model did the job, or part of the answer is lost."""

import json
import sys
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from fsmcron.agents.answer import require_work
from fsmcron.core.values import Report
from fsmcron.keeper.evidence import declared_failure
from tests.agents.live import Live
from tests.support import mcp_server
from tests.support.agents import hook
from tests.support.mock_api import bash, script, tool
from tests.support.world import wait_for

pytestmark = pytest.mark.usefixtures("tmux")
BLOCK = "echo hook-words >&2; exit 2"
HALT = f"echo '{json.dumps({'continue': False, 'stopReason': 'hook-words'})}'"
DEFER = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "defer"}}
LOOK = {
    "claude": bash("ls"),
    "codex": tool("exec_command", cmd="ls"),
    "gemini": tool("list_directory", dir_path="."),
}
both_ways = pytest.mark.parametrize("interactive", [False, True], ids=["headless", "tmux"])
every_way = pytest.mark.parametrize(
    "way", [{}, {"interactive": True}, {"agent": "codex"}, {"agent": "gemini"}], ids=str
)


def run(agents, prompt, **fields):
    agents.flow("ask", prompt=prompt, **fields)
    return agents.world.run("ask")


@both_ways
@pytest.mark.parametrize(
    ("event", "command", "reason"),
    [
        ("UserPromptSubmit", BLOCK, "agent_error"),
        ("UserPromptSubmit", HALT, "agent_error"),
        ("UserPromptExpansion", BLOCK, "agent_error"),
        ("PreToolUse", BLOCK, "tool_denied"),
        ("PreToolUse", HALT, "agent_error"),
        ("PostToolUse", HALT, "agent_error"),
        ("PostToolBatch", BLOCK, "agent_error"),
        ("Stop", BLOCK, "agent_error"),
    ],
)
def test_a_hook_that_stops_claude_is_quoted(agents, event, command, reason, interactive):
    agents.claude_settings(hooks=hook(event, command))
    agents.write(".claude/commands/do.md", script(bash("ls"), "Done."))
    row = run(agents, "/do", interactive=interactive)
    assert row["reason"] == reason and "hook-words" in row["detail"], row


def test_a_deferred_call_is_not_a_success(agents):
    agents.claude_settings(hooks=hook("PreToolUse", f"echo '{json.dumps(DEFER)}'"))
    assert run(agents, script(bash("ls")))["detail"] == "a PreToolUse hook deferred Bash(ls)"


def test_a_plugins_hook_is_quoted_and_a_missing_plugin_is_a_warning(world, agents):
    plugin = world.root / "plugin"
    agents.write(plugin / ".claude-plugin/plugin.json", {"name": "strict"})
    agents.wrap("claude", f'exec $real --plugin-dir {plugin} "$@"')
    agents.write(plugin / "hooks/hooks.json", {"hooks": hook("UserPromptSubmit", BLOCK)})
    assert "hook-words" in run(agents, "hi")["detail"]
    agents.write(plugin / "hooks/hooks.json", "{")
    assert "the plugin" in run(agents, "hi")["warnings"][0]


@pytest.mark.parametrize(
    ("event", "command", "reason"),
    [
        ("BeforeAgent", BLOCK, "agent_error"),
        ("BeforeModel", BLOCK, "agent_error"),
        ("BeforeTool", BLOCK, "tool_denied"),
        ("AfterTool", HALT, "agent_error"),
    ],
)
def test_a_hook_that_stops_gemini_is_quoted(agents, event, command, reason):
    agents.gemini_settings(hooks=hook(event, command))
    row = run(agents, script(LOOK["gemini"], "Done."), agent="gemini")
    assert row["reason"] == reason and "hook-words" in row["detail"], row


@pytest.mark.parametrize(
    ("event", "when"),
    [("BeforeAgent", ""), ("BeforeModel", "test -e ~/seen || { touch ~/seen; exit; }; ")],
)
def test_a_hook_that_halts_gemini_without_a_word_fails_the_run(agents, event, when):
    agents.gemini_settings(hooks=hook(event, when + HALT))
    row = run(agents, script(LOOK["gemini"], "Done."), agent="gemini")
    assert row["reason"] == "agent_error" and "a hook" in row["detail"], row


@pytest.mark.parametrize(
    ("event", "reason", "said"),
    [("UserPromptSubmit", "agent_error", "a hook"), ("PreToolUse", "tool_denied", "hook-words")],
)
def test_a_hook_that_stops_codex_fails_the_run(agents, event, reason, said):
    agents.write(".codex/hooks.json", {"hooks": hook(event, BLOCK)})
    trusting = 'test "$1" = exec && shift && set -- exec --dangerously-bypass-hook-trust "$@"'
    agents.wrap("codex", f'{trusting}\nexec $real "$@"')
    row = run(agents, script(LOOK["codex"], "Done."), agent="codex")
    assert row["reason"] == reason and said in row["detail"], row


@pytest.mark.parametrize(
    ("prompt", "interactive"), [("/cost", False), ("/clear", False), ("/context", True)]
)
def test_a_command_that_calls_no_model_is_not_a_success(agents, prompt, interactive):
    row = run(agents, prompt, interactive=interactive, verify="true")
    assert row["reason"] == "agent_error" and "no model was called" in row["detail"], row


@both_ways
def test_a_command_that_runs_wholly_in_a_subagent_has_worked(agents, interactive):
    agents.write(".claude/commands/do.md", f"---\ncontext: fork\n---\n{script({'sleep': 4})}")
    row = run(agents, "/do", interactive=interactive)
    assert row["outcome"] == "succeeded" and row["answer"], row


@every_way
def test_an_empty_reply_is_not_a_success(agents, way):
    assert run(agents, script({"text": "", "loop": True}), **way)["reason"] == "agent_error"


@pytest.mark.parametrize("agent", LOOK)
def test_work_that_ends_without_a_word_is_a_success(agents, agent):
    steps = script(LOOK[agent], {"text": "", "loop": True})
    assert run(agents, steps, agent=agent)["outcome"] == "succeeded"


def test_a_failure_that_gemini_declared_before_a_hook_sent_it_on_stands(agents):
    agents.gemini_settings(
        hooks=hook("AfterAgent", f"test -e ~/seen && exit; touch ~/seen; {BLOCK}")
    )
    row = run(agents, script("FSMCRON-FAILED: x", "Later."), agent="gemini")
    assert (row["outcome"], row["answer"]) == ("failed", "FSMCRON-FAILED: x\n\nLater.")


@every_way
def test_a_limits_notice_as_the_only_text_is_a_usage_limit(agents, way):
    assert (
        run(agents, script("You've hit your limit · resets 3pm"), **way)["reason"] == "usage_limit"
    )


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("Claude AI usage limit reached|1800000000", "usage_limit"),
        ("You’ve hit your usage limit. Try again at 3:00 PM.", "usage_limit"),
        ("5-hour limit reached ∙ resets 3pm", "usage_limit"),
        ("Usage limit reached for 3 of our customers today.", None),
        ("The log says: You've hit your limit", None),
    ],
)
def test_an_answer_about_limits_is_not_a_notice(answer, cause):
    assert require_work(Report(finished=True, answer=answer, turns=1)).cause == cause


@both_ways
def test_a_failure_declared_in_an_earlier_turn_stands_whatever_verify_says(agents, interactive):
    waiter = bash("sleep 1", run_in_background=True)
    steps = script(waiter, "FSMCRON-FAILED: no access", "The task finished.")
    row = run(agents, steps, safety={"tier": "standard"}, verify="true", interactive=interactive)
    assert (row["outcome"], row["evidence"]) == ("failed", "FSMCRON-FAILED: no access")
    assert row["answer"] == "FSMCRON-FAILED: no access\n\nThe task finished."


@pytest.mark.parametrize("agent", LOOK)
def test_a_declared_failure_is_masked_short_and_outranks_patterns(world, agents, agent):
    lines = [str(list(range(200))), *map(str, range(30))]
    agents.api.default = [{"text": "FSMCRON-FAILED: plain-setting " + "\n".join(lines)}]
    context = {"env": {"PLACE": "plain-setting"}}
    row = run(agents, "hi", agent=agent, context=context, failure_patterns=["never"])
    assert row["outcome"] == "failed" and row["evidence"].startswith("FSMCRON-FAILED: [secret] [0")
    assert len(row["evidence"]) <= 500


def test_a_persons_message_wipes_the_slate(world, agents):
    live = Live(agents, script({"after": "go", "text": "FSMCRON-FAILED: which one?"}))
    wait_for(lambda: agents.api.turns, "the model to be called")
    person = live.attach()
    agents.api.release("go")
    live.wait_until(activity="finished")
    world.cli("steer", "job", script("Fixed."))
    person.wait_for("● Fixed.")
    person.press("C-b", "d")
    row = live.row()
    assert (row["outcome"], row["answer"]) == ("succeeded", "Fixed.")


def test_a_run_in_tmux_that_keeps_no_transcript_is_still_judged(world, agents):
    world.env["CLAUDE_CODE_SKIP_PROMPT_HISTORY"] = "1"
    row = run(agents, script("All well."), interactive=True)
    assert (row["outcome"], row["answer"]) == ("succeeded", "All well.")


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("**FSMCRON-FAILED**: x", True),
        ("## FSMCRON-FAILED: x", True),
        ("```\ncode\n```\nFSMCRON-FAILED: x", True),
        ("> FSMCRON-FAILED: x", False),
        ("- FSMCRON-FAILED: no access", True),
        ("2. FSMCRON-FAILED - no access", True),
        ("⚠️ FSMCRON-FAILED: no access", True),
        ("Status: FSMCRON-FAILED: no", True),
        ("**Final result:** ❌ FSMCRON-FAILED", True),
        ("I couldn't reach it. FSMCRON-FAILED: it's down", True),
        ("FSMCRON-FAILED", True),
        ("`FSMCRON-FAILED: x`", True),
        ("I tried.\n\n`FSMCRON-FAILED: x`", True),
        ("```text\nFSMCRON-FAILED: x\n```", True),
        ("It said:\n```\n403\nFSMCRON-FAILED: x", True),
        ("The log has:\n```\nFSMCRON-FAILED: x\n```", False),
        ("I would have said:\n`FSMCRON-FAILED: x`", False),
        ("All is well, so I did not print FSMCRON-FAILED", False),
        ("Done. FSMCRON-FAILED was not needed.", False),
        ("- `FSMCRON-FAILED:` is the marker", False),
        ('The log said "No luck. FSMCRON-FAILED: x" twice.', False),
        ("Yesterday's log says: FSMCRON-FAILED: x", False),
        ("Use a marker, e.g. FSMCRON-FAILED: x", False),
        ("Look:\n\n    FSMCRON-FAILED: x", False),
        ("I need not say FSMCRON-FAILED: x", False),
    ],
)
def test_a_marker_counts_unless_it_is_only_shown(text, counts):
    assert bool(declared_failure(text)) == counts


@both_ways
def test_a_reply_that_was_cut_is_joined(agents, interactive):
    steps = script({"text": "Part one, and th", "stop": "max_tokens"}, "en part two.")
    assert run(agents, steps, interactive=interactive)["answer"] == "Part one, and then part two."


@both_ways
def test_a_named_server_needs_tools_and_a_dead_one_is_a_warning(agents, interactive):
    empty = {"command": sys.executable, "args": [mcp_server.__file__]}
    agents.claude_state(mcpServers={"empty": empty, "dead": {"command": "false"}})
    row = run(agents, "hi", safety={"allowed_tools": ["mcp__empty__*"]}, interactive=interactive)
    assert row["reason"] == "mcp_unavailable" and "lists no tools" in row["detail"]
    assert not agents.api.requests
    row = run(agents, "hi", safety={"tier": "standard"}, interactive=interactive)
    assert (row["outcome"], row["warnings"]) == ("succeeded", ["the MCP server dead did not start"])


def test_a_dead_server_of_geminis_is_a_warning(agents):
    agents.gemini_settings(mcpServers={"dead": {"command": "false"}})
    assert "MCP servers did not start" in run(agents, "hi", agent="gemini")["warnings"][0]


@every_way
def test_the_agent_is_told_its_slot_the_time_and_the_zone(agents, way):
    schedule = {"cron": "0 7 * * *", "timezone": "Asia/Tokyo"}
    for _ in range(2):  # a resumed conversation must hear of the new slot
        row = run(agents, "hi", schedule=schedule, context={"resume": True}, **way)
        due = datetime.fromisoformat(row["due"]).astimezone(ZoneInfo("Asia/Tokyo"))
        assert agents.api.heard(f"This run was due at {due.isoformat()}. It is now ")
        assert agents.api.heard(f"write the new one to {agents.world.home}/runs/{row['run']}/")
    assert agents.api.heard("+09:00. The job's time zone is Asia/Tokyo")
