"""The files that hold what a run was sent: its payload or item, and a person's reply."""

import json
import os

from fsmcron.agents.run_files import ANSWER_FILE, ITEM_FILE, OUTPUT_FILE, feedback_file
from fsmcron.base.home import Home
from fsmcron.core.state import FlowState, Slot
from fsmcron.core.values import Leader, Payload
from fsmcron.keeper.spec import FileContent
from fsmcron.runner.worktree_record import record_of
from fsmcron.sandbox.policy import SHELL_FOLDER


def run_inputs(home: Home, flow: FlowState, slot: Slot) -> dict[str, list[FileContent]]:
    """Each file's name in the run's folder, with the parts that its keeper joins."""
    payloads = flow.payloads_of(slot)
    inputs = {"payload": [_part(home, slot, each) for each in payloads]}
    if slot.item:
        inputs[ITEM_FILE] = [_part(home, slot, slot.item.payload)]
    for leader in filter(None, (each.leader for each in payloads)):
        kept = (f"{home.run_folder(leader.run)}/{name}" for name in (ANSWER_FILE, OUTPUT_FILE))
        inputs[_answer_file(leader)] = [next(filter(os.path.isfile, kept), b"")]
    if slot.feedback and slot.feedback.reply:
        name = feedback_file(slot.plan, slot.feedback, slot.round - 1)
        inputs[name] = [_part(home, slot, slot.feedback.reply)]
    return inputs


def _part(home: Home, slot: Slot, payload: Payload) -> FileContent:
    if leader := payload.leader:
        tree = record_of(home.worktree(leader.flow, leader.place)) if leader.place else None
        about = {
            "flow": leader.flow,
            "run": leader.run,
            "outcome": leader.outcome,
            "answer_file": f"{home.run_folder(slot.id)}/{_answer_file(leader)}",
            "branch": tree and tree.branch,
            "item": leader.item,
        }
        return json.dumps(about).encode()
    if not payload.file:
        return (payload.text or "").encode()
    path = f"{home.payloads}/{payload.file}"
    return (path, *payload.span) if payload.span else path


def _answer_file(leader: Leader) -> str:
    """A copy, in the one folder that every agent can read in every tier, and none can write."""
    return f"{SHELL_FOLDER}/answer-{leader.run}"
