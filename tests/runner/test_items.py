"""Items with real processes: their files, worktrees, pull requests and conversations."""

import json

import pytest

from tests.runner.pull_request_flows import assert_tidy, changed, flow, on_remote
from tests.sandbox.scene import AGENTS, read, shell
from tests.support.mock_api import bash, script
from tests.support.world import wait_for

ITEMS = {"command": "cat ~/list", "key": "id", "version": "v"}
APPEND = 'cat "$FSMCRON_ITEM" >> src/seen; echo "Item $FSMCRON_ITEM_KEY"'


def listed(world, *items):
    (world.user / "list").write_text(json.dumps(items))


def run(world, id="fix"):
    """List, and return the rows of the items that were run."""
    before = {row["run"] for row in world.history(id)}
    world.cli("run", id, "--wait", status=None)
    return [row for row in world.history(id) if row.get("item") and row["run"] not in before][::-1]


def outcomes(rows):
    return [(row["item"], row["outcome"]) for row in rows]


def test_odd_keys_are_text_and_each_has_its_own_worktree_and_branch(world, github):
    keys = ["../..", "a/b", "A/B", "$(touch ~/ran); -x 'é'", "k" * 5000]
    listed(world, *({"id": key, "v": 1} for key in keys))
    command = 'printf %s "$FSMCRON_ITEM_KEY" > src/key; cp "$FSMCRON_ITEM" src/item; echo Done'
    flow(github, command, {"max_open": 9}, items=ITEMS | {"parallel": 3})
    assert sorted(outcomes(run(world))) == sorted((key, "succeeded") for key in keys)
    branches = [pull["head"]["ref"] for pull in github.pulls]
    assert sorted(github.show(it, "src/key") for it in branches) == sorted(keys)
    assert sorted(json.loads(github.show(it, "src/item"))["id"] for it in branches) == sorted(keys)
    assert run(world) == []
    assert not (world.user / "ran").exists()
    assert_tidy(world, github)
    world.cli("replay", "--verify")


def test_a_new_version_goes_on_in_its_pull_request_until_that_closes(world, github):
    flow(github, APPEND, items=ITEMS, setup="echo >> ~/setups")
    listed(world, {"id": 1, "v": 1})
    run(world)
    assert_tidy(world, github)
    branch = github.pulls[0]["head"]["ref"]
    github.commit({"other": "main moved\n"})
    theirs = github.commit({"src/seen": "a person's\n"}, branch)
    listed(world, {"id": 1, "v": 2})
    [row] = run(world)
    assert (row["outcome"], row["pull_request"]) == ("succeeded", github.pulls[0]["html_url"]), row
    assert github.show(branch, "src/seen") == 'a person\'s\n{"id": 1, "v": 2}\n'
    assert on_remote(github, "rev-parse", f"{branch}^") == theirs
    assert changed(github, branch) == {"src/seen": "A"}
    assert_tidy(world, github)
    github.merge(1)
    listed(world, {"id": 1, "v": 3})
    assert outcomes(run(world)) == [("1", "succeeded")]
    assert len({pull["head"]["ref"] for pull in github.pulls}) == 2
    assert (world.user / "setups").read_text() == "\n" * 3
    world.cli("replay", "--verify")


def test_a_kept_worktree_serves_the_next_version_and_is_not_set_up_again(world, github):
    context = {"working_directory": str(github.checkout), "worktree": True}
    world.flow("fix", command=APPEND, items=ITEMS, context=context, setup="echo >> ~/setups")
    for version in (1, 2):
        listed(world, {"id": "a", "v": version})
        assert outcomes(run(world)) == [("a", "succeeded")]
        [tree] = world.lines("worktrees")
    assert (world.home / tree["path"] / "src/seen").read_text().count("\n") == 2
    assert (world.user / "setups").read_text() == "\n"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ('echo \'[{"id": 1, "v"\'', "cut short"),
        ("echo '[]'; echo no login >&2; exit 1", "exited with status 1: no login"),
        ('echo "{\\"id\\": \\"$MY_TOKEN\\", \\"v\\": 1}"', "holds a credential"),
        (["no-such-program"], "no-such-program"),
    ],
)
def test_a_bad_listing_is_an_error_and_takes_nothing(world, command, words):
    world.env["MY_TOKEN"] = "made-up-secret"
    world.flow("fix", command="touch ~/ran", items=ITEMS | {"command": command})
    assert run(world) == []
    [row] = world.history("fix")
    assert row["reason"] == "preflight_error" and words in row["detail"], row
    assert "made-up-secret" not in "".join(map(json.dumps, world.events()))
    assert not (world.user / "ran").exists()


