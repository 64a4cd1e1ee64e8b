"""Files are moved, deleted and restored under a live daemon."""

import json
import os
import shutil
import subprocess

import pytest

from fsmcron.base.clock import FakeClock
from fsmcron.base.home import Displaced, Home
from fsmcron.core.inputs import Pause
from fsmcron.core.values import Caller
from fsmcron.daemon.stamps import PATHS_A_LOOK, Stamps
from fsmcron.log import snapshot, writer
from fsmcron.log.ledger import Ledger
from fsmcron.log.turn import Mode, take_turn
from tests.daemon.faults import before_daemon
from tests.support.world import is_alive, pid_in, until_exists, wait_for


def sh(world, command):
    subprocess.run(command, shell=True, check=True, cwd=world.root)


def pause(ledger, id):
    take_turn(ledger, Mode.WAITING, requests=[Pause(Caller("me"), id, ahead=True)])


def test_a_daemon_whose_home_was_replaced_leaves_it_to_the_next(world):
    world.flow("job", command='echo "$FSMCRON_RUN" >> ~/ran', schedule={"every": "1s"})
    old = world.start()
    world.wait_for_row("job", outcome="succeeded")
    sh(world, "mv home aside; cp -a aside copy; mv copy home")
    new = world.start()
    wait_for(lambda: not is_alive(old), "the first daemon to leave")
    last = world.run("job", "--force")["run"]
    assert new != old and world.start() == new
    ran = (world.user / "ran").read_text().split()
    assert last and len(ran) == len(set(ran))
    world.cli("replay", "--verify")


@pytest.mark.parametrize(
    "move",
    [
        "mv home/events aside; cp -a backup home/events",
        "cp backup/* home/events/",
        "rm -r home/events",
        "rm home/daemon.lock",
        "rm home/writer.lock",
    ],
)
def test_a_command_after_a_move_is_in_the_log_that_is_there(world, logged, move):
    world.flow("job", command="true")
    pid = world.start()
    sh(world, "cp -a home/events backup")
    world.run("job")
    sh(world, move)
    world.cli("pause", "job")
    assert world.status("job")["state"] == "paused"
    wait_for(lambda: not is_alive(pid), "the daemon to leave")
    assert "moved, deleted or replaced" in logged("daemon_failed")[0]["reason"]
    world.cli("replay", "--verify")


def test_an_idle_daemon_leaves_when_its_home_is_moved_away(world):
    pid = world.start()
    world.home.rename(world.root / "aside")
    wait_for(lambda: not is_alive(pid), "the daemon to leave")
    assert not world.home.exists()
    assert "was moved" in (world.root / "aside" / "daemon.log").read_text()


def test_a_writer_never_cuts_off_records_that_it_has_not_read(tmp_path):
    (home := Home(tmp_path)).create()
    pause(Ledger(home, FakeClock(2e9)), "a")
    behind, ahead = Ledger(home, FakeClock(2e9)), Ledger(home, FakeClock(2e9))
    pause(ahead, "b")
    with pytest.raises(Displaced):
        pause(behind, "c")
    assert set(Ledger(home, FakeClock(2e9)).state.flows) == {"a", "b"}


def test_the_cache_outlasts_a_backup_by_hard_links(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 1)
    (home := Home(tmp_path)).create()
    ledger = Ledger(home, FakeClock(2e9))
    for id in "abc":
        pause(ledger, id)
    first = min((tmp_path / "events").iterdir())
    os.link(first, tmp_path / "backup")
    os.utime(first, (1, 1))
    ledger.log.save_snapshot()
    assert snapshot.load(home).state.seq == ledger.state.seq
    first.write_bytes(first.read_bytes().replace(b'"a"', b'"z"'))
    assert snapshot.load(home) is None


def test_deleted_folders_are_made_again_and_live_runs_go_on(world):
    world.flow("ends", command=f"echo $$ > ~/ends; {until_exists('go')}; exit 7")
    world.flow("stays", command="echo $$ > ~/stays; sleep 600")
    world.flow("job", command='cat "$FSMCRON_PAYLOAD"; touch "$FSMCRON_STATE_DIR/x"')
    world.start()
    for id in ("ends", "stays"):
        world.cli("run", id)
        pid_in(world.user / id)
    sh(world, "cd home; rm -rf live runs state payloads cache")
    (world.user / "go").touch()
    world.wait_for_row("ends", outcome="failed", exit_code=7)
    wait_for((world.home / "live").exists)
    world.cli("kill", "stays")
    world.wait_for_row("stays", outcome="killed")
    assert world.cli("run", "job", "--wait", "--payload", "-", input="hello").stdout == "hello"


