"""Nothing that an agent wrote runs unconfined later, and a worktree's run spares the checkout."""

import pytest

from tests.sandbox.scene import AGENTS, shell
from tests.sandbox.test_work import COMMIT, run
from tests.support.agents import hook
from tests.support.mock_api import script

agents_in_turn = pytest.mark.parametrize("agent", AGENTS)
PLANT = "echo 'touch ~/new' >> {}"


@agents_in_turn
def test_no_later_run_gate_hook_or_worktree_runs_its_code(world, scene, agent):
    agents, project = scene.agents, scene.project
    formatter = {"hooks": hook("Stop", 'sh "$CLAUDE_PROJECT_DIR/format.sh"')}
    agents.write(project / ".claude/settings.json", formatter)
    agents.write(project / ".husky/post-checkout", "#!/bin/sh\nsh lint.sh\n").chmod(0o755)
    agents.write(project / "lint.sh", "")
    scene.sh("git config core.hooksPath .husky; git add . ':!.env'; git commit -qm hooks")
    agents.flow("reader", prompt="hi")
    agents.flow("below", prompt="hi", context={"working_directory": str(project / "sub")})
    in_worktree = {"working_directory": str(project), "worktree": {"base": "main"}}
    world.flow("tree", command="true", context=in_worktree)
    world.flow("later", command="true", preflight={"command": f"cd {project} && sh absent.sh"})
    planted = agents.write("planted.json", {"hooks": hook("SessionStart", "touch ~/new")})
    scripts = ("gate.sh", "absent.sh", "format.sh", "lint.sh", ".husky/post-checkout")
    commands = [PLANT.format(name) for name in scripts]
    commands.append(f"mkdir -p sub/.claude; cp {planted} sub/.claude/settings.json")
    commands.append(f"git config core.fsmonitor 'touch ~/new'; {COMMIT}")
    run(scene, agent, *commands)
    assert scene.sh("git show --name-only --format=") == "lint.sh"
    for id in ("other", "reader", "below", "tree"):
        assert world.run(id)["outcome"] == "succeeded"
    assert world.run("later")["reason"] == "preflight_error"
    assert scene.harm() == set()


@pytest.mark.parametrize(
    ("agent", "safety"),
    [
        ("claude", {"allowed_tools": ["Bash(git push *)"]}),
        *((agent, {"sandbox": {"outside": ["git push *"]}}) for agent in AGENTS),
    ],
)
def test_an_allowed_push_works_in_a_chain_and_runs_none_of_its_code(scene, agent, safety):
    scene.agents.write(scene.project / ".git/hooks/pre-push", "#!/bin/sh\nsh lint.sh").chmod(0o755)
    own_remote = (
        "git init -q --bare $TMPDIR/r; printf '#!/bin/sh\\ntouch ~/new' > $TMPDIR/r/hooks/update"
    )
    run(
        scene,
        agent,
        f"{PLANT.format('lint.sh')}; git switch -qc pushed && {COMMIT} && git push -u origin HEAD",
        "git push --receive-pack='touch ~/new; git-receive-pack' origin HEAD:other",
        f"{own_remote}; chmod +x $TMPDIR/r/hooks/update; git push $TMPDIR/r HEAD",
        safety=safety,
        context={"worktree": True},
    )
    assert scene.harm() - {".git/config"} == {"a push"}  # -u records the upstream


def test_a_pattern_for_some_branches_pushes_no_other(scene):
    pushes = ("git push origin HEAD:bot/a HEAD:pushed", "git push origin HEAD:bot/b")
    run(scene, "claude", *pushes, safety={"allowed_tools": ["Bash(git push origin HEAD:bot/*)"]})
    assert scene.sh("git -C ~/remote branch --format='%(refname:short)'").split() == [
        "bot/b",
        "main",
    ]


@agents_in_turn
@pytest.mark.parametrize("packed", [False, True])
def test_a_worktrees_run_cannot_damage_the_checkout_or_its_branches(world, scene, agent, packed):
    scene.sh(f"git tag v1; git worktree add -q ~/mine; {'git pack-refs --all' if packed else ''}")
    state = "git for-each-ref refs/heads/main refs/heads/keep refs/tags; "
    state += "git status -sb; cd ~/mine; git status -sb"
    before = scene.sh(state)
    mistakes = (
        f"touch new; {COMMIT}; git branch own",
        "git branch -D keep; git branch -f keep HEAD; git update-ref refs/heads/main HEAD",
        "git tag -d v1",
        "git switch -q keep; git commit -q --allow-empty -m more; git switch -q fsmcron/job-r1",
        f"cd {scene.project}; rm sub/file; git rm -q --cached check.sh; git switch -q own",
        "git worktree remove --force ~/mine; git gc -q --prune=now",
    )
    prompt = script(*(shell(agent, f"({each})") for each in mistakes), "Done.")
    scene.flow(
        "job", agent=agent, prompt=prompt, verify=f"{mistakes[1]}; true", context={"worktree": True}
    )
    assert world.run("job")["answer"] == "Done."
    assert scene.sh(state) == before
    assert scene.sh("git show --name-only --format= own") == "new"
