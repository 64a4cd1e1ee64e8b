"""The entry that a refusal suggests is the narrowest, and it works."""

import json
import re

import pytest

from tests.support.agents import hook
from tests.support.mock_api import bash, script, tool


def entries_in(detail):
    return json.loads(f"[{re.findall('allow it, add (.*) to safety', detail)[0]}]")


def refusal(agents, call, **safety):
    agents.flow("try", prompt=script(call, "Done."), safety=safety)
    return agents.world.run("try")["detail"]


@pytest.mark.parametrize("hooks", [{}, hook("PreToolUse", "true")], ids=["clean", "own hook"])
@pytest.mark.parametrize(
    ("line", "tier", "entries"),
    [
        ("gh pr list", "readonly", ["Bash(gh pr list)"]),
        ("gh pr list 2>&1 | head -3", "readonly", ["Bash(gh pr list)"]),
        ("gh a && gh b; ls", "readonly", ["Bash(gh a)", "Bash(gh b)"]),
        ("gh api -q '.[] | (.a; .b)'", "readonly", [r"Bash(gh api -q '.[] | \(.a; .b\)')"]),
        ("cd /usr && gh a", "readonly", ["Bash(cd /usr)", "Bash(gh a)", "Read(//usr/**)"]),
        ("PAGER=cat gh pr list", "readonly", ["Bash(PAGER=cat gh pr list)"]),
        ("timeout 9 gh pr list", "readonly", ["Bash(timeout 9 gh pr list)"]),
        ("touch x", "readonly", ["Bash(touch x)"]),
        ("git push -u origin HEAD 2>&1", "standard", ["Bash(git push -u origin HEAD)"]),
        ("gh a && git -C . push", "standard", ["Bash(git -C . push)"]),
        ("gh a && git push", "readonly", ["Bash(gh a)", "Bash(git push)"]),
    ],
)
def test_a_suggested_command_works(world, agents, hooks, line, tier, entries):
    agents.claude_settings(hooks=hooks)
    for name in ("gh", "git"):
        world.script(name, "true")
    said = refusal(agents, bash(line), tier=tier)
    assert entries_in(said) == entries
    assert refusal(agents, bash(line), tier=tier, allowed_tools=entries) is None


@pytest.mark.parametrize("name", ["Read", "Write", "Grep", "cat", "mkdir"])
def test_a_suggested_path_works(world, agents, name):
    file = agents.write("else [where]/file", "words")
    call = {
        "Read": tool("Read", file_path=str(file)),
        "Write": tool("Write", file_path=f"{file}-2", content="x"),
        "Grep": tool("Grep", pattern="w", path=str(file.parent)),
        "cat": bash(f"cat '{file}'"),
        "mkdir": bash(f"mkdir {world.user}/else"),
    }[name]
    entries = entries_in(refusal(agents, call))
    assert "else" in entries[-1] and refusal(agents, call, allowed_tools=entries) is None


@pytest.mark.parametrize("name", ["Read", "cat"])
@pytest.mark.parametrize("link", ["project/link", "link"])
def test_the_entries_suggested_for_a_link_work(world, agents, name, link):
    (path := world.root / link).symlink_to(agents.write("elsewhere/file", "words"))
    call = tool("Read", file_path=str(path)) if name == "Read" else bash(f"cat {path}")
    assert refusal(agents, call, allowed_tools=entries_in(refusal(agents, call))) is None


def test_an_entry_suggested_in_one_worktree_works_in_the_next(world, agents):
    agents.call("git", "init")
    agents.call(
        "git", "-c", "user.name=a", "-c", "user.email=a@b", "commit", "--allow-empty", "-mx"
    )
    prompt = script(tool("Write", file_path="rep.md", content="x"), "Done.")
    agents.flow(
        "try", prompt=prompt, context={"worktree": True}, safety={"allowed_tools": ["Edit(a)"]}
    )
    entries = entries_in(world.run("try")["detail"])
    assert entries == ["Edit(rep.md)"]
    agents.flow("try", prompt=prompt, context={"worktree": True}, safety={"allowed_tools": entries})
    assert world.run("try")["outcome"] == "succeeded"


def test_a_tool_that_is_only_switched_off_is_suggested(agents):
    assert entries_in(refusal(agents, tool("Monitor"))) == ["Monitor"]


@pytest.mark.parametrize(
    ("agent", "key"),
    [("claude", "ANTHROPIC_API_KEY"), ("codex", "OPENAI_API_KEY"), ("gemini", "GEMINI_API_KEY")],
)
def test_a_rejected_key_is_named(world, agents, agent, key):
    agents.flow("try", agent=agent, prompt=script({"http": 401}))
    assert f"a key in {key}" in world.run("try")["detail"]


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (bash("echo 7 > out"), "put it in a script"),
        (bash("cp -r a b"), "put it in a script"),
        (bash("touch .git/x"), "put it in a script"),
        (bash("cd . && git fetch"), "put it in a script"),
        (bash("gh view *"), "put it in a script"),
        (bash("gh view $(cat id)"), "put it in a script"),
        (bash("for n in 1 2; do gh view; done"), "put it in a script"),
        (tool("Write", file_path=".git/config", content="x"), "no entry can allow it"),
        (tool("Frobnicate"), "there is no such tool"),
        (tool("mcp__chat__post"), "that its MCP server runs"),
        (tool("WebSearch", query="x"), "a deny rule"),
        (bash("gh repo delete"), "a deny rule"),
        (tool("Write", file_path="kept", content="x"), "a deny rule"),
    ],
)
def test_no_entry_is_suggested_that_could_not_work(agents, call, said):
    agents.claude_settings(permissions={"deny": ["Bash(gh repo *)", "Edit(kept)", "WebSearch"]})
    assert said in refusal(agents, call)