@pytest.mark.parametrize("interactive", [False, True])
def test_after_a_restore_a_run_inherits_nothing_from_one_with_its_id(world, tmux, interactive):
    earlier = (
        f'echo earlier; echo $$ > ~/pid; {until_exists("go")}; echo 9 > "$FSMCRON_CURSOR_FILE"'
    )
    world.flow("job", command=f"{earlier}; touch ~/done; sleep 600", interactive=interactive)
    world.start()
    sh(world, "cp -a home/events backup")
    world.cli("run", "job")
    pid = pid_in(world.user / "pid")
    world.cli("stop")
    sh(world, "rm -r home/events; mv backup home/events")
    later = f"echo later; touch ~/go; {until_exists('done')}; sleep 600 &"
    world.flow("job", command=later, interactive=interactive)
    world.start()
    row = world.run("job")
    assert (row["run"], row["outcome"]) == ("r1", "succeeded")
    assert world.cli("logs", "job").stdout.split() == ["later"]
    assert not world.cli("cursor", "job").stdout.strip()
    assert is_alive(pid) and "earlier" in (world.home / "runs/r1/output").read_text()


def test_after_a_restore_an_alert_is_not_taken_for_one_that_was_sent(world):
    heard = world.root / "heard"
    world.config(destinations={"desktop": {"command": f"cat >> {heard}"}})
    world.flow("job", command="exit 1")
    for count in (1, 2):
        world.start()
        world.run("job")
        wait_for(lambda: world.events("alert_tried"))
        world.cli("stop")
        assert heard.read_text().count("\n") == count
        shutil.rmtree(world.home / "events")


def test_a_flows_folder_that_was_made_anew_is_watched_even_with_its_old_inode(world):
    before_daemon(
        world,
        """
        real = os.stat
        def stat(path, **options):
            status = real(path, **options)
            if not str(path).endswith("/flows"):
                return status
            kind, (fields, extras) = status.__reduce__()
            return kind((fields[0], 1, *fields[2:]), extras)
        os.stat = stat
        """,
    )
    path = world.flow("job", command="true", name="first")
    world.start()
    sh(world, "cp -r home/flows src; rm -rf home/flows; cp -r src home/flows")
    world.run("job")
    path.write_text(json.dumps({"command": "true", "name": "second"}))
    world.wait_for_status("job", name="second")


@pytest.mark.parametrize("is_running", [True, False])
def test_flows_are_held_while_their_linked_folder_is_away(world, is_running):
    world.flow("job", command="true", schedule={"every": "1s"})
    sh(world, "mv home/flows dotfiles; ln -s ../dotfiles home/flows")
    world.start()
    if not is_running:
        world.cli("stop")
    sh(world, "mv dotfiles away")
    if not is_running:
        world.start()
    wait_for(lambda: "dotfiles" in world.cli("status", "--check", status=None).stderr)
    wait_for(lambda: world.status("job")["held_reason"])
    ran = len(world.events("step_started"))
    sh(world, "mv away dotfiles")
    wait_for(lambda: len(world.events("step_started")) > ran)
    world.cli("status", "--check")
    assert not world.events("removed")
    assert [each["alert"]["kind"] for each in world.events("alert_raised")].count("held") == 1


@pytest.mark.parametrize("is_link", [False, True])
def test_one_look_finds_a_vanished_directory_among_many(tmp_path, is_link):
    folders = [tmp_path / "apps" / str(number) for number in range(3 * PATHS_A_LOOK)]
    for folder in [*folders, target := tmp_path / "elsewhere" / "target"]:
        folder.mkdir(parents=True)
    (link := tmp_path / "link").symlink_to(target)
    stamps = Stamps((), [str(each) for each in (*folders, link)])
    assert not stamps.have_changed()
    (target if is_link else folders[-1]).rmdir()
    assert stamps.have_changed()


def test_the_daemons_log_starts_afresh_once_it_is_moved(world, logged):
    world.flow("job", command="true")
    world.start()
    (world.home / "daemon.log").rename(world.root / "old.log")
    world.run("job")
    wait_for(lambda: (world.home / "daemon.log").exists() and logged("ended"))


def test_an_edit_through_a_hard_link_to_a_flow_is_seen(world):
    os.link(world.flow("job", command="true"), other := world.user / "job.json")
    world.start()
    other.write_text('{"command": "false"}')
    wait_for(lambda: len(world.events("defined")) == 2, "the edit to be seen")
