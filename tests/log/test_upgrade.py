"""A home in full use under the release that wrote format 1 is taken over by this one."""

import subprocess
import sys

from tests.support.mock_api import bash, script
from tests.support.releases import FORMAT_1, use_changed_copy, use_commit
from tests.support.world import until_exists, wait_for

MAKE_SESSION_JOB = """
import sys, time
from fsmcron.client.requests import submit
from fsmcron.core import inputs, jobs, values
from fsmcron.flow.spec import Flow, Schedule
from fsmcron.home import Home
from fsmcron.keeper.strays import birth_of
session = values.Session(int(sys.argv[1]), birth_of(int(sys.argv[1])))
gate = jobs.session_gate(sys.executable, session)
spec = Flow(command="echo tied", schedule=Schedule(cron="0 0 1 1 *"), preflight=gate)
print(submit(Home(), inputs.CreateJob(values.Caller("you"), spec, None, session))[0].flow)
"""


def upgrade(world):
    """As the manual says: install the new release over the old, and restart."""
    flows, history = world.lines("status")[0]["flows"], world.history()
    use_changed_copy(world)
    assert world.lines("status")[0]["daemon"]["outdated"]
    world.cli("restart")
    assert not world.lines("status")[0]["daemon"]["outdated"]
    pairs = zip(world.lines("status")[0]["flows"], flows, strict=True)
    assert [{key: new[key] for key in old} for new, old in pairs] == flows
    pairs = zip(world.history(), history, strict=True)
    assert [{key: row[key] for key in old} for row, old in pairs] == history


def make_repository(world):
    (repo := world.user / "repo").mkdir()
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init", "-q"], [*author, "commit", "-qm", "Start", "--allow-empty"]):
        subprocess.run(["git", "-C", repo, *words], env=world.env, check=True)
    return str(repo)


def test_everything_that_was_under_way_goes_on(world):
    use_commit(world, FORMAT_1)
    in_worktree = {"working_directory": make_repository(world), "worktree": True}
    world.flow("tripped", command="test -e ~/go", safety={"max_failures": 1})
    world.flow("paused", command='cat "$FSMCRON_PAYLOAD" >> ~/heard')
    world.flow("poller", command='echo "${FSMCRON_CURSOR}x" > "$FSMCRON_CURSOR_FILE"')
    world.flow("tree", command="touch work", context=in_worktree)
    live = f'{until_exists("go")}; cat "$FSMCRON_PAYLOAD" >> ~/taken'
    world.flow("live", command=live, verify="touch ~/verified", safety={"lock": "l"})
    world.flow("locked", command="true", safety={"lock": "l"})
    world.start()
    for id in ("tripped", "poller", "tree"):
        world.run(id)
    world.cli("pause", "paused")
    for id, text in (("paused", "one"), ("paused", "two"), ("live", "first"), ("live", "second")):
        world.cli("run", id, "--queue", "--payload", "-", input=f"{text}\n")
    world.cli("extend", "live", "5m")
    world.cli("run", "locked")
    [done] = world.lines("at", "in 1s", "--command", "echo the answer")
    [pending] = world.lines("at", "in 2h", "--command", "echo pending")
    session = subprocess.Popen(["sleep", "600"], env=world.env)
    make = [sys.executable, "-P", "-c", MAKE_SESSION_JOB, str(session.pid)]
    tied = subprocess.check_output(make, env=world.env, text=True).strip()
    world.wait_for_row(done["id"], outcome="succeeded")
    [tree] = world.lines("worktrees")

    upgrade(world)

    assert world.status("tripped")["paused_reason"] == "circuit_breaker"
    assert world.run("tripped")["reason"] == "paused"
    world.cli("resume", "paused")
    world.wait_for_row("paused", outcome="succeeded")
    assert (world.user / "heard").read_text() == "one\ntwo\n"
    world.run("poller")
    assert world.cli("cursor", "poller").stdout == "xx\n"
    [same] = world.lines("worktrees")  # which may have gained fields
    assert {key: same[key] for key in tree} == tree and tree["kept"]
    assert "the answer" in world.cli("inbox").stdout and not world.cli("inbox").stdout
    assert "the answer" in world.cli("logs", done["id"]).stdout
    assert world.status(pending["id"])["next_due"] == pending["due"]
    assert world.run(pending["id"])["outcome"] == world.run(tied)["outcome"] == "succeeded"
    session.kill()
    session.wait()
    wait_for(lambda: not world.status(tied), "the job to end with its session")
    assert world.status("locked")["held_reason"] == "lock"
    (world.user / "go").touch()
    world.wait_for_row("locked", outcome="succeeded")
    world.wait_for_status("live", queued_events=0, state="idle")
    assert (world.user / "taken").read_text() == "first\nsecond\n"
    assert (world.user / "verified").exists()
    world.cli("resume", "tripped")
    assert world.run("tripped")["outcome"] == "succeeded"
    assert world.lines("replay", "--verify")[0]["other_rules"] > 0


def test_a_live_agent_crosses_it_headless_and_in_tmux(world, agents, tmux):
    use_commit(world, FORMAT_1)
    for id, interactive in (("headless", False), ("in-tmux", True)):
        wait = bash(f"touch {id}; until [ -e go ]; do sleep 0.1; done")
        prompt = script(wait, bash(f"touch {id}-after"), "Done.")
        agents.flow(id, prompt=prompt, interactive=interactive, safety={"tier": "standard"})
    world.start()
    for id in ("headless", "in-tmux"):
        world.cli("run", id)
        wait_for((agents.project / id).exists, "the agent to be at work")
    world.wait_for_status("in-tmux", activity="working")

    upgrade(world)

    (agents.project / "go").touch()
    for id in ("headless", "in-tmux"):
        assert world.wait_for_row(id, outcome="succeeded")["answer"] == "Done."
        assert (agents.project / f"{id}-after").exists()
        assert "Done." in world.cli("logs", id).stdout


def test_the_commands_that_it_left_with_a_service_manager_and_an_mcp_client_work(world):
    use_commit(world, FORMAT_1)
    [server] = world.lines("mcp", "install", "--print")
    unit = world.cli("service", "install", "--print", "--manager", "systemd").stdout
    use_changed_copy(world)
    assert server.items() <= world.lines("mcp", "install", "--print")[0].items()
    assert world.cli("service", "install", "--print", "--manager", "systemd").stdout == unit
