"""An agent's records as a transcript: its words, its tool calls and its result.

`logs` imports this, so it stays light. Any record that it does not know is left out.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from fsmcron.agents.stream import MISSHAPEN, Record, describe_call, record_in

# The one record that an adapter writes itself: the answer that a job got in another conversation.
ANSWER_RECORD = "fsmcron_answer"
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
        pieces = {"claude": _claude, "codex": _codex, "gemini": _gemini}[agent](record)
        return [piece for piece in pieces if isinstance(piece.text, str) and piece.text]
    return []


def _claude(record: Record) -> Iterator[Piece]:
    match record["type"], record.get("subtype"):
        case "system", "init":
            yield Piece("note", f"claude {record['claude_code_version']}, {record['model']}")
        case "system", "api_retry":
            yield Piece("note", f"retrying after {record.get('error_status') or 'no reply'}")
        case (("assistant" | "user") as role, _) if not record.get("isMeta"):
            content = record["message"]["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            yield from _claude_blocks(blocks, "text" if role == "assistant" else "prompt")
        case "result", _:
            yield from (Piece("error", error) for error in record.get("errors") or ())
            ending = "failed" if record["is_error"] else "finished"
            yield Piece("note", f"{ending}; turns: {record['num_turns']}")


def _claude_blocks(blocks: list[Record], speaker: str) -> Iterator[Piece]:
    for block in blocks:
        if block["type"] == "text":
            yield Piece(speaker, block["text"])
        elif block["type"] == "tool_use":
            yield Piece("call", describe_call(block["name"], block["input"]))
        elif block["type"] == "tool_result":
            said = block.get("content") or ""
            if not isinstance(said, str):
                said = "\n".join(part.get("text", f"[{part['type']}]") for part in said)
            yield _outcome(said, failed=bool(block.get("is_error")))


def _codex(record: Record) -> Iterator[Piece]:
    item = record.get("item", {})
    match record["type"], item.get("type"):
        case "item.completed", "agent_message":
            yield Piece("text", item["text"])
        case "item.started", "command_execution":
            yield Piece("call", describe_call("shell", item))
        case "item.completed", "command_execution":
            yield _outcome(item["aggregated_output"], failed=bool(item["exit_code"]))
        case "item.started", "mcp_tool_call":
            yield Piece(
                "call", describe_call(f"{item['server']}.{item['tool']}", item["arguments"])
            )
        case "item.completed", "file_change":
            yield from (Piece("call", f"{c['kind']}({c['path']})") for c in item["changes"])
        case "error", _:
            yield Piece("note", record["message"])
        case "turn.failed", _:
            yield Piece("error", record["error"]["message"])
        case "turn.completed", _:
            yield Piece("note", "finished")


def _gemini(record: Record) -> Iterator[Piece]:
    match record["type"]:
        case "message" if record["role"] == "assistant":
            yield Piece("delta", record["content"])
        case "tool_use":
            yield Piece("call", describe_call(record["tool_name"], record["parameters"]))
        case "tool_result":
            yield _outcome(record.get("output") or "", failed=record["status"] != "success")
        case "result" if record["status"] == "success":
            yield Piece("note", "finished")
        case "result":
            yield Piece("error", record["error"]["message"])


def _outcome(said: str, *, failed: bool) -> Piece:
    lines = said.strip().splitlines()
    shown = [
        line if len(line) <= RESULT_LINE_CHARS else f"{line[:RESULT_LINE_CHARS]}…"
        for line in lines[:RESULT_LINES]
    ]
    if len(lines) > RESULT_LINES:
        shown.append(f"… and {len(lines) - RESULT_LINES} more")
    return Piece("error" if failed else "result", "\n".join(shown))
