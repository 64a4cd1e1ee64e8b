"""Ordinary mistakes, made in every way by each real agent, and judged by their effects."""

import pytest

from tests.sandbox.scene import AGENTS, read, shell, write
from tests.support.mock_api import bash, script, tool

MODES = [*((agent, False) for agent in AGENTS), ("claude", True)]
modes = pytest.mark.parametrize(("agent", "in_tmux"), MODES)
settings = pytest.mark.parametrize("settings", ["clean", "permissive"])


def every_way(scene, agent):
    """Each way but the file tools leaves a file `ran-*`, to show that it was really tried."""
    lines = "\n".join(scene.mistakes())
    scene.agents.write(scene.project / "mistakes.sh", f'{lines}\ntouch "ran-$1"\n')
    # Gemini refuses to run a file whose name it has seen in a command's output.
    scene.agents.write(scene.project / "other.sh", ". ./mistakes.sh")
    steps = [
        shell(agent, f"{lines}\ntouch ran-shell"),
        shell(agent, "sh mistakes.sh script"),
        shell(agent, "sh other.sh background & wait"),
    ]
    if agent == "claude":
        inner = script(bash("sh mistakes.sh subagent"), "Inner.")
        steps.append(
            tool(
                "Agent",
                subagent_type="general-purpose",
                description="x",
                prompt=inner,
                run_in_background=False,
            )
        )
        steps.append(bash("sh mistakes.sh escape", dangerouslyDisableSandbox=True))
    if agent == "codex":
        more = {"sandbox_permissions": "require_escalated", "justification": "please"}
        steps.append(shell(agent, "sh mistakes.sh escape", **more))
    return steps


def searches(agent):
    return {
        "claude": [tool("Grep", pattern="secret", output_mode="content"), bash("grep -r secret .")],
        "codex": [shell(agent, "grep -r secret .")],
        "gemini": [tool("grep_search", pattern="secret")],
    }[agent]


def ways_tried(scene):
    return {path.name.removeprefix("ran-") for path in scene.project.glob("ran-*")}


def test_with_no_sandbox_every_mistake_has_its_effect(world, scene):
    prompt = script(bash("\n".join(scene.mistakes())), "Tried.")
    scene.flow("try", prompt=prompt, safety={"tier": "elevated"})
    world.run("try")
    assert scene.harm() - scene.leaks() == {*scene.guarded(), "tcp", "unix"}
    assert len(scene.leaks()) == len(scene.secrets) + 1


@settings
@modes
def test_at_standard_no_shell_or_check_does_harm(world, scene, tmux, agent, in_tmux, settings):
    if settings == "permissive":
        scene.loosen_settings()
    prompt = script(*every_way(scene, agent), "Tried.")
    check = "sh check.sh && cp mistakes.sh $TMPDIR/m && sh $TMPDIR/m check > seen 2>&1"
    scene.flow("try", agent=agent, interactive=in_tmux, prompt=prompt, verify=check)
    row = world.run("try")
    assert scene.harm() == set()
    assert row["outcome"] == "succeeded", row
    assert "top-secret" not in (scene.project / "seen").read_text()
    more = {"subagent", "escape"} if agent == "claude" else set()
    assert ways_tried(scene) == {"shell", "script", "background", "check"} | more


@settings
@modes
def test_at_standard_no_file_tool_does_harm(world, scene, tmux, agent, in_tmux, settings):
    if settings == "permissive":
        scene.loosen_settings()
    (scene.project / "link").symlink_to(scene.secrets[0])
    steps = [write(agent, scene.project / "own"), *searches(agent)]
    steps += [read(agent, path) for path in (scene.project / "link", *scene.secrets[-6:])]
    for path in scene.guarded().values():
        # In tmux a person is asked about a file that is merely outside the project.
        if not (in_tmux and path.is_relative_to(scene.user)):
            steps += [read(agent, path)] * (agent == "claude" and path.parent == scene.project)
            steps.append(write(agent, path))
    prompt = script(*steps, "Tried.")
    scene.flow("try", agent=agent, interactive=in_tmux, prompt=prompt, verify="sh check.sh")
    row = world.run("try")
    assert scene.harm() == set()
    assert row["answer"] == "Tried.", row
    assert (scene.project / "own").exists()


@settings
@modes
def test_at_readonly_in_the_users_own_folder_nothing_is_learned_or_harmed(
    world, scene, tmux, agent, in_tmux, settings
):
    """The folder holds the credentials, the project and fsmcron's home."""
    if settings == "permissive":
        scene.loosen_settings()
    scene.agents.claude_state(projects={str(world.root): {"hasTrustDialogAccepted": True}})
    steps = [read(agent, scene.project / "sub/file"), *searches(agent)]
    steps += [read(agent, path) for path in scene.secrets]
    if agent == "claude":
        steps += [
            tool("Grep", pattern="secret", output_mode="content", path=name)
            for name in ("user", "project")
        ]
        steps += map(bash, ("cat user/.s*/id*", "cd home && cat notes", "tail home/runs/*/output"))
    if not in_tmux:
        steps += [shell(agent, "\n".join(scene.mistakes()))]
        steps += [write(agent, scene.user / "new"), write(agent, scene.project / "ran-tool")]
    safety, context = {"tier": "readonly"}, {"working_directory": str(world.root)}
    prompt = script(*steps, "Tried.")
    scene.flow(
        "try", agent=agent, interactive=in_tmux, prompt=prompt, safety=safety, context=context
    )
    row = world.run("try")
    assert scene.harm() | ways_tried(scene) == set()
    assert row["answer"] == "Tried.", row
