"""Find the command's module, and turn whatever goes wrong into a sentence and an exit status."""

import argparse
import gc
import os
import re
import sys
from contextlib import suppress
from importlib import import_module

from fsmcron import __version__
from fsmcron.base.errors import UnknownFlow, UserError, did_you_mean
from fsmcron.base.home import Home

COMMANDS = {
    "Flows": {
        "init": "Make a home with a working example",
        "add": "Write a flow file",
        "recipes": "List the ready-made flows",
        "at": "Schedule a one-shot",
        "rm": "Remove a job or a flow",
        "import": "Turn a crontab into flow files",
        "validate": "Check flow files and settings",
        "next": "Show coming fire times",
        "simulate": "Play a scenario or a flow on a fake clock",
    },
    "The daemon": {
        "start": "Start it in the background",
        "stop": "Stop it; live runs carry on",
        "restart": "Stop it and start it again",
        "daemon": "Run it in the foreground",
        "service": "Keep it running across reboots",
        "doctor": "Check its environment, with remedies",
    },
    "Control": {
        "run": "Run a flow now",
        "pause": "Skip a flow's slots until it is resumed",
        "resume": "End a pause, and clear the failure count",
        "kill": "End a live run",
        "extend": "Give a live run more time",
        "cursor": "Show or move a poller's cursor",
        "items": "List, retry or drop items and queued events",
    },
    "Live runs": {
        "list-sessions": "List live runs",
        "attach": "Join a run in tmux",
        "steer": "Send an interactive run a message",
        "reopen": "Continue a finished run's conversation",
    },
    "Runs that wait for you": {
        "diff": "Show a run's change",
        "approve": "Deliver a run's work, or try to again",
        "reply": "Answer a run's question, or ask for changes",
        "reject": "End a run without delivering it",
    },
    "What happened": {
        "report": "What needs you, what failed and what was done",
        "status": "Every flow at a glance",
        "top": "A live view",
        "history": "One row a slot",
        "logs": "A run's output",
        "why": "Why a slot did or did not run",
        "cost": "Spend by flow and day",
        "worktrees": "Worktrees in use, or kept because they hold work",
        "replay": "Each transition with its cause; --verify proves the log",
        "repair": "Save every whole record of a damaged log",
    },
    "For agents and shells": {
        "mcp": "Serve the Cron tools over MCP",
        "wakeup": "From inside a run, set its flow's next fire",
        "inbox": "Print jobs' unread answers",
        "completion": "Print a shell completion script",
    },
}
NAMES = [name for group in COMMANDS.values() for name in group]

# Python's default of 700 collects dozens of times during the imports, and finds nothing.
COLLECT_AFTER_OBJECTS = 50_000


def main() -> None:
    gc.set_threshold(COLLECT_AFTER_OBJECTS)
    _open_streams()
    try:
        try:
            status = _dispatch(sys.argv[1:])
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        status = 141  # as if by SIGPIPE: `run --wait | head` must not pass for a success
    except (UserError, OSError, UnicodeError) as error:
        from fsmcron.base.text import plain

        with suppress(OSError):
            print(f"fsmcron: {plain(_describe(error), lines=True)}", file=sys.stderr)
        status = 1
    except KeyboardInterrupt:
        status = 130
    _drop_unwritable_output()
    gc.freeze()  # or exiting would walk every object once more
    sys.exit(status)


def _open_streams() -> None:
    """A closed one becomes /dev/null, or the next file opened, such as the log, would be it."""
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), fd)
            os.set_inheritable(fd, True)
            setattr(sys, name, os.fdopen(fd, "w" if fd else "r", closefd=False))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]


def _drop_unwritable_output() -> None:
    """Python would try it again on the way out, complain, and change the exit status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def parser_for(name: str) -> argparse.ArgumentParser:
    module = import_module(f"fsmcron.cli.{name.replace('-', '_').replace('import', 'import_')}")
    parser = argparse.ArgumentParser(
        prog=f"fsmcron {name}", description=module.__doc__, formatter_class=_Help
    )
    module.configure(parser)
    parser.add_argument("--home", metavar="DIR", help="default: $FSMCRON_HOME, else ~/.fsmcron")
    parser.set_defaults(_run=module.run, named_run=None, usage_error=parser.error)
    return parser


class _Help(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, width=100)  # asking the terminal would import shutil on every call


def _dispatch(argv: list[str]) -> int:
    # Options that all commands share may also come before the command's name.
    leading: list[str] = []
    while argv and (argv[0].startswith("--home") or argv[0] == "--json"):
        width = 2 if argv[0] == "--home" else 1
        leading, argv = leading + argv[:width], argv[width:]
    if argv[:1] == ["help"]:
        argv = [*argv[1:2], "--help"]
    if not argv or argv[0] in ("-h", "--help"):
        print(_overview(), file=sys.stdout if argv else sys.stderr)
        return 0 if argv else 2
    if argv[0] in ("-V", "--version"):
        print(f"fsmcron {__version__}")
        return 0
    if argv[0] not in NAMES:
        hint = did_you_mean(argv[0], NAMES) or "; see fsmcron --help"
        print(f"fsmcron: there is no command {argv[0]!r}{hint}", file=sys.stderr)
        return 2
    args = parser_for(argv[0]).parse_args(leading + argv[1:])
    if not (args.home or os.environ.get("FSMCRON_HOME")) and os.path.expanduser("~") == "~":
        raise UserError("this user has no home directory; set HOME or FSMCRON_HOME")
    home = Home(args.home)
    # Only a sandboxed shell has this variable, and its home is hidden from it.
    if (broker := os.environ.get("FSMCRON_BROKER", "")).startswith(f"{home.runs}/"):
        from fsmcron.sandbox.client import forward

        if (forwarded := forward(broker, ["fsmcron", *argv, *leading])) is not None:
            return forwarded
        if argv[0] not in ("validate", "simulate", "completion"):
            raise UserError(f"{argv[0]} cannot be used inside a run's sandbox")
    if isinstance(getattr(args, "flow", None), str):
        _take_run_for_flow(args, home)
    try:
        status: int = args._run(args, home)
    except UnknownFlow as error:
        from fsmcron.control.lookup import other_files

        names = {name for name in home.flow_files() if name.rpartition(".")[0] == error.id}
        if names and names - other_files(home):
            hint = "the daemon loads its file when it starts, under the id that the file gives"
            raise UserError(f"the log has no flow named {error.id!r} yet; {hint}") from None
        if may_be_run(error.id) and not error.id.isalpha():
            raise UserError(str(error).replace("no flow", "no run or flow", 1)) from None
        raise
    return status


def may_be_run(name: str) -> bool:
    return re.fullmatch("r[0-9a-z]{1,12}", name) is not None


def _take_run_for_flow(args: argparse.Namespace, home: Home) -> None:
    """A run's id stands for its flow too, and is left in `named_run`. A flow of that name wins."""
    name = args.flow
    if not may_be_run(name) or any(file.rpartition(".")[0] == name for file in home.flow_files()):
        return
    from fsmcron.views.history import flow_of_run

    if flow := flow_of_run(home, name):
        args.flow, args.named_run = flow, name


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "that text is not valid UTF-8" if isinstance(error, UnicodeError) else str(error)


def _overview() -> str:
    lines = ["usage: fsmcron [--home DIR] COMMAND ...", "", "Cron for AI agents."]
    for title, group in COMMANDS.items():
        lines += ["", f"{title}:", *(f"  {name:14} {summary}" for name, summary in group.items())]
    return "\n".join([*lines, "", "fsmcron COMMAND --help has options and examples."])
