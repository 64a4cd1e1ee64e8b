"""Ask whether a flow could open a pull request: `python -m fsmcron.ops.doctor.delivery < FLOW`."""

import os
import sys
from collections.abc import Mapping

import msgspec

from fsmcron.base.children import ChildFailed, module_command, run_child
from fsmcron.base.errors import UserError
from fsmcron.flow.spec import Flow
from fsmcron.ops.doctor.results import Row

SECONDS = 120


def access(flow: Flow, variables: Mapping[str, str]) -> Row:
    directory = flow.context.directory or os.path.expanduser("~")
    command, question = module_command(__name__), msgspec.json.encode(flow)
    try:
        said = run_child(command, SECONDS, question, env={**os.environ, **variables}, cwd=directory)
    except ChildFailed as error:
        return "note", f"{flow.id}: GitHub could not be asked, as {error}", ""
    return msgspec.json.decode(said, type=Row)


def _ask(flow: Flow) -> Row:
    from fsmcron.runner.delivery.access import check
    from fsmcron.runner.delivery.remote import TryLater

    try:
        check(flow)
    except TryLater as error:
        return "note", f"{flow.id}: {error}", ""
    except UserError as error:
        what, _, remedy = " ".join(str(error).split()).partition("; ")
        return (
            "problem",
            f"{flow.id} cannot open a pull request: {what}",
            remedy or "put that right",
        )
    return "ok", f"{flow.id} can open a pull request", ""


if __name__ == "__main__":
    row = _ask(msgspec.json.decode(sys.stdin.buffer.read(), type=Flow))
    sys.stdout.buffer.write(msgspec.json.encode(row))
