"""Remove a job, or move a flow's file to removed/ in the home, from where it can be moved back.

A live run finishes, one that waits for you goes on waiting, and the history stays.

examples:
  fsmcron rm job-1x
  fsmcron rm build-fixer
"""

import argparse
import os
import shutil

from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base.errors import UnknownFlow, UserError
from fsmcron.base.home import Home, is_flow_file, is_markdown
from fsmcron.cli.options import add_json_option, print_result
from fsmcron.control.caller import current_caller
from fsmcron.control.lookup import flow_files
from fsmcron.control.requests import submit
from fsmcron.core.inputs import DeleteJob, Note
from fsmcron.core.rights import check_control
from fsmcron.flow.load import load_flow, only_flows
from fsmcron.log.reader import Log
from fsmcron.views.waiting import parked_slots, waits_for


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("flow", metavar="FLOW")
    add_json_option(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    id, by, log = args.flow, current_caller(home), Log.open(home)
    state = log.state
    moved_to = None
    if id in state.jobs:
        submit(home, DeleteJob(id, by))
        sentence = f"Removed {id}."
    else:
        path = _file_of(log, id)
        check_control(state, by, None)
        # First, or a daemon would see its prompt as a flow in between.
        prompts = [_move_aside(home, each) for each in _flows_hidden_by(home, path)]
        moved_to = _move_aside(home, path)
        if id in state.flows:
            submit(home, Note(id, by, "removed its file", ""))
        sentence = f"Removed {id}. Its file is now {moved_to}; move it back to {path} to undo."
        sentence += "".join(
            f" Its prompt would pass for a flow, and is now {it}." for it in prompts
        )
    if id in state.flows and state.flows[id].state == "running":
        live = [slot.id for slot in state.flows[id].slots if slot.is_at_work]
        if len(live) > 1:
            sentence += f" Its runs {', '.join(live)} go on; fsmcron kill RUN ends one."
        else:
            sentence += f" Its live run goes on; fsmcron kill {id} ends it."
    waiting = parked_slots(state.flows[id]) if id in state.flows else []
    for slot in waiting:
        sentence += f" Run {slot.id} still {waits_for(slot)}; fsmcron reject {slot.id} ends it."
        if slot.plan.spec.context.env and moved_to:
            sentence += " It cannot go on without the file, which has its context.env."
    print_result(
        args, sentence, removed=id, moved_to=moved_to, waiting=[slot.id for slot in waiting]
    )
    return 0


def _file_of(log: Log, id: str) -> str:
    files = flow_files(log.home, log.state)
    if id in files:
        return files[id][0].path
    try:
        log.find(id)
    except UnknownFlow:
        raise UnknownFlow(id, [*files, *log.state.jobs]) from None
    raise UserError(f"{id} is already gone; fsmcron history {id} has its runs")


def _flows_hidden_by(home: Home, path: str) -> list[str]:
    """The prompt file that only this flow names, if that has a flow's front matter."""
    file = load_flow(path, unsupported_settings)
    prompt = file.prompt_file and os.path.realpath(file.prompt_file)
    if not prompt or not is_markdown(prompt):
        return []
    names = (f"{home.flows}/{name}" for name in os.listdir(home.flows) if is_flow_file(name))
    others = (load_flow(each, unsupported_settings) for each in names if each != path)
    return [each.path for each in only_flows(others) if each.real_path == prompt]


def _move_aside(home: Home, path: str) -> str:
    """A link is moved as a link, and nothing that was removed earlier is overwritten."""
    folder = f"{home.path}/removed"
    os.makedirs(folder, 0o700, exist_ok=True)
    stem, extension = os.path.splitext(os.path.basename(path))
    target, copies = f"{folder}/{stem}{extension}", 1
    while os.path.lexists(target):
        copies += 1
        target = f"{folder}/{stem}.{copies}{extension}"
    return shutil.move(path, target)
