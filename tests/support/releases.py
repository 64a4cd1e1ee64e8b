"""Other releases of fsmcron for a World to use: an earlier one, or this one with changes."""

import io
import shutil
import subprocess
import sys
import tarfile

from tests.support.world import ROOT, require

FORMAT_1 = "2988b7b"


def use_changed_copy(world, changes=()):
    """Each change is a file of the package, text that is in it, and what replaces that."""
    package = _site(world) / "fsmcron"
    shutil.copytree(ROOT / "fsmcron", package)
    for name, old, new in changes:
        text = (package / name).read_text()
        assert old in text, f"{name} has no {old!r}"
        (package / name).write_text(text.replace(old, new))
    return package


def use_commit(world, commit):
    done = subprocess.run(["git", "-C", ROOT, "archive", commit, "fsmcron"], capture_output=True)
    with tarfile.open(fileobj=io.BytesIO(require(done.stdout, f"the commit {commit}"))) as archive:
        archive.extractall(_site(world), filter="data")


def _site(world):
    """Each takes the place of the last, as an upgrade does."""
    site = world.root / "site"
    shutil.rmtree(site, ignore_errors=True)
    world.env["PYTHONPATH"] = str(site)
    world.script("fsmcron", f'exec {sys.executable} -P -m fsmcron "$@"')
    world.program = world.bin / "fsmcron"
    return site
