"""Twenty issues in one bad night, with the real Claude Code, npm, git and gh, on the mocks."""

import json
import re
import shutil
import threading
from collections import Counter

import pytest

from tests.support.mock_api import bash, read_named_file
from tests.support.mock_github import check
from tests.support.world import require, wait_for

FLOW = {
    "schedule": {"every": "10m"},
    "items": {
        "command": "gh issue list --label agent --limit 1000 --json number,title,body",
        "key": "number",
        "parallel": 2,
    },
    "setup": "npm ci",
    "verify": "npm test",
    "safety": {"tier": "standard", "rounds": 4, "max_cost_usd": 5},
    "context": {"working_directory": "~/code/app", "worktree": True},
    "deliver": {"pull_request": {"until": "green", "max_open": 20}, "paths": ["src/**", "test/**"]},
    "prompt": "Fix the issue in {{item_file}}, with a test.",
}
PROJECT = {
    "package.json": json.dumps({"name": "app", "scripts": {"test": "cat test/* | sh -e"}}),
    "package-lock.json": json.dumps({"name": "app", "lockfileVersion": 3, "packages": {"": {}}}),
    ".npmrc": "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n",
    "test/app.sh": "test -f src/app.txt\n",
}
ISSUES, IMPOSSIBLE, UNCLEAR = range(1, 21), 20, 17
FIXABLE = [number for number in ISSUES if number not in (IMPOSSIBLE, UNCLEAR)]
# `npm test` wants "fixed", and CI wants "fixed portably".
FIRST_TRIES = {15: "guessed", 9: "guessed", 6: "fixed"}
RIGHT = "fixed portably"
PATIENCE_SECONDS = 240


class Model:
    """It knows only what its conversation holds. `edits` counts those of each issue."""

    def __init__(self):
        self.edits, self.interrupted = Counter(), set()
        self.pauses = self.meets_limit = False
        self.paused = threading.Event()

    def __call__(self, messages):
        heard = json.dumps(messages)
        if not (found := re.search(r"Part (\d+) is broken", heard)):
            return read_named_file(messages, "item")
        n = int(found[1])
        if n == IMPOSSIBLE:
            return {"text": "FSMCRON-FAILED: that part does not exist"}
        if n == UNCLEAR:
            return {"text": "FSMCRON-ASK: Should it be red or blue?"}
        is_first_round = "did not pass its checks" not in heard
        text = FIRST_TRIES.get(n, RIGHT) if is_first_round else RIGHT
        edit = f"echo {text} > src/{n}.txt; echo grep fixed src/{n}.txt > test/{n}.sh"
        if edit not in heard:
            self.edits[n] += 1
            return bash(edit)
        # Its sandbox did not start, as the other agent's ended. The briefing says to try again.
        if "bwrap: Can't" in heard.rpartition(edit)[2]:
            return bash(edit)
        if self.meets_limit:
            self.interrupted.add(n)
            return {"http": 429, "resets_in": 8}
        if self.pauses:
            self.paused.set()
            return {"text": f"Mend part {n}", "after": "the crash"}
        return {"text": f"Mend part {n}"}


class Ci:
    """While it is `busy`, no new commit's check ends. `slow` has those commits."""

    def __init__(self, github):
        self.github, self.busy, self.slow, self.verdicts = github, False, set(), {}

    def __call__(self, sha):
        if sha not in self.verdicts:
            if self.busy:
                self.slow.add(sha)
                return [check("test", None)]
            diff = self.github.git("diff", "main", sha, "--", "src", cwd=self.github.bare)
            self.verdicts[sha] = "success" if f"+{RIGHT}" in diff else "failure"
        return [check("test", self.verdicts[sha], "not on the CI runner")]


