"""The table behind docs/reasons.md and `why` has every reason that the code can give."""

import ast
import re

import pytest

from fsmcron.core.remedies import HOLD_REMEDIES
from fsmcron.views.reasons import REASONS
from tests.core import busy_stories
from tests.support.world import ROOT

SOURCES = [
    *ROOT.glob("fsmcron/core/*.py"),
    *ROOT.glob("fsmcron/agents/**/*.py"),
    ROOT / "fsmcron/views/history.py",
]
# What a reason is called on its way to a row, and the constants and functions that give one.
NAMES = ("reason", "cause", "fate")
GIVERS = (
    r"[A-Z_]*(REASONS|CAUSES|_ERRORS|_FAILURES)|LIMITS|HALTED|_?cause(_of\w*)?|_why_late|judge_gate"
)
# These have a `reason` or a `cause` too, which is never a slot's.
OTHERS = {"Paused", "PauseState", "Removed", "remove", "ItemSettled", "HeldLong", "_trouble"}
NOT_REASONS = {"all", "imported", "incomplete", "manual", "pass"}


def words_in(node):
    """The literal words that an expression can come to. Of a pair, the reason is the first."""
    match node:
        case ast.Constant(str(word)) if re.fullmatch("[a-z_]+", word):
            return {word}
        case ast.IfExp(_, one, other):
            parts = [one, other]
        case ast.BoolOp(_, parts) | ast.Dict(_, parts):
            pass
        case ast.Tuple([first, *_]):
            parts = [first]
        case ast.Call(ast.Attribute(table, "get"), [_, *default]):
            parts = [table, *default]
        case _:
            parts = []
    return {word for part in parts for word in words_in(part)}


def name_of(node):
    node = node.elts[0] if isinstance(node, ast.Tuple) else node
    return getattr(node, "id", None) or getattr(node, "attr", "")


def parameters(node):
    if isinstance(node, ast.FunctionDef):
        return [each.arg for each in node.args.args if each.arg != "self"]
    if start := next((each for each in node.body if getattr(each, "name", "") == "__init__"), None):
        return parameters(start)
    inherited = ["flow"] * ("FlowEvent" in map(name_of, node.bases))
    inherited += ["flow", "slot"] * ("SlotEvent" in map(name_of, node.bases))
    return inherited + [each.target.id for each in node.body if isinstance(each, ast.AnnAssign)]


def reasons_in(texts):
    nodes = [node for text in texts for node in ast.walk(ast.parse(text))]
    places = {
        (node.name, place)
        for node in nodes
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
        for place, name in enumerate(parameters(node))
        if name in NAMES
    }
    values = []
    for node in nodes:
        match node:
            case ast.Call(func, args, keywords) if name_of(func) not in OTHERS:
                values += [arg for n, arg in enumerate(args) if (name_of(func), n) in places]
                values += [each.value for each in keywords if each.arg in NAMES]
            case ast.Assign([target], value) if name_of(target) in (*NAMES, "answer"):
                values.append(value)
            case ast.Assign([target], value) if re.fullmatch(GIVERS, name_of(target)):
                values += value.elts if isinstance(value, ast.Tuple) else [value]
            case ast.FunctionDef(name) if re.fullmatch(GIVERS, name):
                values += [each.value for each in ast.walk(node) if isinstance(each, ast.Return)]
    return {word for value in values for word in words_in(value)} - NOT_REASONS


def test_the_table_has_exactly_the_reasons_that_the_code_spells_out():
    found = reasons_in(path.read_text() for path in SOURCES) | set(HOLD_REMEDIES)
    assert found == {each.name for each in REASONS}


def test_a_new_reason_is_noticed_however_it_is_given():
    added = """
Obstacle("one", "a detail")
e.Held(flow.id, slot.id, "two" if late else "three", "a detail")
stream.fail("four", "a detail")
reason, detail = "five", "a detail"
"""
    known = [path.read_text() for path in SOURCES]
    assert reasons_in([*known, added]) - reasons_in(known) == {
        "one",
        "two",
        "three",
        "four",
        "five",
    }


@pytest.mark.parametrize("seed", range(10))
def test_rows_have_the_outcomes_that_the_table_gives_their_reasons(simulation, seed):
    (_, rows, _), _ = busy_stories.play(simulation, seed)
    listed = {(each.name, outcome) for each in REASONS for outcome in each.outcomes}
    assert {(row["reason"], row["outcome"]) for row in rows if row["reason"]} <= listed
