import fcntl
import json
import os
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsmcron.base.clock import FakeClock
from fsmcron.base.home import Home
from fsmcron.core.inputs import Pause
from fsmcron.log import writer
from fsmcron.log.ledger import Ledger
from fsmcron.log.reader import Log
from fsmcron.log.record import LogError
from fsmcron.log.repair import repair
from fsmcron.log.turn import Mode, take_turn
from fsmcron.testing import YOU, Simulation
from fsmcron.views.history import history
from fsmcron.views.proof import verify
from tests.log import damage
from tests.log.damage import FIRST, home_with, signed
from tests.support.fuzz import mutations


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return damage.write_story(tmp_path_factory.mktemp("story") / "home")


@pytest.fixture
def segmented(tmp_path, monkeypatch):
    """A home with many small files, and a snapshot."""
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 4000)
    damage.write_story(tmp_path / "home")
    home = Home(tmp_path / "home")
    Log.open(home).save_snapshot()
    assert len(files_of(home)) > 4 and Log.open(home).saved_seq
    return home


def files_of(home):
    return sorted(Path(home.events).glob("*.jsonl"))


def test_a_log_cut_anywhere_opens(tmp_path, data):
    for size in [*range(0, len(data), 197), data.index(b"\n"), len(data) - 1]:
        damage.cut_at(tmp_path / "home", data, size)


def test_a_flipped_bit_in_any_record_is_found_and_repaired(tmp_path, data):
    for line in range(data.count(b"\n")):
        damage.flip_in(tmp_path / "home", data, line, seed=line)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda lines: [*lines[:9], *lines[8:]],
        lambda lines: [*lines[:8], lines[9], lines[8], *lines[10:]],
        lambda lines: [line.replace(b"\n", b"\r\n") for line in lines],
        lambda lines: [*lines[:8], b"\0" * 50 + b"\n", *lines[8:]],
    ],
    ids=["repeated", "swapped", "crlf", "junk"],
)
def test_repair_loses_nothing_that_is_whole(tmp_path, data, spoil):
    home = home_with(tmp_path / "home", b"".join(spoil(data.splitlines(keepends=True))))
    with pytest.raises(LogError):
        Log.open(home)
    assert repair(home, 2e9).lost == []
    assert Path(home.events, FIRST).read_bytes() == data
    assert repair(home, 2e9).original is None


@pytest.mark.parametrize("which", [0, 2])
def test_a_missing_file_is_a_gap(segmented, which):
    gone = files_of(segmented)[which]
    lines = gone.read_bytes().count(b"\n")
    gone.unlink()
    with pytest.raises(LogError, match="should come next"):
        Log.open(segmented)
    assert len(repair(segmented, 2e9).lost) == lines == verify(segmented).lost


@pytest.mark.parametrize("which", [1, -1])
def test_a_snapshot_does_not_hide_damage(segmented, which):
    path = files_of(segmented)[which]
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b'"at":1', b'"at":2', 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(LogError, match=f"{path.name}, line 1: .*checksum"):
        Log.open(segmented)


def test_a_stale_damaged_or_foreign_cache_changes_no_answer(segmented, tmp_path):
    def answers():
        log = Log.open(segmented)
        return log.state, history(log), history(log, "d", 3)

    snapshot = Path(segmented.cache, "snapshot")
    good, expected = snapshot.read_bytes(), answers()
    with Simulation(keep=tmp_path / "other") as sim:
        sim.add_flow({"id": "other", "command": "x"})
        sim.log.save_snapshot()
    foreign = (tmp_path / "other" / "cache" / "snapshot").read_bytes()
    for spoiled in (b"", good[:-9], good[:99] + b"?" + good[100:], foreign):
        snapshot.write_bytes(spoiled)
        assert answers() == expected
    snapshot.write_bytes(good)
    files_of(segmented)[-1].unlink()
    ahead = answers()
    snapshot.unlink()
    assert ahead == answers() != expected


