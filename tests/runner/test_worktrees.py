import shutil
import subprocess
from pathlib import Path

import pytest

from fsmcron.runner.worktree_work import MISSING
from tests.support.mock_api import bash, script
from tests.support.world import SYSTEM_PATH, require, until_exists, wait_for

COMMIT = "git commit -q --allow-empty -m work"
EDIT = "echo more >> app/code"
CLONE = "git clone -q ~/repo build/x; cd build/x"
BARE = "git clone -q --bare ~/repo build/x.git; cd build/x.git"
NESTED = "1 nested repository"


@pytest.fixture
def git(world):
    require(shutil.which("git", path=SYSTEM_PATH), "git")
    (world.user / ".gitconfig").write_text(
        "[user]\nname=Test\nemail=test@example.com\n[init]\ndefaultBranch=trunk\n"
        "[status]\nshowUntrackedFiles=no\n"
    )

    def call(*args, cwd=world.user / "repo"):
        return subprocess.check_output(["git", *args], cwd=cwd, env=world.env, text=True).strip()

    (world.user / "repo" / "app").mkdir(parents=True)
    (world.user / "repo" / "app" / "code").write_text("first\n")
    (world.user / "repo" / ".gitignore").write_text("build/\n")
    call("init", "-q")
    call("add", ".")
    call("commit", "-q", "-m", "first")
    return call


def flow(world, command, directory="~/repo", worktree=True, **fields):
    context = {"working_directory": directory, "worktree": worktree}
    world.flow("job", command=command, context=context, **fields)


def output(world):
    return world.cli("logs", "job").stdout.split()


def test_run_and_verify_share_a_worktree_that_then_goes_and_the_gate_stays_outside(world, git):
    flow(
        world,
        "pwd; git branch --show-current; mkdir build; touch build/made",
        "~/repo/app",
        preflight={"command": "pwd > ~/gate"},
        verify="test -e build/made",
    )
    world.start()
    row = world.run("job")
    assert row["outcome"] == "succeeded"
    assert output(world) == [f"{world.home}/worktrees/job-r1/app", "fsmcron/job-r1"]
    assert (world.user / "gate").read_text() == f"{world.user}/repo/app\n"
    wait_for(lambda: not list((world.home / "worktrees").iterdir()))
    assert git("branch", "--format=%(refname:short)") == "trunk"
    assert len(git("worktree", "list").splitlines()) == 1


@pytest.mark.parametrize(
    ("command", "holds"),
    [
        ("touch new", "1 changed or new file"),
        ("echo more >> app/code; exit 1", "1 changed or new file"),
        (COMMIT, "1 commit"),
        (f"git checkout -q -b other; {COMMIT}", "1 commit"),
        (f"{COMMIT}; git checkout -q --detach HEAD~", "1 commit"),
        (f"git checkout -q --detach; {COMMIT}; git checkout -q -", "1 commit"),
        ("touch new; rm .git", "it cannot be examined"),
        (f"git update-index --assume-unchanged app/code; {EDIT}", "1 changed or new file"),
        (f"git update-index --skip-worktree app/code; {EDIT}", "1 changed or new file"),
        (f"{EDIT}; git stash -q", "1 stash"),
        (f"git checkout -q --detach; {EDIT}; git stash -q", "1 stash"),
        ("git bisect start", "a bisect in progress"),
        ("git update-ref refs/worktree/x $(git commit-tree -m x HEAD^{tree})", "1 commit"),
        (f"cd app; git init -q; {COMMIT}", "1 nested repository"),
        (f"git clone -q ~/repo build/x; cd build/x; {COMMIT}", "1 nested repository"),
        (f"git clone -q ~/repo build/x; cd build/x; {EDIT}", "1 nested repository"),
        (f"{CLONE}; git checkout -q --detach; {COMMIT}; git checkout -q -", NESTED),
        (f"{CLONE}; git tag t $(git commit-tree -m x HEAD^{{tree}}); git gc -q", NESTED),
        (f"{CLONE}; git update-index --assume-unchanged app/code; {EDIT}", NESTED),
        (f"{CLONE}; git bisect start", NESTED),
        (f"{BARE}; git branch b $(git commit-tree -m x HEAD^{{tree}})", NESTED),
        ("rm $(git rev-parse --git-path logs/HEAD)", "perhaps commits"),
    ],
)
def test_work_is_kept_and_listed(world, git, command, holds):
    flow(world, command)
    world.run("job")
    (tree,) = world.lines("worktrees")
    assert tree["holds"].startswith(holds)
    assert Path(tree["path"], "app", "code").exists()
    assert git("status", "--porcelain", "-uall") == ""


def test_files_in_an_uninitialised_submodule_are_work(world, git):
    git("update-index", "--add", "--cacheinfo", f"160000,{git('rev-parse', 'HEAD')},lib")
    git("commit", "-q", "-m", "a submodule")
    flow(world, "test $FSMCRON_RUN = r1 || echo work > lib/notes")
    world.run("job")
    world.run("job")
    assert [(t["run"], t["holds"]) for t in world.lines("worktrees")] == [
        ("r2", "1 submodule folder")
    ]


