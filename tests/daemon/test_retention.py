import os
import shutil
import subprocess
import sys
import time

from fsmcron.base.home import Home
from fsmcron.control.requests import submit
from fsmcron.core.inputs import CreateJob, Run
from fsmcron.core.values import Caller, Payload
from fsmcron.daemon.cleanup import retention
from fsmcron.flow.spec import Flow
from fsmcron.schedule.spec import Schedule
from tests.support.world import wait_for

DAY = 86400
MEGABYTE = "head -c 1000000 /dev/zero"


def kept(world):
    return sorted(path.name for path in (world.home / "runs").iterdir())


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def prune(world, days_on=0):
    return retention.prune(Home(world.home), time.time() + days_on * DAY)


def test_the_daemon_prunes_old_output_and_keeps_the_history(world, logged):
    world.flow("job", command="echo hello")
    old, new = (world.run("job")["run"] for _ in range(2))
    age(world.home / "runs" / old, 31 * DAY)
    age(world.home / "runs" / new, 29 * DAY)
    world.start()
    assert wait_for(lambda: logged("runs_pruned"))[0]["runs"] == 1
    assert kept(world) == [new]
    assert [row["run"] for row in world.history()] == [old, new]
    assert "no longer kept" in world.cli("logs", "job", "--run", old, status=1).stderr


def test_over_the_total_the_oldest_go_but_each_flows_latest_goes_last(world):
    world.config(retention={"total_mb": 2})
    world.flow("nightly", command=MEGABYTE)
    world.flow("chatty", command=MEGABYTE)
    runs = [world.run(id)["run"] for id in ("nightly", "chatty", "chatty", "chatty")]
    assert prune(world)[0] == 2
    assert kept(world) == [runs[0], runs[3]]


def test_false_switches_the_limits_off(world):
    world.config(retention={"days": False, "total_mb": False})
    world.flow("job", command=MEGABYTE)
    world.run("job")
    assert prune(world, days_on=9999) == (0, 0)


def test_a_live_run_and_an_unread_answer_are_never_pruned(world):
    world.flow("live", command="sleep 600")
    world.flow("over", command="echo over")
    world.start()
    job = Flow(id="job", command="echo 42", schedule=Schedule(cron="0 0 * * *"))
    id = submit(Home(world.home), CreateJob(Caller("me"), job))[0].flow
    unread, live = world.run(id)["run"], world.lines("run", "live")[0]["run"]
    world.run("over")
    assert prune(world, days_on=99)[0] == 1
    assert kept(world) == [unread, live]


def test_only_old_payloads_that_nothing_refers_to_are_removed(world):
    world.flow("job", command="true")
    world.cli("run", "job", "--queue", "--payload", "-", input="wanted")
    folder = world.home / "payloads"
    (folder / f"fsmcron-{'0' * 16}").write_text("orphan")
    for path in folder.iterdir():
        age(path, 3700)
    (folder / f"fsmcron-{'1' * 16}").write_text("fresh")
    prune(world)
    assert {path.read_text() for path in folder.iterdir()} == {"wanted", "fresh"}


def test_an_earlier_releases_payload_is_removed_only_if_the_log_names_it(world):
    world.flow("job", command="true")
    (folder := world.home / "payloads").mkdir()
    for name in ("a" * 16, "b" * 16):
        (folder / name).write_text("data")
        age(folder / name, 3700)
    world.start()
    submit(Home(world.home), Run("job", Caller("me"), payload=Payload("manual", file="a" * 16)))
    world.wait_for_row("job", outcome="succeeded")
    prune(world)
    assert [path.name for path in folder.iterdir()] == ["b" * 16]


def test_a_project_that_is_the_home_keeps_all_of_its_own_files(world):
    names = ["runs/r1/output", "runs/r2/gate-output", "runs/r3/notes", "runs/results/data"]
    names += [
        "payloads/order.json",
        f"payloads/{'a' * 16}",
        "events/2024.jsonl",
        "cache/sent/1.txt",
    ]
    names += ["live/feed.m3u8", "live/r1.1", "live/r3.2", "live/health.1", "worktrees/a.making"]
    own = [world.home / name for name in names]
    for path in own:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
        age(path, 99 * DAY)
    world.flow("job", command="echo ours")
    world.flow("poller", command="true", preflight={"command": "false"})
    world.start()
    assert [world.run(id)["run"] for id in ("job", "poller")] == ["r1", None]
    world.cli("pause", "job")
    world.cli("run", "job", status=None)
    assert world.cli("logs", "job", "--run", "r1").stdout == "ours\n"
    world.cli("restart")
    world.cli("worktrees")
    assert prune(world, days_on=99)[0] == 1
    assert [path.read_text() for path in own] == ["mine"] * len(own)