def test_a_daemon_refuses_a_damaged_log_and_runs_after_repair(world):
    world.flow("job", command="true", schedule={"every": "1s"})
    world.start()
    world.wait_for_row("job", outcome="succeeded")
    assert "stop the daemon" in world.cli("repair", status=1).stderr
    world.cli("stop")
    path = world.home / "events" / FIRST
    path.write_bytes(path.read_bytes().replace(b'"opened"', b'"opemed"', 1))
    assert "fsmcron repair" in world.cli("start", status=1).stderr
    assert "lost 1" in world.cli("repair").stdout
    rows = len(world.history())
    world.start()
    assert world.run("job", "--force")["outcome"] in ("succeeded", "skipped")
    assert len(world.history()) > rows
    assert "1 record lost" in world.cli("replay", "--verify").stdout
    world.cli("replay")


def test_a_log_deleted_under_the_daemon_launches_nothing_unlogged(world):
    world.flow("job", command='touch "$HOME/ran"')
    world.start()
    (world.home / "events" / FIRST).unlink()
    assert "the daemon is not running" in world.cli("run", "job", status=1).stderr
    assert not (world.user / "ran").exists()


def test_readers_see_a_true_state_while_the_log_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 3000)
    with Simulation() as sim:
        sim.add_flow({"id": "a", "command": "x", "schedule": {"every": "1m"}})
        writing = threading.Thread(target=sim.advance, args=["1d"])
        writing.start()
        seen = []
        while writing.is_alive():
            log = Log.open(sim.home)
            log.save_snapshot()
            seen.append(log.state)
        replay = Log(sim.home)
        wanted = {state.seq: state for state in seen}
        assert all(wanted.pop(r.seq, replay.state) == replay.state for r in replay.follow())
        assert seen and not wanted


@given(source=st.data())
def test_any_well_signed_record_gives_a_state_or_a_clean_error(tmp_path_factory, data, source):
    lines = data.splitlines(keepends=True)
    number = source.draw(st.integers(0, len(lines) - 1))
    record = json.loads(lines[number])
    changed = source.draw(mutations({key: record[key] for key in ("at", "input", "events")}))
    lines[number] = signed(record | changed)
    home = home_with(tmp_path_factory.getbasetemp() / "signed", b"".join(lines))
    for read in (lambda: Log.open(home).state.seq, lambda: verify(home).records):
        try:
            assert read() == len(lines)
        except LogError as error:
            assert f"{FIRST}, line " in str(error)


def test_repair_puts_back_records_that_are_in_the_wrong_file(segmented):
    first, second, *_ = files_of(segmented)
    whole = [path.read_bytes() for path in files_of(segmented)]
    first.write_bytes(whole[0] + whole[1])
    second.write_bytes(b"")
    assert repair(segmented, 2e9).lost == []
    assert [path.read_bytes() for path in files_of(segmented)] == whole


def test_repair_does_not_choose_between_two_whole_records_with_one_number(tmp_path, data):
    lines = data.splitlines(keepends=True)
    mixed = b"".join([*lines[:9], signed(json.loads(lines[8]) | {"awake": 1.5}), *lines[9:]])
    home = home_with(tmp_path / "home", mixed)
    with pytest.raises(LogError, match="two different records have the number 9"):
        repair(home, 2e9)
    assert Path(home.events, FIRST).read_bytes() == mixed


def test_a_turn_is_synced_before_it_is_handed_back(tmp_path, monkeypatch):
    """With `fdatasync` on Linux and `F_FULLFSYNC` on macOS; neither can be seen from outside."""
    synced = []

    def note(fd, *_):
        synced.append((os.fstat(fd).st_ino, os.fstat(fd).st_size))

    monkeypatch.setattr(
        *((fcntl, "fcntl") if sys.platform == "darwin" else (os, "fdatasync")), note
    )
    home = home_with(tmp_path / "home", b"")
    with closing(Ledger(home, FakeClock(2e9))) as ledger:
        take_turn(ledger, Mode.WAITING, requests=[Pause(YOU, "z", ahead=True)])
    written = os.stat(Path(home.events, FIRST))
    assert written.st_size and synced == [(written.st_ino, written.st_size)]
