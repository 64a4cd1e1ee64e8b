"""Write the files that are made from the code: JSON Schemas, state diagrams and the reasons."""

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
from fsmcron.views.reasons import READ_IT, REASONS

ROOT = Path(__file__).resolve().parent.parent
COMMAND = r'fsmcron [a-z-]+(?: (?:FLOW|RUN|KEY|--[a-z]+|"\.\.\."|checks|install))*'
FIELD = r"\b(?:config\.json|[a-z]+(?:[._][a-z]+)+)\b"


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


def advice_cell(advice):
    """The page says once, above the table, how to read a run's output."""
    text = advice.removesuffix(READ_IT).strip() or "Read its output."
    text = text.format(flow="FLOW", run="RUN", retry="fsmcron items FLOW --retry KEY")
    return re.sub(f"{COMMAND}|{FIELD}", r"`\g<0>`", text).replace("\n", ". ")


def reasons_table():
    rows = [
        f"| `{name}` | {', '.join(outcomes)} | {meaning} | {advice_cell(advice)} |\n"
        for name, outcomes, meaning, advice in REASONS
    ]
    return "".join(["| Reason | Outcome | Meaning | What to do |\n|---|---|---|---|\n", *rows])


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
    page = ROOT / "docs" / "reasons.md"
    files[page] = page.read_text().partition("| Reason |")[0] + reasons_table()
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
