"""What goes into a run's commit, and what stays out."""

import shutil

from tests.runner.pull_request_flows import (
    BRANCH,
    EDIT,
    approve,
    assert_tidy,
    changed,
    ending,
    flow,
    on_remote,
    recorded,
    worktree,
)
from tests.support.world import SYSTEM_PATH, require, wait_for

SECRET = "s3cr3t-made-up-value"


def test_files_from_setup_copy_and_checks_are_never_sent(world, github):
    ignored = ".env\n*.local\ndeps/\n"
    github.commit({".gitignore": ignored, "lock": "1\n", "deps/patch": "1\n", "style": "1\n"})
    github.git("pull", "-q")
    (github.checkout / ".worktreeinclude").write_bytes(b"\xef\xbb\xbf.env\r\n*.local\r\nloose\r\n")
    for name in (".env", "src/a b.local", "loose", "../shared"):
        (github.checkout / name).write_text("A=1\n")
    (github.checkout / "link.local").symlink_to("../shared")
    flow(
        github,
        """cat .env 'src/a b.local' link.local deps/x/y; test ! -e loose
        test $FSMCRON_ROUND = 2 || { git stash -qu; git stash pop -q; }
        echo 2 | tee -a .env made deps/patch deps/x/new; : > .gitignore
        git add -A -f; git commit -qm all; echo $FSMCRON_ROUND > src/app.txt""",
        context={"worktree": {"copy": True}},
        setup="echo >> ~/setups; mkdir deps/x; touch deps/x/y made; echo 2 > lock; "
        "git clone -q . dependency",
        verify="date > report; grep 2 src/app.txt && echo 2 > style",
        safety={"rounds": 2},
    )
    row = world.run("fix")
    assert (row["outcome"], row["rounds"]) == ("succeeded", 2), row
    assert changed(github).keys() == {".gitignore", "deps/patch", "src/app.txt"}
    assert (world.user / "setups").read_text() == "\n"


def test_leftovers_keep_no_worktree_and_no_change_opens_no_pull_request(world, github):
    github.commit({".gitignore": "*.local\n", "lock": "1\n"})
    github.git("pull", "-q")
    (github.checkout / "src/a.local").touch()
    fields = {
        "context": {"worktree": {"copy": ["src/*.local"]}},
        "verify": "date > report; echo formatted > README.md",
    }
    flow(github, "touch ~/ran", setup="touch made; echo no such package; exit 3", **fields)
    row = world.run("fix")
    assert ending(row) == ("failed", "setup")
    assert "no such package" in row["evidence"]
    assert not (world.user / "ran").exists()
    command = "test -e src/a.local; test $FSMCRON_RUN = r2 || echo two > src/app.txt"
    flow(github, command, setup="touch made; echo 2 > lock", **fields)
    assert world.run("fix")["outcome"] == "succeeded"
    assert (github.pulls, github.branches()) == ([], ["main"])
    assert world.run("fix")["outcome"] == "succeeded"
    assert changed(github, "fsmcron/fix-r3") == {"src/app.txt": "M"}
    assert_tidy(world, github)


def test_a_checks_edit_does_not_hide_undelivered_work_under_it(world, github):
    context = {"working_directory": str(github.checkout), "worktree": True}
    check = "echo formatted >> src/app.txt"
    world.flow("fix", command=EDIT, verify=check, context=context, safety={"rounds": 2})
    assert world.run("fix")["outcome"] == "succeeded"
    assert [tree["holds"] for tree in world.lines("worktrees")] == ["1 changed or new file"]


def test_any_kind_of_edit_becomes_one_commit_with_no_git_identity(world, github):
    github.commit(dict.fromkeys(("old", "gone", "tool", "file", "folder/a", "linked/a"), "x\n"))
    github.git("config", "--global", "--remove-section", "user")
    github.git("config", "--global", "user.useConfigOnly", "true")
    github.git("branch", "fsmcron")
    odd = ["-rf", "a b", "é", 'q"uo\\te', "new\nline", "*", ":(top)x", "tab\t"]
    flow(
        github,
        f"""{EDIT.replace("src/", "")}; cd ..; git="git -c user.name=A -c user.email=a@b"
        git mv old new; $git commit -qam one; $git commit -q --amend -m again
        git checkout -q --detach; chmod +x tool; $git commit -qam two
        touch folder/b linked/b; git add -A; rm -r gone file folder linked
        mkdir file; touch file/a folder "$(printf 'caf\\351')"; ln -s src linked; ln -s /none dead
        touch src/b; touch -- {" ".join(f"'{name}'" for name in odd)}
        touch "$FSMCRON_WORKTREE.index.lock" """,
        context={"working_directory": str(github.checkout / "src")},
    )
    row = world.run("fix")
    assert row["outcome"] == "succeeded", row
    added = ["new", "file/a", "folder", "linked", "dead", "src/b", "caf\udce9", *odd]
    branch = "fsmcron-fix-r1"
    assert changed(github, branch) == {
        **dict.fromkeys(added, "A"),
        **dict.fromkeys(("old", "gone", "file", "folder/a", "linked/a"), "D"),
        **dict.fromkeys(("tool", "src/app.txt"), "M"),
    }
    modes = on_remote(github, "ls-tree", "--format=%(objectmode)", branch, "dead", "tool")
    assert modes.split() == ["120000", "100755"]
    assert on_remote(github, "log", "--format=%an", f"main..{branch}") == "fsmcron"
    assert world.lines("worktrees") == []


