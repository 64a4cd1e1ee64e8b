"""Write the files that are made from the code: the JSON Schemas, and the state diagrams."""

import json
import re
from pathlib import Path

import msgspec

from fsmcron.agents.vendor import agent_names
from fsmcron.core import tables
from fsmcron.core.events import Event
from fsmcron.core.inputs import Input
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


def line_of_the_log():
    """A record as it is on disk: with its checksum, and with its input spelt out."""
    types = {"input": Input, "events": list[Event]}
    fields = [
        (
            field.name,
            types.get(field.name, field.type),
            *([] if field.required else [field.default]),
        )
        for field in msgspec.structs.fields(Record)
    ]
    return msgspec.defstruct(
        "Record", [("crc", str), *fields], namespace={"__doc__": Record.__doc__}
    )


def diagram(table):
    lines = ["stateDiagram-v2", f"    [*] --> {table.states[0]}"]
    for row in table.rows:
        label = row["trigger"] + (f" [{row['conditions']}]" if "conditions" in row else "")
        for source in [row["source"]] if isinstance(row["source"], str) else row["source"]:
            lines.append(
                f"    {source} --> {source if row['dest'] == '=' else row['dest']}: {label}"
            )
    return "```mermaid\n" + "\n".join(lines) + "\n```"


def generated():
    """Each file's path, with what it should hold."""
    kinds = {"flow": Flow, "config": Config, "event": line_of_the_log(), "scenario": Scenario}
    files = {
        ROOT / "schemas" / f"{name}.schema.json": json.dumps(schema(kind), indent=2) + "\n"
        for name, kind in kinds.items()
    }
    page = ROOT / "docs" / "architecture.md"
    diagrams = iter([diagram(tables.FLOW), diagram(tables.ACCOUNT)])
    files[page] = re.sub(
        r"```mermaid\n.*?```", lambda _: next(diagrams), page.read_text(), flags=re.S
    )
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
