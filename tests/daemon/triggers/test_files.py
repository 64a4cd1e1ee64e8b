"""`on: files`, with real files and a real daemon."""

import os
import shutil

import pytest

from fsmcron.daemon.triggers.globs import Globs
from fsmcron.daemon.watch import true_path
from tests.daemon.faults import before_daemon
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


def test_a_restart_does_not_take_a_runs_own_changes_for_new_ones(world, src):
    watch(world, then="echo x >> ~/src/a.py")
    (src / "a.py").write_text("changed")
    held = len(wait_for(lambda: world.events("follow_up_held"), "the third follow-up to wait"))
    world.cli("restart")
    wait_for(lambda: len(world.events("follow_up_held")) > held or len(runs(world, 3)) > 3)
    assert len(world.history()) == 3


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


@pytest.mark.parametrize("how", ["folder", "parent", "link"])
def test_a_glob_follows_its_path_when_that_comes_to_lead_elsewhere(world, how):
    for name in ("one", "two"):
        (world.user / name / "src").mkdir(parents=True)
    (link := world.user / "now").symlink_to("one")
    watch(world, glob="~/now/src/*.py")
    (link / "src/a.py").touch()
    wait_until_over(world, 1)
    if how == "link":
        link.unlink()
        link.symlink_to("two")
    else:
        (world.user / ("one" if how == "parent" else "one/src")).rename(world.user / "old")
        (world.user / "one/src").mkdir(parents=True)
    for name in ("b.py", "c.py"):
        (link / "src" / name).touch()
        wait_for(lambda name=name: name in runs(world, 1)[-1], name)


def test_where_every_watch_is_recursive_a_single_file_is_polled(world, src):
    before_daemon(
        world,
        """
        from fsmcron.daemon import watch
        watch.IS_ALWAYS_RECURSIVE = True
        real = watch.Observer.schedule
        def schedule(self, handler, path, **options):
            with open(os.path.expanduser("~/watched"), "a") as file:
                print(path, file=file)
            return real(self, handler, path, **options)
        watch.Observer.schedule = schedule
        """,
    )
    watch(world, glob="~/src/a.py")
    for count in (1, 2):
        (src / "a.py").write_text(str(count))
        wait_until_over(world, count)
    assert set((world.user / "watched").read_text().split()) == {f"{world.home}/flows"}


def test_a_path_is_spelt_as_a_disk_that_ignores_case_has_it(tmp_path, monkeypatch):
    (tmp_path / "Downloads").mkdir()
    monkeypatch.setattr(os.path, "samefile", lambda one, other: one.lower() == other.lower())
    assert true_path(f"{tmp_path}/downloads/new") == f"{tmp_path}/Downloads/new"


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
    before_daemon(
        world, "from fsmcron.core import triggers; triggers.FOLLOW_UP_DELAYS = (0, 0, 0.5)"
    )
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


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_edit_by_a_files_other_name_is_seen(world, src, link):
    (target := world.user / "target").write_text("0")
    link(target, src / "c.py")
    watch(world)
    for count in (1, 2):
        target.write_text(str(count))
        wait_until_over(world, count)
    assert set(runs(world, 2)) == {"c.py"}


def test_an_edit_that_keeps_size_and_time_is_a_change_and_a_chmod_is_not(world, src):
    watch(world)
    wait_for((world.home / "triggers" / "lint.files").exists)
    (src / "b.py").chmod(0o600)
    was = (src / "a.py").stat()
    (src / "a.py").write_text("z")
    os.utime(src / "a.py", ns=(was.st_atime_ns, was.st_mtime_ns))
    assert runs(world, 1) == ["a.py"]