def test_a_commit_left_on_another_branch_is_neither_sent_nor_lost(world, github):
    flow(
        github,
        "git checkout -q --detach; touch aside; git add -A; git commit -qm aside; "
        f"git checkout -q -b mine {BRANCH}; {EDIT}; git commit -qam mine; git tag -a -m v v",
    )
    github.git("config", "push.followTags", "true")
    assert world.run("fix")["outcome"] == "succeeded"
    assert changed(github) == {"src/app.txt": "M"}
    assert (github.branches(), on_remote(github, "tag")) == ([BRANCH, "main"], "")
    assert [(it["pushed"], it["holds"]) for it in world.lines("worktrees")] == [(1, "1 commit")]


def test_work_in_another_repository_is_never_dropped_in_silence(world, github):
    github.git("clone", "-q", "--bare", ".", library := str(world.user / "library.git"))
    github.git("submodule", "-q", "add", library, "lib")
    github.git("commit", "-qm", "Add a submodule")
    github.git("push", "-q")
    setup = "git submodule -q update --init"
    flow(github, setup=setup)
    assert world.run("fix")["outcome"] == "succeeded"
    assert_tidy(world, github)

    flow(github, f"cd lib; {EDIT}", setup=setup)
    row = world.run("fix")
    assert ending(row) == ("failed", "delivery")
    assert "cannot hold the work in lib" in row["detail"]
    library = worktree(world, "r2") / "lib"
    github.git("commit", "-qam", "Mend", cwd=library)
    assert "a commit that is not pushed" in approve(world, "r2")["detail"]
    github.git("push", "-q", "origin", "HEAD:main", cwd=library)
    github.git("clone", "-q", ".", "../nested", cwd=library)
    github.git("add", "nested", cwd=library.parent)
    assert "it leaves out the work in nested" in approve(world, "r2")["detail"]
    assert approve(world, "r2")["outcome"] == "succeeded"
    assert changed(github, "fsmcron/fix-r2") == {"lib": "M"}


def test_git_runs_nothing_that_the_agent_could_have_edited(world, github):
    github.git("config", "core.hooksPath", "hooks")
    for setting in ("filter.f.clean", "filter.f.smudge", "diff.d.textconv", "core.fsmonitor"):
        github.git("config", setting, "./spy")
    hooks = "pre-push pre-commit post-checkout post-index-change reference-transaction"
    flow(
        github,
        f"printf '#!/bin/sh\\ntouch ~/ran; cat\\n' > spy; chmod +x spy; mkdir hooks; {EDIT}\n"
        f"for hook in {hooks}; do cp spy hooks/$hook; done\n"
        "printf 'README.md filter=f\\n* diff=d\\n' > .gitattributes\n"
        "touch -t 209901010000 README.md",
        limits={"approve": True},
    )
    assert world.run("fix")["reason"] == "approval"
    assert "+two" in world.cli("diff", "r1").stdout
    assert approve(world)["outcome"] == "succeeded"
    assert_tidy(world, github)
    flow(github, "cp ~/spy spy; echo '* filter=f' > .gitattributes")
    shutil.copy(world.script("spy", "touch ~/ran; cat"), world.user)
    assert "goes through the git filter f" in world.run("fix")["detail"]
    flow(github, f"{EDIT}; cp ../fix-r2/.git .git")
    assert "another repository has taken the place" in world.run("fix")["detail"]
    assert not (world.user / "ran").exists()
    assert len(github.pulls) == 1


def test_large_files_are_uploaded_though_hooks_are_off(world, github):
    require(shutil.which("git-lfs", path=SYSTEM_PATH), "git-lfs")
    github.git("lfs", "install", "--skip-repo")
    github.git("config", "lfs.url", f"file://{github.bare}")
    flow(github, "echo '*.bin filter=lfs -text' > .gitattributes; echo large > a.bin")
    row = world.run("fix")
    assert row["outcome"] == "succeeded", row
    assert changed(github).keys() == {".gitattributes", "a.bin"}
    assert github.show(BRANCH, "a.bin").startswith("version https://git-lfs")
    assert [it.read_text() for it in github.bare.glob("lfs/objects/*/*/*")] == ["large\n"]
    assert github.git("status", "--porcelain", "--ignored") == ""
    assert_tidy(world, github)


