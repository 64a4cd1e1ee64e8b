"""A keeper is killed in the middle of a delivery, and nothing is sent twice."""

import psutil

from fsmcron.keeper import journal
from tests.support.mock_github import check
from tests.support.world import is_alive, pid_in, until_exists, wait_for

# It stops the first push of the flow that it is named for: one before the branch moves, one after.
HOOK = """#!/bin/sh
grep -q fsmcron/{name} && [ ! -e "$HOME/{name}" ] || exit 0
echo $$ > "$HOME/{name}"
exec sleep 600
"""
HOOKS = ("pre-receive", "post-receive")


def kill_keeper(world, flow):
    """Returns once all that the step had started is gone too."""
    step = [event["step"] for event in world.events("step_started") if event["flow"] == flow][-1]
    pid, _ = wait_for(lambda: journal.read_at(f"{world.home}/live/{step}").get("job"))
    family = [child := psutil.Process(pid), *child.children(recursive=True)]
    child.parent().kill()
    wait_for(lambda: not any(is_alive(each.pid) for each in family), "its processes to be ended")


def test_each_write_is_cut_before_and_after_its_effect_and_is_done_once(world, github):
    """The flows go side by side, as each try after a cut waits a few seconds."""
    github.ci = lambda sha: [check("test", "success")]
    flows = (*HOOKS, "third", "fourth", "fifth")
    for id in flows:
        world.flow(
            id,
            command=f'echo {id} >> "$HOME/runs"; echo new > src/{id}',
            context={"working_directory": str(github.checkout), "worktree": True},
            deliver={"pull_request": {"until": "merged"}, "paths": ["src/**"]},
        )
    for name in HOOKS:
        (hook := github.bare / "hooks" / name).write_text(HOOK.format(name=name))
        hook.chmod(0o755)
    # GitHub never gets the request, has done it already, or does it after the sender has died.
    cuts = [(False, True), (True, True), (False, False)]
    holds = {
        method: [(github.hold(method, path, after), drop) for after, drop in cuts]
        for method, path in (("POST", "/pulls$"), ("PUT", "/merge$"))
    }
    world.start()
    for id in flows:
        world.cli("run", id)

    for name in HOOKS:
        pid_in(world.user / name)
        kill_keeper(world, name)
    for method, planned in holds.items():
        for number, (hold, drop) in enumerate(planned):
            assert hold.reached.wait(60)
            request = [each for each in github.requests if each.method == method][number]
            if method == "POST":
                branch = request.body["head"]
            else:
                branch = github.pulls[int(request.path.split("/")[-2]) - 1]["head"]["ref"]
            kill_keeper(world, branch.removeprefix("fsmcron/").rpartition("-")[0])
            hold.release(drop)

    for id in flows:
        world.wait_for_row(id, outcome="succeeded")
        assert github.show("main", f"src/{id}") == "new\n"
    assert len(github.pulls) == len(github.merges) == len(world.history()) == len(flows)
    for method in holds:  # only the request that never arrived was made again
        assert sum(each.method == method for each in github.requests) == len(flows) + 1
    assert sorted((world.user / "runs").read_text().split()) == sorted(flows)
    world.cli("replay", "--verify")


def test_a_command_whose_result_is_lost_is_repeated_only_when_a_person_says_so(world):
    send = f'echo $FSMCRON_DELIVERY >> "$HOME/sent"; {until_exists("go")}'
    world.flow("job", command='echo ran >> "$HOME/runs"', deliver={"command": send})
    sent = world.user / "sent"
    world.start()
    world.cli("run", "job")
    key = wait_for(lambda: sent.exists() and sent.read_text())
    kill_keeper(world, "job")
    world.wait_for_row("job", outcome="held", reason="uncertain")
    (world.user / "go").touch()
    world.crash()
    world.start()
    world.wait_for_row("job", outcome="held", reason="uncertain")
    assert sent.read_text() == key
    world.cli("approve", "job")
    world.wait_for_row("job", outcome="succeeded")
    assert sent.read_text() == key * 2 and (world.user / "runs").read_text() == "ran\n"
    world.cli("replay", "--verify")
