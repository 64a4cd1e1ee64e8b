"""Gemini's records, for a person to read."""

from collections.abc import Iterator

from fsmcron.agents.records import Record, describe_call
from fsmcron.agents.transcript import Piece, tool_result


def pieces(record: Record) -> Iterator[Piece]:
    match record["type"]:
        case "message" if record["role"] == "assistant":
            yield Piece("delta", record["content"])
        case "tool_use":
            yield Piece("call", describe_call(record["tool_name"], record["parameters"]))
        case "tool_result":
            yield tool_result(record.get("output") or "", failed=record["status"] != "success")
        case "result" if record["status"] == "success":
            yield Piece("note", "finished")
        case "result":
            yield Piece("error", record["error"]["message"])