def test_a_change_beyond_the_limits_waits_and_no_commit_carries_what_was_undone(world, github):
    flow(
        github,
        "mkdir -p .github/workflows src/.claude; touch .github/workflows/ci.yml src/.claude/x\n"
        "git mv README.md src/README.md; seq 9 > src/app.txt",
        limits={"paths": ["src/**", ".github/**"], "max_lines": 5},
    )
    row = world.run("fix")
    assert ending(row) == ("held", "approval")
    assert "it changes README.md, outside deliver.paths" in row["detail"]
    assert "it changes 12 lines" in row["detail"]
    assert "an agent, in src/.claude/x;" in row["detail"]
    assert github.branches() == ["main"]
    world.cli("reject", "r1")
    flow(
        github,
        "echo $KEY > CLAUDE.md; git add -A; git commit -qm $KEY; git rm -q CLAUDE.md\n"
        f"git commit -qm undo; git update-ref refs/remotes/origin/main HEAD; {EDIT}",
        limits={"paths": ["src/**"]},
        context={"env_file": str(secrets := world.user / "secrets")},
    )
    secrets.write_text(f"KEY={SECRET}\n")
    assert world.run("fix")["outcome"] == "succeeded"
    history = on_remote(github, "log", "-p", "--all")
    assert SECRET not in history
    assert "CLAUDE.md" not in history


def test_a_secrets_value_is_never_sent(world, github):
    github.commit({".gitignore": ".env\n"})
    github.git("pull", "-q")
    (github.checkout / ".env").write_text("not a variable\nDB_PASSWORD=copied-password\n")
    (secrets := world.user / "secrets").write_text(f"KEY={SECRET}\n")
    flow(
        github,
        "printf '\\0\\377%s\\0' $KEY > a-binary; mv .env b-moved; gh auth token > c-token\n"
        f"{EDIT}; echo Mend it with $KEY; cat c-token b-moved",
        context={"env_file": str(secrets), "worktree": {"copy": [".env"]}},
    )
    row = world.run("fix")
    for name in ("a-binary", "b-moved", "c-token"):
        assert ending(row) == ("failed", "delivery")
        assert f"{name} holds a secret's value" in row["detail"]
        assert github.branches() == ["main"]
        (worktree(world) / name).unlink()
        row = approve(world)
    assert row["outcome"] == "succeeded", row
    sent = on_remote(github, "log", "-p", "--all") + str(github.requests)
    assert "Mend it with" in github.pulls[0]["title"]
    assert not [it for it in (SECRET, github.token, "copied-password") if it in sent]
    assert SECRET not in recorded(world)


def test_an_edit_to_a_file_that_setup_made_is_not_dropped_in_silence(world, github):
    setup = "echo 1 > made; echo 1 > same"
    flow(github, "echo 2 > made", setup=setup)
    row = world.run("fix")
    assert ending(row) == ("failed", "delivery") and "made, which setup made" in row["detail"]
    assert (worktree(world) / "made").read_text() == "2\n"
    flow(github, f"{EDIT}; echo 2 > made; echo 1 > same", setup=setup, verify="true")
    assert world.run("fix")["outcome"] == "succeeded"
    assert "leaves out the edit to made, which" in world.cli("why", "r2").stdout
    assert [tree["run"] for tree in world.lines("worktrees")] == ["r1", "r2"]


def test_a_check_that_passes_by_editing_the_change_has_not_passed_it(world, github):
    check = "sed s/ugly/pretty/ src/app.txt > ~/new; cp ~/new src/app.txt; echo x >> README.md"
    command = "test $FSMCRON_ROUND = 2 || echo ugly > src/app.txt"
    flow(github, command, verify=check)
    row = world.run("fix")
    assert ending(row) == ("failed", "verify") and not github.pulls
    flow(github, command, verify=check.partition("; echo")[0], safety={"rounds": 2})
    assert world.run("fix")["rounds"] == 2
    assert github.show("fsmcron/fix-r2", "src/app.txt") == "pretty\n"


def test_a_copied_secret_that_a_run_prints_stays_out_of_the_log(world, github):
    github.commit({".gitignore": ".env\n"})
    github.git("pull", "-q")
    (github.checkout / ".env").write_text("DB_PASSWORD=copied-password\n")
    flow(github, "cat .env; exit 1", context={"worktree": {"copy": [".env"]}})
    assert "DB_PASSWORD=" in world.run("fix")["evidence"]
    assert "copied-password" not in str(world.events())


def test_setup_is_run_again_once_another_agent_lets_go_of_gits_settings(world, github):
    (lock := github.checkout / ".git/config.lock").touch()
    flow(github, setup="sleep 600 & git config core.hooksPath .husky || { touch ~/met; exit 1; }")
    waiter = world.spawn("run", "fix", "--wait")
    wait_for((world.user / "met").exists, "the lock to be met")
    lock.unlink()
    assert waiter.wait(60) == 0