def test_a_file_in_the_sockets_place_is_not_deleted(world):
    (world.home / "control.sock").write_text("mine")
    assert "is in the way" in world.cli("start", status=1).stderr
    assert (world.home / "control.sock").read_text() == "mine"


def test_links_in_runs_are_not_followed(world):
    (world.user / "mine").mkdir()
    (world.user / "mine" / "file").write_text("precious")
    world.flow("job", command='ln -s ~/mine "$FSMCRON_HOME/runs/$FSMCRON_RUN/link"')
    world.run("job")
    (world.home / "runs" / "zz").symlink_to(world.user / "mine")
    prune(world, days_on=99)
    assert kept(world) == ["zz"]
    assert (world.user / "mine" / "file").exists()


def test_a_folder_is_measured_once_and_a_damaged_cache_does_no_harm(world, monkeypatch):
    world.flow("job", command="echo done")
    run = world.run("job")["run"]
    prune(world)
    (world.home / "cache" / "run-sizes").write_bytes(b"\x83torn")
    prune(world)
    monkeypatch.setattr(retention, "_disk_used", None)
    assert prune(world) == (0, 0)
    assert kept(world) == [run]


def old_cache(world, name):
    """As Go leaves one."""
    (module := world.home / "caches" / name / "go-modules/a@v1").mkdir(parents=True)
    (module / "a.go").touch(0o444)
    (module / "project").symlink_to(world.user)
    module.chmod(0o555)
    age(cache := world.home / "caches" / name, 99 * DAY)
    return cache


def test_a_cache_goes_once_no_run_has_used_it_for_the_days(world):
    world.flow("used", command="true")
    world.flow("idle", command="true")
    world.run("used")
    world.cli("pause", "idle")
    used, idle, jobs, other = (old_cache(world, id) for id in ("used", "idle", "job-", "notes"))
    mode = world.user.stat().st_mode
    # Root could remove a read-only folder anyway.
    as_user = ["unshare", "--user", "--map-user=65534"] if os.getuid() == 0 else []
    cleanup = [*as_user, sys.executable, "-m", "fsmcron.daemon.cleanup", "runs", world.home]
    subprocess.run(cleanup, env=world.env, check=True)
    assert used.exists() and not idle.exists() and not jobs.exists()
    old_cache(world, "idle.removing")
    prune(world, days_on=31)
    assert list(other.parent.iterdir()) == [other] and world.user.stat().st_mode == mode


def test_a_cache_stays_under_a_live_run_and_any_job_keeps_the_shared_one(world):
    world.flow("live", command="sleep 600")
    world.start()
    job = Flow(id="job", command="true", schedule=Schedule(cron="0 0 * * *"))
    world.run(submit(Home(world.home), CreateJob(Caller("me"), job))[0].flow)
    world.cli("run", "live")
    live, jobs = old_cache(world, "live"), old_cache(world, "job-")
    prune(world)
    assert jobs.exists()
    prune(world, days_on=31)
    assert live.exists() and not jobs.exists()


def test_a_run_that_printed_nothing_leaves_no_file_and_is_not_called_pruned(world):
    world.flow("quiet", command="true", verify="true")
    world.flow("fails", command="false")
    world.flow("poll", command="true", preflight={"command": "false"})
    world.flow("items", command="true", items={"command": "echo a"})
    world.flow("loud", command="true", verify="echo checked")
    world.flow("own", command='echo kept > "$(dirname "$FSMCRON_PAYLOAD")/notes"')
    world.start()
    for id in ("quiet", "fails", "poll", "items"):
        world.cli("run", id, "--wait", status=None)
    loud, own = (world.run(id)["run"] for id in ("loud", "own"))
    assert {path.name for path in (world.home / "runs").iterdir()} == {loud, own}
    assert [world.cli("logs", id).stdout for id in ("quiet", "fails", "items")] == [""] * 3
    shutil.rmtree(world.home / "runs" / loud)
    assert "no longer kept" in world.cli("logs", "loud", status=1).stderr