def test_a_detached_commit_is_work_with_reflogs_off(world, git):
    git("config", "core.logAllRefUpdates", "false")
    flow(world, "true")
    world.run("job")
    flow(world, f"git checkout -q --detach; {COMMIT}; git checkout -q fsmcron/job-r2")
    world.run("job")
    assert [(t["run"], t["holds"]) for t in world.lines("worktrees")] == [("r2", "1 commit")]


def test_gits_record_of_a_deleted_worktree_stays_while_it_alone_has_a_commit(world, git):
    flow(world, f"git checkout -q --detach; {COMMIT}; cd; rm -rf $FSMCRON_WORKTREE")
    world.run("job")
    assert [tree["holds"] for tree in world.lines("worktrees")] == [f"1 commit, {MISSING}"]
    assert len(git("worktree", "list").splitlines()) == 2


@pytest.mark.parametrize(
    "command",
    [
        "git clone -q ~/repo build/dependency; mkdir build/cache; touch build/cache/.git",
        "git update-index --assume-unchanged app/code",
        "git sparse-checkout set elsewhere",
        f"cd ~/repo; {EDIT}; git stash -q",
    ],
)
def test_what_only_looks_like_work_is_removed(world, git, command):
    flow(world, f"set -e; {command}")
    assert world.run("job")["outcome"] == "succeeded"
    assert world.lines("worktrees") == []


def test_dependencies_with_tags_of_their_own_are_not_work(world, git):
    world.env["GIT_COMMITTER_DATE"] = "2020-01-01T00:00:00Z"
    git("commit", "-q", "--amend", "-m", "old")
    git("tag", "-a", "-m", "v1", "v1", git("commit-tree", "-m", "release", "HEAD^{tree}"))
    del world.env["GIT_COMMITTER_DATE"]
    shallow = "git clone -q --depth 1 -b v1 file://$HOME/repo build/y"
    flow(world, f"set -e; ({CLONE}); ({BARE}); {shallow}")
    assert world.run("job")["outcome"] == "succeeded"
    assert world.lines("worktrees") == []


@pytest.mark.parametrize("then", ["true", "cd ../..; git add -f build/x"])
def test_examining_runs_nothing_that_a_nested_repository_names(world, git, then):
    spy = world.script("spy", "test -e ~/armed && touch ~/ran; cat")
    flow(
        world,
        f"set -e; {CLONE}; echo '* filter=spy' > .git/info/attributes; "
        f"git update-index --assume-unchanged .gitignore; cp {spy} .git/hooks/post-index-change; "
        f"git config filter.spy.clean {spy}; git config core.fsmonitor {spy}; "
        f"touch -t 202001010000 app/code; {then}; touch ~/armed",
    )
    assert world.run("job")["outcome"] == "succeeded"
    assert len(world.lines("worktrees")) == (then != "true")
    assert not (world.user / "ran").exists()


def test_a_worktree_that_a_person_has_moved_can_be_repaired(world, git):
    flow(world, "touch new")
    world.run("job")
    moved = (world.home / "worktrees" / "job-r1").rename(world.user / "mine")
    assert [tree["holds"] for tree in world.lines("worktrees")] == [MISSING]
    git("worktree", "repair", cwd=moved)
    assert world.lines("worktrees") == []
    assert git("status", "-sb", "-uall", cwd=moved) == "## fsmcron/job-r1\n?? new"


def test_gits_links_follow_a_home_that_is_moved_and_not_a_copy(world, git):
    flow(world, COMMIT)
    world.run("job")
    shutil.copytree(world.home, world.root / "copy")
    world.lines("worktrees", "--home", world.root / "copy")
    assert f"{world.home}/worktrees" in git("worktree", "list")
    moved = world.home.rename(world.root / "moved")
    world.cli("start", "--home", moved)
    wait_for(lambda: "prunable" not in git("worktree", "list"))
    git("worktree", "remove", str(moved / "worktrees" / "job-r1"))


def test_a_record_that_a_backup_brings_back_discards_nothing(world, git):
    flow(world, "touch new")
    world.run("job")
    folder = world.home / "worktrees"
    shutil.copy(folder / "job-r1.kept", folder / "job-r1.making")
    assert [tree["holds"] for tree in world.lines("worktrees")] == ["1 changed or new file"]
    assert (folder / "job-r1" / "new").exists()


def test_a_run_whose_id_is_used_again_gets_a_worktree_of_its_own(world, git):
    flow(world, "ls > ~/found; touch new")
    world.run("job")
    shutil.rmtree(world.home / "events")
    assert world.run("job")["run"] == "r1"
    assert (world.user / "found").read_text() == "app\n"
    assert [Path(tree["path"], "new").exists() for tree in world.lines("worktrees")] == [True] * 2


