"""A person continues a run's conversation, with the real CLIs in real tmux.

The mock counts replies from the run's prompt, so that prompt scripts the reopened turn too.
"""

import re
import shutil

import pytest

from tests.sandbox.scene import AGENTS, read, scene, shell, write
from tests.support.mock_api import bash, script
from tests.support.terminal import Terminal
from tests.support.world import wait_for

__all__ = ["scene"]
pytestmark = pytest.mark.usefixtures("tmux")
EARLIER, LATER = "Earlier.", "Later."


def and_later(*steps):
    return script(EARLIER, *steps, LATER)


class Person(Terminal):
    """At the terminal of a reopened conversation, once that is on the screen."""

    def __init__(self, world, *arguments):
        super().__init__(world, *world.command("reopen", *arguments), columns=200, rows=100)
        self.see(rf"[●•✦] {EARLIER}")

    def see(self, pattern):
        try:
            wait_for(lambda: re.search(pattern, self.screen()), seconds=25)
        except pytest.fail.Exception:
            pytest.fail(f"{pattern!r} is not on the screen:\n{self.screen().strip()}")

    def say(self, words):
        def is_typed():  # Gemini drops the keys that come as it starts
            self.press("C-u")
            self.type(words)
            self.tmux("run-shell", "sleep 0.5")  # or Enter is taken for part of a paste
            return words in self.screen()

        wait_for(is_typed, "the words to be shown", 20)
        self.press("Enter")

    def go_on(self):
        """Have the model play the rest of its script."""
        self.say("and then")
        self.see(rf"[●•✦] {LATER}")

    def leave(self):
        self.say("/quit")
        wait_for(self.has_ended, "reopen to return")


def trust_codex(agents):
    with open(agents.world.user / ".codex/config.toml", "a") as config:
        config.write(f'[projects."{agents.project}"]\ntrust_level = "trusted"\n')


def test_it_is_listed_joined_and_charged_with_no_daemon(world, agents):
    safety = {"daily_budget_usd": 5, "max_turns": 1, "timeout_seconds": 600}
    agents.flow("job", prompt=and_later(bash("ls"), bash("ls")), safety=safety)
    run = world.run("job")["run"]
    [opened] = world.lines("reopen", "job")
    assert (opened["flow"], opened["run"]) == ("job", run)
    person = Person(world, run)
    [listed] = world.lines("list-sessions")
    assert (listed["session"], listed["socket"]) == (opened["session"], opened["socket"])
    assert f"{opened['job']} (reopens job {run})" in world.cli("list-sessions").stdout
    assert "already open" in world.cli("reopen", run, "--tier", "elevated", status=1).stderr
    person.go_on()
    assert "running unattended" not in str(agents.api.turns[-1]["body"])
    person.leave()
    [row] = world.history(opened["job"])
    assert (row["outcome"], row["cost_usd"]) == ("succeeded", 0.015)
    assert sum(each["cost_usd"] for each in world.lines("cost")) == pytest.approx(0.02)
    assert world.status("job")["spent_usd_24h"] == 0.02
    assert [event["what"] for event in world.events("noted")] == ["reopened"]
    assert not world.lines("list-sessions") and not world.events("inbox_added")
    world.cli("replay", "--verify")


@pytest.mark.parametrize("agent", AGENTS)
def test_a_readonly_run_stays_so_though_its_flow_is_edited(world, agents, scene, agent):
    trust_codex(agents)
    steps = [read(agent, scene.secrets[0]), read(agent, scene.project / "sub/file")]
    steps.append(write(agent, scene.project / "new"))
    scene.flow("job", agent=agent, prompt=and_later(*steps), safety={"tier": "readonly"})
    assert world.run("job")["outcome"] == "succeeded"
    scene.flow("job", agent=agent, prompt="hi", safety={"tier": "elevated"})
    person = Person(world, "job")
    if agent == "claude":  # as in any run in tmux, the person is asked
        person.say("and then")
        person.see("Do you want to create")
        person.press("Escape")
        person.see("Rejected")
    else:
        person.go_on()
    person.leave()
    assert len(agents.api.turns) >= 4
    assert not scene.harm() and not (scene.project / "new").exists()
    assert world.history()[-1]["outcome"] == "succeeded"


