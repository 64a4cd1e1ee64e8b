"""Check everything that a run needs, from inside the daemon's environment, with remedies.

That environment can differ from this shell's in PATH, logins and more. With no daemon, the checks
run here and say so. The exit status is 1 if there is a problem.

examples:
  fsmcron doctor
  fsmcron doctor --alert
"""

import argparse
import re
import shlex
import time
from contextlib import suppress
from typing import Any

import msgspec

from fsmcron import __version__
from fsmcron.base.home import Home
from fsmcron.base.text import plain, plural
from fsmcron.cli.main import NAMES
from fsmcron.cli.options import add_json_option
from fsmcron.control.daemon_status import daemon_status
from fsmcron.control.protocol import CHECKUP, CHECKUP_SECONDS, exchange
from fsmcron.core.state import State
from fsmcron.ops.doctor.checks import examine
from fsmcron.ops.doctor.results import Result
from fsmcron.ops.service import Service, installed_service
from fsmcron.views import terminal

MARKS = {
    "ok": ("✓", terminal.GREEN),
    "note": ("!", terminal.YELLOW),
    "problem": ("✗", terminal.RED),
}
FROM_SHELL = "so these checks ran in this shell, whose environment may differ"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--alert", action="store_true", help="send each destination a test alert")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    daemon = _daemon_status(home)
    found = _ask_daemon(home, args.alert) if "version" in daemon else None
    service = installed_service(home)
    is_moved = service and not service.runs_this_python()
    restart = "run fsmcron service install" if is_moved else "run fsmcron restart"
    if found:
        results = [Result("daemon", "ok", f"these checks ran inside it (pid {daemon['pid']})")]
    elif daemon["running"]:
        results = [Result("daemon", "problem", f"it does not answer, {FROM_SHELL}", restart)]
    else:
        start = restart if is_moved else "run fsmcron start"
        results = [Result("daemon", "problem", f"it is not running, {FROM_SHELL}", start)]
    if daemon.get("outdated"):
        versions = f"it is version {daemon['version']}, and this command is {__version__}"
        results.append(Result("daemon", "problem", versions, restart))
    if found:
        remedy = f"make room in {home.events}, or make it writable; the daemon then goes on"
        results += [Result("daemon", "problem", each, remedy) for each in daemon["problems"]]
    results += [_service(service, restart), *(found or examine(home, send_alert=args.alert))]
    for result in results:
        result.remedy = result.remedy and _for_home(result.remedy, home)
    if args.json:
        terminal.print_json_lines(results)
    else:
        _print(results)
    return 1 if any(result.status == "problem" for result in results) else 0


def _ask_daemon(home: Home, alert: bool) -> list[Result] | None:
    request = CHECKUP + (b" alert\n" if alert else b"\n")
    with suppress(OSError, msgspec.DecodeError):
        if reply := exchange(home, request, CHECKUP_SECONDS):
            return msgspec.json.decode(reply, type=list[Result])
    return None


def _daemon_status(home: Home) -> dict[str, Any]:
    """A home that cannot be entered has no daemon to speak of, and its own check says why."""
    try:
        return daemon_status(home, State(), time.time())
    except OSError:
        return {"running": False}


def _for_home(remedy: str, home: Home) -> str:
    """A command in a remedy must reach the home that --home named."""
    if home.path == Home().path:
        return remedy
    command = f"fsmcron --home {shlex.quote(home.path)} "
    return re.sub(rf"(?<!\S)fsmcron (?=({'|'.join(NAMES)})\b)", lambda _: command, remedy)


def _service(service: Service | None, restart: str) -> Result:
    if not service:
        detail = "none is installed, so the daemon will not come back after a reboot"
        return Result("service", "note", detail, "run fsmcron service install")
    if not service.is_active():
        return Result("service", "note", f"{service.name} is not running", restart)
    advice = service.advice()
    return Result("service", "note" if advice else "ok", f"{service.name} is running", advice)


def _print(results: list[Result]) -> None:
    for result in results:
        print(f"{terminal.paint(*MARKS[result.status])} {result.check:10}{plain(result.detail)}")
        if result.remedy:
            print(f"{'':12}{terminal.paint(f'→ {plain(result.remedy)}', terminal.BOLD)}")
    problems = sum(result.status == "problem" for result in results)
    print(f"\n{plural(problems, 'problem')}." if problems else "\nNo problems.")
