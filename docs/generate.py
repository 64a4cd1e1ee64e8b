"""Write the files that are made from the code: the JSON Schemas, and the state diagrams."""

import json
import re
from pathlib import Path

import msgspec

from fsmcron.agents.vendor import agent_names
from fsmcron.core import tables
from fsmcron.flow.config import Config
from fsmcron.flow.spec import DEFAULT_AGENT, Flow
from fsmcron.log.record import Record
from fsmcron.simulator.scenario import Scenario

ROOT = Path(__file__).resolve().parent.parent


def schema(kind):
    found = msgspec.json.schema(kind)
    if flow := found["$defs"].get("Flow"):
        flow["properties"]["agent"] = {"enum": list(agent_names()), "default": DEFAULT_AGENT}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **found}


def diagram(table):
    """One arrow for each pair of states, with every move that can take it."""
    arrows = {}
    for row in table.rows:
        if row.dest:
            arrows.setdefault((row.source, row.dest), {})[row.move] = None
    lines = ["stateDiagram-v2", f"    [*] --> {table.states[0]}"]
    lines += [
        f"    {source} --> {dest}: {', '.join(moves)}" for (source, dest), moves in arrows.items()
    ]
    return "```mermaid\n" + "\n".join(lines) + "\n```"


def generated():
    """Each file's path, with what it should hold."""
    kinds = {"flow": Flow, "config": Config, "event": Record, "scenario": Scenario}
    files = {
        ROOT / "schemas" / f"{name}.schema.json": json.dumps(schema(kind), indent=2) + "\n"
        for name, kind in kinds.items()
    }
    page = ROOT / "docs" / "architecture.md"
    diagrams = iter(map(diagram, (tables.SLOT, tables.FLOW, tables.ACCOUNT)))
    files[page] = re.sub(
        r"```mermaid\n.*?```", lambda _: next(diagrams), page.read_text(), flags=re.S
    )
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
