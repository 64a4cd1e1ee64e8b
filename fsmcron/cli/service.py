"""Keep the daemon running across reboots, as a systemd user unit or a launchd agent.

The service keeps this shell's PATH; install it again after PATH changes. From then on, start, stop
and restart go through the service. Live runs carry on through all of these.

examples:
  fsmcron service install
  fsmcron service install --print
  fsmcron service status
  fsmcron service uninstall
"""

import argparse
import os
import sys
from contextlib import suppress

from fsmcron.base.errors import UserError
from fsmcron.base.home import Home, private
from fsmcron.base.platform import SERVICE_MANAGER
from fsmcron.base.text import plain
from fsmcron.cli.options import add_json_option
from fsmcron.control.caller import current_caller
from fsmcron.control.protocol import daemon_pid
from fsmcron.flow.load import load_config
from fsmcron.ops import start_stop
from fsmcron.ops.service import MANAGERS, Service, installed_service
from fsmcron.views import terminal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("install", "uninstall", "status"))
    parser.add_argument("--manager", choices=MANAGERS, help=f"default here: {SERVICE_MANAGER}")
    parser.add_argument(
        "--print", action="store_true", help="show what install would write, and change nothing"
    )
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    if args.print and args.action != "install":
        args.usage_error("--print goes with install")
    installed = None if args.manager else installed_service(home)
    service = installed or MANAGERS[args.manager or SERVICE_MANAGER](home)
    if args.print:
        sys.stdout.buffer.write(service.definition(os.environ))
        return 0
    if args.action != "status" and current_caller(home).agent:
        raise UserError("an agent's run may not change the service")
    news = []
    if args.action == "install":
        news = _install(home, service)
    elif args.action == "uninstall" and service.is_installed:
        news = _uninstall(home, service)
    is_active = service.is_installed and service.is_active()
    pid = daemon_pid(home)
    if args.json:
        facts = {"manager": service.manager, "name": service.name, "file": service.path}
        terminal.print_json(
            facts | {"installed": service.is_installed, "active": is_active, "pid": pid}
        )
    else:
        advice = service.advice() if service.is_installed else None
        for line in filter(None, [*(news or [_standing(service, is_active, pid)]), advice]):
            print(plain(line))
    return 1 if args.action == "status" and not is_active else 0


def _install(home: Home, service: Service) -> list[str]:
    """A daemon that is running is left alone until the manager has accepted the service."""
    if not os.path.isabs(service.path):
        raise UserError("HOME is not set, so there is no folder for the service; set it")
    load_config(home.config)
    home.create()
    was_installed = service.is_installed
    os.makedirs(os.path.dirname(service.path), 0o700, exist_ok=True)
    with open(service.path, "wb", opener=private) as file:
        file.write(service.definition(os.environ))
    try:
        service.enable()
    except UserError as error:
        if not was_installed:
            os.unlink(service.path)
        raise UserError(
            f"{error}\nWithout {service.manager}, use fsmcron start or fsmcron daemon."
        ) from None
    _name_protected_paths(home)  # first, since the daemon may hang on one as it starts
    start_stop.stop(home, current_caller(home))
    try:
        outcome = f"The daemon has started (pid {start_stop.start(home)})."
    except start_stop.NotYet as delay:
        outcome = f"Note: {delay}"
    return [f"Installed {service.path}, with this shell's PATH.", outcome]


def _name_protected_paths(home: Home) -> None:
    from fsmcron.ops.doctor.checks import FlowChecks

    for _, what, remedy in FlowChecks(home).access():
        print(plain(f"Note: {what}. To be sure, {remedy}."), file=sys.stderr)


def _uninstall(home: Home, service: Service) -> list[str]:
    start_stop.stop(home, current_caller(home))
    with suppress(UserError):  # with no manager to tell, removing the file is all there is to do
        service.disable()
    os.unlink(service.path)
    return [f"Removed {service.path}. The daemon has stopped; live runs carry on."]


def _standing(service: Service, is_active: bool, pid: int | None) -> str:
    if not service.is_installed:
        return "No service is installed; fsmcron service install makes one."
    if is_active:
        return f"{service.name} is running (pid {pid}), from {service.path}."
    if pid is not None:
        return f"The daemon (pid {pid}) is running outside {service.name}; run fsmcron restart."
    return f"{service.name} is installed and is not running; run fsmcron start."
