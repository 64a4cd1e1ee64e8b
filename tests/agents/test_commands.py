"""`logs`, `run --dry-run`, what is refused on load, and the checks that `doctor` makes."""

import os
import re
import subprocess

import pytest

from fsmcron.agents.readiness import checkup
from fsmcron.flow.spec import Context, Flow
from tests.support.mock_api import bash, script

TIMES = r"due at .*? The job's time zone"


def test_logs_is_harmless_to_a_terminal_unless_raw(world):
    world.flow("noisy", command=r"printf '\033]0;title\007\033[31mred\033[0m\r\nbell\007 é\n'")
    world.run("noisy")
    assert world.cli("logs", "noisy").stdout == "red\nbell\ufffd é\n"
    assert "\x1b[31m" in world.cli("logs", "noisy", "--raw").stdout


def test_an_agents_transcript_is_followed_live(world, agents):
    agents.flow("ask", prompt=script(bash("echo early"), {"after": "go", "text": "Late."}))
    world.start()
    world.cli("run", "ask")
    follower = world.spawn("logs", "ask", "-f", stdout=subprocess.PIPE)
    assert "    early\n" in iter(follower.stdout.readline, "")
    agents.api.release("go")
    assert "Late.\n" in follower.stdout.read()


def test_dry_run_shows_the_command_that_a_run_then_starts(world, agents):
    world.env["CLAUDECODE"] = "1"
    world.config()
    (world.bin / "claude").unlink()
    world.script("claude", 'printf "%s\\0" claude "$@" > ~/argv; env > ~/env')
    agents.flow("ask", prompt="hi", context={"env": {"TOKEN": "made-up-value"}, "model": "opus"})
    plan = world.lines("run", "ask", "--dry-run")[0]
    assert (plan["tier"], plan["directory"]) == ("readonly", str(agents.project))
    assert {"ANTHROPIC_API_KEY", "CLAUDECODE"} <= set(plan["withheld"])
    assert "TOKEN" in plan["environment"]
    assert "made-up-value" not in world.cli("run", "ask", "--dry-run").stdout
    assert not (world.user / "argv").exists() and not world.history()

    assert world.run("ask")["reason"] == "incompatible"
    started = (world.user / "argv").read_text().replace("/runs/r1/", "/runs/RUN/")
    shown = "".join(f"{word}\0" for word in plan["argv"])
    assert re.sub(TIMES, "", started) == re.sub(TIMES, "", shown)
    assert "CLAUDECODE" not in (world.user / "env").read_text()


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"agent": "codex", "interactive": True}, "codex runs headless only"),
        ({"agent": "gemini", "safety": {"max_cost_usd": 1}}, "reports tokens and no cost"),
        ({"agent": "codex", "safety": {"allowed_tools": ["Bash"]}}, "cannot add single tools"),
        ({"safety": {"allowed_tools": ["gh run *"]}}, "such as WebSearch, Bash(gh run *)"),
        ({"safety": {"allowed_tools": ["CronCreate"]}}, "did you mean mcp__fsmcron__CronCreate?"),
    ],
)
def test_a_setting_that_the_agent_cannot_honour_is_refused_on_load(world, fields, said):
    world.flow("ask", prompt="hi", **fields)
    done = world.cli("validate", "--portable", status=1)
    assert said in done.stdout + done.stderr


def test_steer_and_reopen_say_what_is_wrong(world, tmux):
    world.flow("plain", command="true")
    world.run("plain")
    assert "is not running" in world.cli("steer", "plain", "hi", status=1).stderr
    assert "is empty" in world.cli("steer", "plain", " ", status=2).stderr
    assert "had no conversation" in world.cli("reopen", "plain", status=1).stderr


def test_checkup_names_each_obstacle_with_a_remedy(world, agents):
    def faults(folder=agents.project, env=world.env, pass_env=("ANTHROPIC_API_KEY",)):
        flow = Flow(prompt="hi", interactive=True, context=Context(str(folder), pass_env=pass_env))
        return [f"{each.what}: {each.remedy}" for each in checkup(flow, env) if not each.ok]

    assert faults() == []
    assert "whether to trust" in faults(folder=world.user)[0]
    assert '"pass_env": ["ANTHROPIC_API_KEY"]' in faults(pass_env=())[0]
    assert "npm install" in faults(env={"PATH": os.devnull})[0]
