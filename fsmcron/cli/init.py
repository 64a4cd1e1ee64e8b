"""Make the home, with an example flow that needs no account. A home with flows is left as it is.

examples:
  fsmcron init
"""

import argparse

from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base.home import Home
from fsmcron.base.text import plural
from fsmcron.cli.options import add_json_option, print_result, program
from fsmcron.control.caller import current_caller
from fsmcron.control.requests import submit
from fsmcron.core.inputs import Resume
from fsmcron.flow.folder import Folder
from fsmcron.flow.new_file import write_flow

EXAMPLE = {
    "id": "hello",
    "name": "An example: edit this file, or delete it",
    "schedule": {"cron": "0 9 * * *"},
    "command": 'echo "Hello from run $FSMCRON_RUN, due at $FSMCRON_DUE"',
}
NEXT_STEPS = """
  fsmcron run hello --wait    run it now
  fsmcron start               start the daemon; service install keeps it across reboots
  fsmcron status              see every flow
  fsmcron add digest --cron '0 9 * * 1-5' --prompt 'Sum up the last day of commits'"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    home.create()
    if files := Folder(home.flows, unsupported_settings).scan():
        sentence = f"{home.path} is set up already, with {plural(len(files), 'flow')}."
        print_result(args, sentence, home=home.path, example=None)
        return 0
    path = write_flow(home.flows, EXAMPLE)
    # Naming the flow loads it, daemon or no daemon, and an earlier hello may have been paused.
    submit(home, Resume(current_caller(home), "hello"))
    print_result(args, f"Wrote {path}, which runs daily at 9:00.", home=home.path, example=path)
    if not args.json:
        print(NEXT_STEPS.replace("fsmcron", program(args)))
    return 0
