"""The checks that need no flow: the home's folder, its disk and log, and a keeper."""

import os
import shlex
import shutil
import sys
from contextlib import closing
from tempfile import TemporaryDirectory

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home
from fsmcron.base.text import plural
from fsmcron.core import health
from fsmcron.core.verdicts import process_failure
from fsmcron.log.reader import Log
from fsmcron.ops.doctor.results import Rows
from fsmcron.runner.exits import wait_for_exit
from fsmcron.runner.keepers import Keepers
from fsmcron.runner.launch import health_spec
from fsmcron.views.proof import verify

LOW_DISK_BYTES = 500 * 2**20
PROOF_BYTES = 32 * 2**20


def check_home(home: Home) -> Rows:
    path = home.path
    if not os.path.lexists(path):
        yield "problem", f"there is no home at {path}", "run fsmcron init"
    elif not os.path.isdir(path):
        remedy = f"run mv -i {shlex.quote(path)} {shlex.quote(f'{path}.old')} && fsmcron init"
        yield "problem", f"{path} is not a folder, or leads to none", remedy
    elif shut := _shut_parts(path):
        yield "problem", f"parts of {path} cannot be written", _how_to_open(shut)
    elif os.stat(path).st_mode & 0o077:
        yield "problem", f"other users can enter {path}", f"run chmod 700 {shlex.quote(path)}"
    else:
        yield "ok", f"{path} is private", ""


def check_disk(home: Home) -> Rows:
    if os.path.isdir(home.path):
        free = shutil.disk_usage(home.path).free
        if free < LOW_DISK_BYTES:
            remedy = "free some space, or lower retention.total_mb in config.json"
            yield "problem", f"only {free >> 20} MB are free", remedy
        else:
            yield "ok", f"{free / 2**30:.1f} GB are free", ""


def check_log(home: Home) -> Rows:
    try:
        log = Log.open(home)
        records = plural(log.state.seq, "record")
        if sum(segment.size for segment in log.segments) > PROOF_BYTES:
            yield "ok", f"its {records} can be read; fsmcron replay --verify proves them", ""
        else:
            yield "ok", f"{records}, {verify(home).conclusion()}", ""
    except UserError as error:
        yield "problem", str(error), _log_remedy(str(error))


def check_keeper() -> Rows:
    """In a scratch home, so that no daemon takes the step's journal for a leftover."""
    with TemporaryDirectory(prefix="fsmcron-") as folder:
        (scratch := Home(folder)).create()
        with closing(Keepers(scratch, {})) as keepers:
            keepers.start(health_spec(scratch, "true", "doctor"))
            exit = wait_for_exit(scratch, "doctor", None)
    if failure := process_failure(exit, health.TIMEOUT_SECONDS):
        remedy = f"install fsmcron on a Python other than {sys.executable}, and report this"
        yield "problem", f"a keeper cannot run the command true: {failure.detail}", remedy
    else:
        yield "ok", "a keeper ran the command true", ""


def _shut_parts(home: str) -> list[str]:
    def is_open(path: str) -> bool:
        return os.access(path, os.R_OK | os.W_OK | os.X_OK)

    if not is_open(home):
        return [home]
    folders = (entry.path for entry in os.scandir(home) if entry.is_dir(follow_symlinks=False))
    # That one is for agents with no directory of their own, and is meant to be shut.
    return sorted(path for path in folders if not is_open(path) and path != Home(home).empty)


def _how_to_open(folders: list[str]) -> str:
    """Only root can take back a folder that is another user's, as after one call under sudo."""
    words = shlex.join(f"{path}/" for path in folders)  # the slash follows a link
    is_ours = all(os.stat(path).st_uid == os.getuid() for path in folders)
    take = "" if is_ours else f"sudo chown -R {os.getuid()} {words} && "
    return f"run {take}chmod -R u+rwX {words}"


def _log_remedy(error: str) -> str:
    """`repair` mends damage. It leaves alone a whole record that is too new, or wrong."""
    if "fsmcron repair" in error:
        return "run fsmcron stop && fsmcron repair && fsmcron start"
    if "upgrade fsmcron" in error:
        return "upgrade fsmcron, and then run fsmcron restart"
    return "run fsmcron stop, restore events/ from a backup, and run fsmcron start"
