"""An agent's records as a transcript: its words, its tool calls and its result.

`logs` imports this, so it stays light. Any record that it does not know is left out.
"""

from contextlib import suppress
from typing import NamedTuple

from fsmcron.agents.records import MISSHAPEN, record_in
from fsmcron.agents.vendor import vendor

# The one record that an adapter writes itself: the answer that a job got in another conversation.
ANSWER_RECORD = "fsmcron_answer"
# A flow with fallbacks says whose records follow, since one run can have those of several agents.
AGENT_LINE = b"fsmcron: the agent is "
RESULT_LINES = 4
RESULT_LINE_CHARS = 200


class Piece(NamedTuple):
    """`kind` is text, prompt, call, result, error, note or delta, which is part of a line."""

    kind: str
    text: str


def pieces_of(agent: str, line: bytes) -> list[Piece]:
    record = record_in(line)
    if record is None:
        text = line.decode(errors="replace").strip()
        return [Piece("note", text)] if text else []
    with suppress(*MISSHAPEN):
        if record["type"] == ANSWER_RECORD:
            return [Piece("text", str(record["text"]))]
        pieces = vendor(agent).transcript(record)
        return [piece for piece in pieces if isinstance(piece.text, str) and piece.text]
    return []


def tool_result(said: str, *, failed: bool) -> Piece:
    lines = said.strip().splitlines()
    shown = [
        line if len(line) <= RESULT_LINE_CHARS else f"{line[:RESULT_LINE_CHARS]}…"
        for line in lines[:RESULT_LINES]
    ]
    if len(lines) > RESULT_LINES:
        shown.append(f"… and {len(lines) - RESULT_LINES} more")
    return Piece("error" if failed else "result", "\n".join(shown))
