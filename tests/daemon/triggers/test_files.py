"""`on: files`, with real files and a real daemon."""

import shutil

import pytest

from fsmcron.daemon.triggers.globs import Globs
from tests.support.world import wait_for

COLLECT = 'echo $(sed "s|.*/src/||" "$FSMCRON_PAYLOAD") >> ~/seen'


@pytest.fixture
def src(world):
    (folder := world.user / "src").mkdir()
    (folder / "a.py").write_text("a")
    (folder / "b.py").write_text("b")
    return folder


def watch(world, then="true", glob="~/src/**/*.py"):
    world.flow("lint", command=f"{COLLECT}; {then}", on=[{"files": [glob]}])
    world.start()


def runs(world, count):
    """Each run's changed files, once that many runs have begun."""
    seen = world.user / "seen"
    wait_for(lambda: seen.exists() and seen.read_text().count("\n") >= count, f"run {count}")
    return seen.read_text().splitlines()


def wait_until_over(world, count):
    wait_for(lambda: sum(row["outcome"] == "succeeded" for row in world.history()) >= count)


def test_a_burst_of_changes_is_one_run(world, src):
    watch(world)
    (src / "deep/er").mkdir(parents=True)
    for name in ("deep/er/c.py", "notes.txt", ".a.py", *["a.py"] * 20):
        (src / name).write_text("changed")
    assert runs(world, 1) == ["a.py deep/er/c.py"]
    wait_until_over(world, 1)
    (src / "deep").rename(world.user / "elsewhere")
    (src / "b.py").unlink()
    assert runs(world, 2)[1:] == ["b.py deep/er/c.py"]
    world.cli("replay", "--verify")


def test_a_change_with_the_daemon_down_is_seen_once(world, src):
    watch(world)
    (src / "a.py").touch()
    wait_until_over(world, 1)
    world.crash()
    (src / "b.py").write_text("changed")
    world.start()
    assert runs(world, 2) == ["a.py", "b.py"]


def test_a_folder_may_come_later_and_be_made_anew(world):
    watch(world, glob="~/src/*.py")
    (src := world.user / "src").mkdir()
    (src / "a.py").touch()
    wait_until_over(world, 1)
    shutil.rmtree(src)
    src.mkdir()
    (src / "b.py").touch()
    wait_for(lambda: "b.py" in runs(world, 2)[-1], "the new folder's file")
    (src / "c.py").touch()
    wait_for(lambda: "c.py" in runs(world, 2)[-1], "the new folder to be watched")


def test_a_file_that_is_saved_by_renaming_is_followed_through_a_link(world, src):
    (world.user / "link.py").symlink_to(src / "a.py")
    watch(world, glob="~/link.py")
    for count in (1, 2):
        (src / "a.py.tmp").write_text(str(count))
        (src / "a.py.tmp").replace(src / "a.py")
        wait_until_over(world, count)
    assert set(runs(world, 2)) == {"a.py"}


def test_a_persons_change_during_a_run_gets_a_run_and_a_formatters_does_not(world, src):
    watch(world, then="until [ -e ~/go ]; do sleep 0.05; done; printf tidy > ~/src/a.py")
    (src / "a.py").write_text("tidy")
    runs(world, 1)
    (src / "b.py").write_text("typed in mid-run")
    (world.user / "go").touch()
    wait_until_over(world, 2)
    (src / "c.py").touch()
    assert [run.removeprefix("a.py ") for run in runs(world, 3)] == ["a.py", "b.py", "c.py"]
    assert runs(world, 3)[1] == "b.py"


def test_a_run_that_always_changes_its_files_stops_and_says_so(world, src):
    """The minute before the last follow-up is cut short."""
    hook = world.root / "hook"
    hook.mkdir()
    (hook / "sitecustomize.py").write_text(
        "import sys\nif 'daemon' in sys.orig_argv:\n"
        "    from fsmcron.core import triggers\n"
        "    triggers.FOLLOW_UP_DELAYS = (0, 0, 0.5)\n"
    )
    world.env["PYTHONPATH"] = str(hook)
    watch(world, then="echo more >> ~/src/a.py")
    (src / "a.py").touch()
    (noticed,) = wait_for(lambda: world.events("trigger_failed"), "the loop to be noticed")
    assert "a.py" in noticed["error"] and runs(world, 4) == ["a.py"] * 4
    (src / "b.py").touch()
    assert runs(world, 5)[4] == "a.py b.py"


@pytest.mark.parametrize(
    ("glob", "path", "matches"),
    [
        ("/p/*.py", "/p/a.py", True),
        ("/p/*.py", "/p/sub/a.py", False),
        ("/p/**/*.py", "/p/a.py", True),
        ("/p/**/*.py", "/p/x/y/a.py", True),
        ("/p/**/*.py", "/p/.venv/a.py", False),
        ("/p/**", "/p/.git/index", False),
        ("/p/.git/refs/**", "/p/.git/refs/heads/main", True),
        ("/p/*/.env", "/p/app/.env", True),
        ("/p/src", "/p/src/x/a.py", True),
        ("/p/src", "/p/src2", False),
        ("/p/**", "/p/home/events/1.jsonl", False),
        ("/p/home/flows/inbox/*", "/p/home/flows/inbox/a", True),
    ],
)
def test_globs(glob, path, matches):
    assert Globs([glob], "/p/home").match(path) == matches
