"""Closed files are compressed, and every answer stays what it was."""

import gzip
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fsmcron.base import progress
from fsmcron.base.home import Home
from fsmcron.log import compression, reader, record, snapshot, writer
from fsmcron.log.compression import compress
from fsmcron.log.reader import Log
from fsmcron.log.record import LogError
from fsmcron.log.repair import repair
from fsmcron.testing import Simulation
from fsmcron.views.cost import spending
from fsmcron.views.history import find_run, history
from fsmcron.views.proof import verify
from tests.support.world import ROOT, wait_for


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Ten files or so, of a busy command and an agent that fails now and then."""
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 30_000)
    monkeypatch.setattr(compression, "MEMBER_BYTES", 5000)
    with Simulation(keep=tmp_path / "home") as sim:
        sim.add_flow({"id": "busy", "command": "x", "schedule": {"every": "1m"}})
        sim.add_flow({"id": "agent", "prompt": "x", "schedule": {"every": "50m"}})
        sim.script_runs("agent", *[{"cost_usd": 0.5, "seconds": 2500}, {"exit": 1}] * 3)
        sim.advance("5h")
    return Home(tmp_path / "home")


def compress_all(home):
    log = Log.open(home)
    for segment in log.segments[:-1]:
        compress(home.events, segment)
    return log


def files(home, pattern="*"):
    return sorted(Path(home.events).glob(pattern))


def answers(home):
    log = Log.open(home)
    return log.state, history(log), history(log, only_failed=True), spending(log, 0), verify(home)


def test_standard_tools_read_it_and_no_answer_changes(home):
    before, plain = answers(home), b"".join(path.read_bytes() for path in files(home))
    compress_all(home)
    assert len(files(home, "*.gz")) == len(files(home)) - 1 > 5
    assert subprocess.check_output(["gzip", "-dcf", *files(home)]) == plain
    assert not any(path.stat().st_mode & 0o077 for path in files(home))
    shutil.rmtree(home.cache)
    assert answers(home) == answers(home) == before


def test_the_cache_of_notable_records_gives_what_the_whole_log_does(home):
    log = compress_all(home)
    rows = history(log)
    failed = [row for row in rows if row.outcome == "failed"]
    for spoil in (None, b"", b"junk"):
        assert history(log, only_failed=True) == failed != []
        assert sum(day.cost_usd for day in spending(log, 0)) == 1.5
        for path in Path(home.cache).glob("notable-*") if spoil is not None else ():
            path.write_bytes(spoil)
    assert [find_run(log, row.slot) for row in rows] == rows
    history(log, only_failed=True)
    for path in files(home, "*.gz"):
        path.unlink()
    assert history(log, only_failed=True) == failed  # so it reads no closed file


def test_a_reader_and_a_snapshot_go_on_across_a_compression(home):
    *_, closed, last = files(home)
    whole, aside = closed.read_bytes(), last.rename(Path(home.path, "aside"))
    closed.write_bytes(b"".join(whole.splitlines(keepends=True)[:3]))
    (behind := Log.open(home)).save_snapshot()
    closed.write_bytes(whole)
    aside.rename(last)
    expected = compress_all(home).state
    behind.check_not_cut()
    behind.catch_up()
    assert behind.state == Log.open(home).state == expected and Log.open(home).saved_seq


@pytest.mark.parametrize("step", ["write_durably", "read_segment", "stamp_of", "sync_folder"])
def test_a_compression_that_is_cut_short_loses_nothing_and_is_finished_later(home, step):
    before, real, calls = answers(home), getattr(compression, step), []

    def then_die(*args):
        calls.append(real(*args))
        if len(calls) == 2:
            os._exit(0)
        return calls[-1]

    if not (pid := os.fork()):
        setattr(compression, step, then_die)
        compress_all(home)
        os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0
    assert answers(home) == before
    compress_all(home)
    assert answers(home) == before
    assert [path.suffix for path in files(home)[:-1]] == [".gz"] * (len(files(home)) - 1)


def test_a_file_that_is_damaged_is_not_compressed(home):
    log, first = Log.open(home), files(home)[0]
    first.write_bytes(first.read_bytes().replace(b"busy", b"bust", 1))
    with pytest.raises(LogError, match="has changed"):
        compress(home.events, log.segments[0])
    assert not files(home, "*.gz")


@pytest.mark.parametrize("seed", range(12))
def test_damage_to_a_compressed_file_is_named_and_costs_only_its_part(home, seed):
    log, draw = compress_all(home), random.Random(seed)
    log.save_snapshot()
    path = files(home, "*.gz")[2]
    data, lines = bytearray(path.read_bytes()), gzip.decompress(path.read_bytes()).count(b"\n")
    if seed:
        data[draw.randrange(len(data)) if seed > 1 else -6] ^= 1 << draw.randrange(8)
    path.write_bytes(data if seed else data[:-200])
    with pytest.raises(LogError, match=f"{path.name}.*fsmcron repair"):
        Log.open(home)
    outcome = repair(home, log.state.at + 1)
    assert len(outcome.lost) <= (0 if seed == 1 else lines // 4)
    assert verify(home).lost == len(outcome.lost)


def test_a_backup_that_brings_back_part_of_a_file_does_no_harm(home):
    before, first = answers(home), files(home)[0]
    part = first.read_bytes()[:1000]
    compress_all(home)
    first.write_bytes(part)
    shutil.rmtree(home.cache)
    assert answers(home) == before
    compress_all(home)
    assert not first.exists()


def test_the_daemon_compresses_what_is_closed_and_goes_on_after_a_file_that_a_person_has(world):
    shutil.copytree(ROOT / "tests/log/golden/format-1/events", events := world.home / "events")
    old = {path.name: path.read_bytes() for path in events.iterdir()}
    world.flow("job", command="true")
    world.start()
    wait_for(lambda: not any((events / name).exists() for name in old), "them to be compressed")
    assert {name: gzip.decompress((events / f"{name}.gz").read_bytes()) for name in old} == old
    world.cli("stop", "--kill")
    subprocess.run(["gzip", *events.glob("*.jsonl")], check=True)
    assert world.run("job", "--force")["outcome"] == "succeeded"
    world.cli("replay", "--verify")


def test_a_release_keeps_the_cache_unless_it_changes_the_fold(home, tmp_path):
    Log.open(home).save_snapshot()
    release = shutil.copytree(ROOT / "fsmcron", tmp_path / "release/fsmcron")

    def is_kept():
        ask = f"assert snapshot.load(Home({home.path!r}))"
        imports = "from fsmcron.log import snapshot; from fsmcron.base.home import Home"
        command = [sys.executable, "-c", f"{imports}; {ask}"]
        return not subprocess.run(command, cwd=release.parent, capture_output=True).returncode

    (release / "__init__.py").write_text('__version__ = "9.0.0"\n')
    assert is_kept()
    with open(release / "core/fold_flow.py", "a") as file:
        file.write("SPANS_KEPT = 9\n")
    assert not is_kept()


def test_the_fold_uses_no_module_that_the_cache_does_not_answer_to():
    ask = "import sys, fsmcron.core.fold; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", ask], text=True).split()
    used = {name[8:].replace(".", "/") for name in loaded if name.count(".") == 2}
    ours = {name for name in used if name.startswith(("core/", "flow/", "schedule/"))}
    assert "core/state" in ours and ours <= set(snapshot.FOLD_MODULES)


def test_a_slow_rebuild_shows_its_progress_on_a_terminal_only(home, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    reader.Log(home).catch_up()
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    reader.Log(home).catch_up()
    shown = capsys.readouterr().err.split("\r")
    assert shown[2].startswith("Reading the event log: ") and not shown[-2].strip()


@pytest.mark.parametrize("spoil", [lambda data: data[:-9], lambda data: gzip.compress(b"other")])
def test_a_compressed_copy_that_does_not_read_back_never_gets_its_name(home, monkeypatch, spoil):
    before, names, write = answers(home), files(home), compression.write_durably
    monkeypatch.setattr(compression, "write_durably", lambda path, data: write(path, spoil(data)))
    with pytest.raises(LogError, match="did not read back"):
        compress_all(home)
    assert files(home) == names and answers(home) == before


@pytest.mark.parametrize("which", [2, -1])
def test_a_compressed_copy_of_a_file_that_then_grew_hides_no_record(home, which):
    before, path = answers(home), files(home)[which]
    start = path.read_bytes().splitlines(keepends=True)[0]
    Path(f"{path}.gz").write_bytes(gzip.compress(start))  # as gzip --keep leaves
    assert answers(home) == before
    compress_all(home)
    assert path.exists() == (which == -1)
    shutil.rmtree(home.cache)
    assert answers(home) == before


def test_a_listing_that_misses_both_names_of_the_file_being_read_loses_nothing(home, monkeypatch):
    *_, closed, last = files(home)
    whole, aside = closed.read_bytes(), last.rename(Path(home.path, "aside"))
    closed.write_bytes(whole.splitlines(keepends=True)[0])
    behind = Log.open(home)
    closed.write_bytes(whole)
    aside.rename(last)
    expected, listdir, listings = compress_all(home).state, os.listdir, [[last.name]]
    monkeypatch.setattr(os, "listdir", lambda path: listings.pop() if listings else listdir(path))
    behind.catch_up()
    assert behind.state == expected


def test_a_last_file_that_is_compressed_and_cut_short_is_repaired_with_a_gap(home):
    files(home)[-1].unlink()
    log, last = Log.open(home), files(home)[-1]
    compress(home.events, log.segments[-1])
    os.truncate(path := f"{last}.gz", os.path.getsize(path) - 200)
    assert repair(home, log.state.at + 1).lost


def test_the_cache_does_not_let_a_release_take_a_log_that_is_newer_than_itself(home, monkeypatch):
    Log.open(home).save_snapshot()
    older = record.RULES - 1
    for module in (record, snapshot):
        monkeypatch.setattr(module, "RULES", older)
    with pytest.raises(LogError, match="a later release wrote this line"):
        Log.open(home)