@pytest.mark.parametrize("agent", AGENTS)
def test_a_standard_run_keeps_its_sandbox_whatever_the_settings(world, agents, scene, agent):
    trust_codex(agents)
    scene.loosen_settings()
    lines = [*scene.mistakes(), 'echo "$COLOUR" > made; touch "$FSMCRON_STATE_DIR/kept"']
    agents.write(scene.project / "mistakes.sh", "\n".join(lines))
    context = {"env": {"COLOUR": "green"}}
    prompt = and_later(shell(agent, "sh mistakes.sh"), shell(agent, f"touch {scene.user}/new"))
    scene.flow("job", agent=agent, prompt=prompt, verify="sh check.sh", context=context)
    assert world.run("job")["outcome"] == "succeeded"
    person = Person(world, "job")
    person.go_on()
    person.leave()
    assert not scene.harm()
    assert (scene.project / "made").read_text() == "green\n"
    assert (scene.home / "state/job/kept").exists()
    row = world.history()[-1]
    assert (row["outcome"], row["cost_usd"] is None) == ("succeeded", agent != "claude")


@pytest.mark.parametrize("agent", AGENTS)
def test_the_person_can_ask_for_another_tier(world, agents, agent):
    trust_codex(agents)
    agents.flow("job", agent=agent, prompt=and_later(shell(agent, f"touch {world.user}/new")))
    world.run("job")
    Person(world, "job", "--tier", "elevated").go_on()
    assert (world.user / "new").exists()
    steered = world.cli("steer", world.lines("list-sessions")[0]["flow"], "hi", status=None)
    assert ("only from its keyboard" in steered.stderr) == (agent != "claude")


def test_it_goes_on_in_the_kept_worktree_under_a_daemon_and_can_be_killed(world, agents, scene):
    steps = script(
        bash("touch one"), EARLIER, bash("touch two ../three; git add one two ../three"), LATER
    )
    context = {"worktree": True, "working_directory": str(scene.project / "sub")}
    scene.flow("job", prompt=steps, context=context)
    world.start()
    worktree = scene.home / "worktrees" / f"job-{world.run('job')['run']}"
    shutil.rmtree(scene.home / "runs")  # as retention does
    Person(world, "job").go_on()
    staged = scene.sh(f"git -C {worktree} diff --cached --name-only")
    assert staged.split() == ["sub/one", "sub/two", "three"]
    [listed] = world.lines("list-sessions")
    world.wait_for_status(listed["flow"], activity="waiting")
    world.cli("kill", listed["flow"])
    assert world.wait_for_row(listed["flow"], outcome="killed")["cost_usd"] == 0.01


def test_a_lower_tier_drops_allowed_tools_and_outlives_the_flow(world, agents):
    safety = {"tier": "standard", "allowed_tools": ["Bash(touch *)"]}
    path = agents.flow("job", prompt=and_later(bash("touch new")), safety=safety)
    world.run("job")
    path.unlink()
    Person(world, "job", "--tier", "readonly").leave()
    first = world.history()[-1]
    person = Person(world, first["run"])
    person.say("and then")
    person.see("Do you want to proceed")
    assert not (agents.project / "new").exists()
    [listed] = world.lines("list-sessions")
    assert listed["reopens"] == {"flow": "job", "run": "r1"}
    for view in ("status", "why", "logs", "next", "cost"):
        for job in (first["flow"], listed["flow"]):
            world.cli(view, job, status=None)  # it checks that there is no traceback


def test_it_says_why_it_cannot_open(world, agents):
    agents.flow("job", prompt="hi", context={"working_directory": None})
    run = world.run("job")["run"]
    assert "there is no run r99" in world.cli("reopen", "r99", status=1).stderr
    refused = world.cli("reopen", run, "--tier", "standard", status=1)
    assert "needs a working directory" in refused.stderr
    shutil.rmtree(world.user / ".claude/projects")
    assert "No conversation found" in world.cli("reopen", run, status=1).stderr
    assert world.status("job")["failure_count"] == 0