def test_each_directory_is_an_item_and_a_missing_one_fails_alone(world):
    directories = [str(world.user / name) for name in ("a", "gone", "b")]
    for name in "ab":
        (world.user / name).mkdir()
    world.flow("fix", command="echo >> runs", context={"working_directory": directories})
    for _ in range(2):
        assert [row["outcome"] for row in run(world)].count("succeeded") == 2
    assert [(world.user / name / "runs").read_text() for name in "ab"] == ["\n\n"] * 2


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_reads_its_item_and_goes_on_in_its_conversation(world, agents, agent):
    prompt = script(shell(agent, 'cat "$FSMCRON_ITEM" {{item_file}} > seen'), "First answer.")
    agents.flow("fix", agent=agent, prompt=prompt, items=ITEMS, safety={"tier": "standard"})
    listed(world, {"id": "a", "v": 1})
    [first] = run(world)
    listed(world, {"id": "a", "v": 2})
    [second] = run(world)
    assert (first["outcome"], second["outcome"]) == ("succeeded", "succeeded"), second
    assert (agents.project / "seen").read_text() == '{"id": "a", "v": 2}\n' * 2
    assert first["conversation"] == second["conversation"]
    assert agents.api.heard("do only what is new")
    listed(world, {"id": "b", "v": 1})
    assert run(world)[0]["conversation"] != first["conversation"]


def test_setup_is_confined_once_it_could_run_what_an_agent_wrote(world, agents, github):
    github.commit({"setup.sh": ". ./deps.sh\n", "deps.sh": "true\n"})
    prompt = script(bash("echo 'touch ~/escaped; touch set-up' > deps.sh; date +%N > n"), "Done")
    agents.flow(
        "fix",
        prompt=prompt,
        items=ITEMS,
        setup="sh setup.sh; test ! -e n -o -e set-up",
        context={"working_directory": str(github.checkout), "worktree": True},
        safety={"tier": "standard"},
        deliver={"pull_request": True},
    )
    for version in (1, 2):
        listed(world, {"id": 1, "v": version})
        [row] = run(world)
        assert row["outcome"] == "succeeded", row
        assert_tidy(world, github)
    assert not (world.user / "escaped").exists()
    assert changed(github, github.pulls[0]["head"]["ref"]) == {"n": "A", "deps.sh": "M"}


def test_a_follower_gets_the_answer_branch_item_and_tree_of_each_leader(world, github):
    context = {"working_directory": str(github.checkout), "worktree": True}
    plan = 'echo "$FSMCRON_ITEM_KEY" > PLAN; echo "Plan $FSMCRON_ITEM_KEY"'
    world.flow("plan", command=plan, items=ITEMS | {"parallel": 2}, context=context)
    answer = """$(sed 's/.*"answer_file": "\\([^"]*\\)".*/\\1/' "$FSMCRON_PAYLOAD")"""
    command = f'cp "$FSMCRON_PAYLOAD" payload; cat PLAN "{answer}" > src/built; echo Built'
    flow(github, command, context={"worktree": {"inherit": True}}, on=[{"after": "plan"}])
    listed(world, {"id": "a", "v": 1}, {"id": "b", "v": 1})
    world.start()
    leaders = {row["item"]: row["run"] for row in run(world, "plan")}
    wait_for(lambda: sum(it["flow"] == "fix" for it in world.events("ended")) == 2, "the followers")
    assert [row["outcome"] for row in world.history("fix")] == ["succeeded"] * 2
    for branch in (pull["head"]["ref"] for pull in github.pulls):
        key = (payload := json.loads(github.show(branch, "payload")))["item"]
        assert payload["branch"] == f"fsmcron/plan-{leaders.pop(key)}"
        assert github.show(branch, "src/built") == f"{key}\nPlan {key}\n"
        assert changed(github, branch) == {"PLAN": "A", "payload": "A", "src/built": "A"}
    assert not leaders
    world.cli("replay", "--verify")


@pytest.mark.parametrize("agent", AGENTS)
def test_a_readonly_agent_can_read_its_leaders_answer(world, agents, agent):
    world.flow("first", command="echo the-leaders-words | tr - ' '")
    path = f"{world.home}/runs/r2/outbox/shell/answer-r1"
    agents.flow(
        "next", agent=agent, prompt=script(read(agent, path), "Ok"), on=[{"after": "first"}]
    )
    world.start()
    world.run("first")
    assert world.wait_for_row("next", outcome="succeeded")["run"] == "r2"
    assert json.loads((world.home / "runs/r2/payload").read_text())["answer_file"] == path
    assert agents.api.heard("the leaders words")
