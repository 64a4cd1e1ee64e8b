"""Tests that need Linux, and a Mac for them to run on there."""

import shutil
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.releases import use_changed_copy

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")
FAKES = "\nfrom fsmcron.base.mac_system import fcntl, open, sys, time\nIS_MAC ="


class Mac:
    """Steers `mac_system.py`, and reads what it has noted."""

    def __init__(self, folder):
        self._folder = folder
        folder.mkdir(exist_ok=True)

    def set(self, **settings):
        for name, value in settings.items():
            (draft := self._folder / "draft").write_text(str(int(value)))
            draft.replace(self._folder / name)

    def noted(self, name):
        path = self._folder / name
        return list(map(int, path.read_text().split())) if path.exists() else []


def use_mac(world, changes=()):
    """From now on, the world's commands, daemons and keepers take themselves to be on a Mac."""
    if sys.platform != "linux":
        pytest.skip("a Mac is faked only on Linux")
    package = use_changed_copy(world, [("base/platform.py", "\nIS_MAC =", FAKES), *changes])
    shutil.copy(Path(__file__).with_name("mac_system.py"), package / "base")
    (mac := Mac(world.root / "mac")).set(booted=psutil.boot_time())
    return mac


@pytest.fixture(params=["this system", "a faked Mac"])
def either_system(request, world):
    return use_mac(world) if request.param == "a faked Mac" else None