def test_the_next_daemon_settles_what_ended_without_one(world, git, logged):
    flow(world, "test $FSMCRON_RUN = r1 || { touch new; fsmcron stop; }")
    world.run("job")
    assert not (world.home / "worktrees" / "job-r1").exists()
    world.start()
    world.cli("run", "job")
    wait_for(lambda: world.lines("status")[0]["daemon"].get("unrecorded"))
    world.start()
    assert [line["run"] for line in wait_for(lambda: logged("worktree_kept"))] == ["r2"]
    git("worktree", "remove", "--force", str(world.home / "worktrees" / "job-r2"))
    assert world.lines("worktrees") == []
    assert git("branch", "--format=%(refname:short)") == "trunk"


def test_a_live_runs_clean_worktree_is_left_alone_also_in_tmux(world, git, tmux):
    flow(world, "touch ~/in; sleep 600", interactive=True)
    world.start()
    world.cli("run", "job")
    wait_for((world.user / "in").exists)
    assert [tree["kept"] for tree in world.lines("worktrees")] == [False]
    world.cli("kill", "job")
    wait_for(lambda: not list((world.home / "worktrees").iterdir()))


def test_the_base_is_the_remotes_default_branch_freshly_fetched(world, git):
    git("clone", "-q", ".", "../clone")
    git("checkout", "-q", "-b", "mine", cwd=world.user / "clone")
    git("commit", "-q", "--allow-empty", "-m", "newer")
    flow(world, "git log -1 --format=%s", "~/clone")
    world.run("job")
    assert output(world) == ["newer"]
    flow(world, "git log -1 --format=%s", "~/clone", {"base": "mine"})
    world.run("job")
    assert output(world) == ["first"]
    (world.user / "repo").rename(world.user / "unreachable")
    flow(world, "touch ~/ran", "~/clone")
    assert "the worktree could not be made" in world.run("job")["evidence"]
    assert not (world.user / "ran").exists()


def test_a_branch_of_the_same_name_and_a_hooks_variables_are_left_alone(world, git):
    git("branch", "fsmcron/job-r1")
    flow(world, f"{COMMIT}; git branch --show-current")
    world.cli("run", "job", "--wait", env={"GIT_DIR": f"{world.user}/repo/.git"})
    assert output(world) == ["fsmcron/job-r1-2"]
    assert git("rev-list", "--count", "trunk", "fsmcron/job-r1") == "1"


def test_a_checkout_that_was_cut_short_leaves_nothing(world, git):
    (world.user / "repo/.git/info/attributes").write_text("code filter=slow\n")
    git("config", "filter.slow.smudge", "touch ~/in; sleep 600")
    flow(world, "true")
    world.start()
    world.cli("run", "job")
    wait_for((world.user / "in").exists)
    world.cli("kill", "job")
    wait_for(lambda: not list((world.home / "worktrees").iterdir()))
    assert git("branch", "--format=%(refname:short)") == "trunk"


def test_a_directory_outside_git_fails_with_the_cause(world, git):
    flow(world, "true", "~")
    row = world.run("job")
    assert (row["outcome"], row["exit_code"]) == ("failed", 125)
    assert "not a git repository" in row["evidence"]


@pytest.mark.parametrize("interactive", [False, True])
def test_the_real_claude_works_in_the_worktree_of_a_trusted_repository(
    world, git, agents, tmux, interactive
):
    agents.claude_state(projects={str(world.user / "repo"): {"hasTrustDialogAccepted": True}})
    context = {"working_directory": "~/repo", "worktree": True, "resume": True}
    fields = {"context": context, "interactive": interactive}
    safety = {"tier": "standard", "wait_seconds": 5}
    agents.flow("job", prompt=script(bash("git status"), "Looked."), safety=safety, **fields)
    assert world.run("job")["answer"] == "Looked."
    assert world.lines("worktrees") == []
    agents.flow("job", prompt=script(bash(COMMIT), "Committed."), safety=safety, **fields)
    assert world.run("job")["answer"] == "Committed."
    assert "Looked." in str(agents.api.turns[-1]["body"]["messages"][2:])
    assert [tree["holds"] for tree in world.lines("worktrees")] == ["1 commit"]


def test_a_slow_checkout_holds_up_no_other_run_in_its_repository(world, git):
    (world.user / "repo/.git/info/attributes").write_text("code filter=slow\n")
    hold = f'[ "$FSMCRON_FLOW" = other ] || {{ touch ~/in; {until_exists("go")}; }}; cat'
    git("config", "filter.slow.smudge", hold)
    flow(world, "grep first app/code")
    world.flow("other", command="true", context={"working_directory": "~/repo", "worktree": True})
    world.start()
    world.cli("run", "job")
    wait_for((world.user / "in").exists)
    assert world.run("other")["outcome"] == "succeeded"
    (world.user / "go").touch()
    world.wait_for_row("job", outcome="succeeded")
