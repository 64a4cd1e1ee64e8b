"""A run reads all that its gate printed, or does not start."""

import errno
import os

import pytest

from fsmcron.keeper.output import Output


@pytest.mark.parametrize(("size", "outcome"), [(2**20, "succeeded"), (2**20 + 1, "skipped")])
def test_a_gate_that_prints_too_much_is_in_error_and_its_cursor_stays(world, size, outcome):
    world.config(retention={"run_mb": 1})
    gate = {"command": f'head -c {size} /dev/zero; echo past > "$FSMCRON_CURSOR_FILE"'}
    world.flow("job", command='wc -c < "$FSMCRON_GATE_OUTPUT" > "$HOME/seen"', preflight=gate)
    row = world.run("job")
    assert row["outcome"] == outcome
    assert ("past" in world.cli("cursor", "job").stdout) == (outcome == "succeeded")
    if outcome == "succeeded":
        assert int((world.user / "seen").read_text()) == size
    else:
        assert row["reason"] == "preflight_error" and "retention.run_mb" in row["detail"]
        assert not (world.user / "seen").exists()


def test_a_disk_that_fills_in_mid_write_is_a_loss_too(tmp_path, monkeypatch):
    def write_one_byte_in_all(fd, data, offset):
        if offset:
            raise OSError(errno.ENOSPC, "No space left on device")
        return 1

    output = Output(str(tmp_path / "output"))
    monkeypatch.setattr(os, "pwrite", write_one_byte_in_all)
    output.write(b"two")
    output.close()
    assert output.loss == "No space left on device"