@pytest.mark.timeout(900)
def test_the_night_shift(world, agents, github):
    (world.bin / "npm").symlink_to(require(shutil.which("npm"), "npm"))
    world.env["GH_REPO"] = "acme/app"
    agents.subscribe()
    agents.api.model = model = Model()
    github.ci = ci = Ci(github)
    github.commit(PROJECT)
    github.issues = [
        {"number": n, "title": f"Part {n} is broken", "body": "Mend it.", "labels": ["agent"]}
        for n in ISSUES
    ] + [{"number": 21, "title": "Part 21 is broken"}]
    world.flow("fix-issues", **FLOW)

    def opened():
        return sum(it.method == "POST" and it.path.endswith("/pulls") for it in github.requests)

    def until(condition, what):
        try:
            wait_for(condition, what, PATIENCE_SECONDS)
        except pytest.fail.Exception as error:
            pytest.fail(f"{error}\n{world.cli('history', '--all').stdout}")

    def start_and_list():
        """`run` stands for the schedule's next slot, and spares the test the backoffs."""
        world.start()
        world.cli("run", "fix-issues")

    def all_wait_for_the_limit():
        rows = world.history()
        is_held = any(row.get("reason") == "usage_limit" for row in rows)
        return is_held and all(row["outcome"] != "running" for row in rows)

    def runs():
        return [row for row in world.history() if row["item"]]

    listing = github.hold("POST", "/graphql")
    start_and_list()
    until(listing.reached.is_set, "the listing")
    world.crash()
    listing.release()
    world.start()

    until(lambda: opened() >= 2, "two pull requests")
    model.pauses = True
    until(model.paused.is_set, "an agent in mid-turn")
    world.crash()
    agents.api.release("the crash")
    start_and_list()

    until(lambda: opened() >= 5, "five pull requests")
    receipt = github.hold("POST", "/pulls$", after_effect=True)
    until(receipt.reached.is_set, "a pull request that GitHub has made")
    world.crash()
    receipt.release(drop=True)
    start_and_list()

    until(lambda: opened() >= 9, "nine pull requests")
    model.meets_limit = True
    until(lambda: model.interrupted and all_wait_for_the_limit(), "the usage limit")
    world.crash()
    model.meets_limit = False
    world.start()

    until(lambda: opened() >= 13, "thirteen pull requests")
    ci.busy = True
    until(lambda: ci.slow, "a wait for CI")
    world.crash()
    ci.busy = False
    start_and_list()

    until(lambda: opened() >= len(FIXABLE), "the last pull request")
    world.cli("run", "fix-issues", "--wait", status=None)
    until(
        lambda: all(it.get("reason") == "question" or it["ended"] for it in runs()), "the morning"
    )

    states = {int(item["key"]): item["state"] for item in world.lines("items", "fix-issues")}
    assert states == dict.fromkeys(FIXABLE, "done") | {IMPOSSIBLE: "set_aside", UNCLEAR: "waiting"}
    rows = runs()
    fates = Counter((int(it["item"]), it["outcome"], it["rounds"]) for it in rows)
    assert fates == {
        **{(n, "succeeded", 1 + (n in FIRST_TRIES)): 1 for n in FIXABLE},
        (IMPOSSIBLE, "failed", 1): 3,
        (UNCLEAR, "held", 1): 1,
    }, world.cli("history", "--all").stdout
    [asked] = (row for row in rows if row["outcome"] == "held")
    assert asked["reason"] == "question" and "red or blue" in asked["detail"]
    assert model.edits == {n: 1 + (n in FIRST_TRIES) for n in FIXABLE}
    assert agents.api.heard("not on the CI runner") and agents.api.heard("Go on where you left off")

    pulls = {pull["html_url"]: pull for pull in github.pulls}
    assert len(pulls) == opened() == len(github.branches()) - 1 == 18
    for row in (row for row in rows if row["outcome"] == "succeeded"):
        pull, n = pulls.pop(row["pull_request"]), row["item"]
        assert (pull["state"], pull["title"]) == ("open", f"Mend part {n}")
        head = pull["head"]["sha"]
        assert ci.verdicts[head] == "success"
        changed = github.git("diff", "--name-only", "main", head, cwd=github.bare)
        assert changed.split() == [f"src/{n}.txt", f"test/{n}.sh"]

    alerts = [event["alert"]["title"] for event in world.events("alert_raised")]
    assert sorted(alerts) == [
        "fix-issues (17) has a question",
        "fix-issues: the item 20 is set aside",
    ]
    assert len(world.events("started")) == 6 and not world.events("paused")
    assert not agents.api.heard(github.token)
    assert world.run("fix-issues")["reason"] == "preflight"
    world.cli("replay", "--verify")
