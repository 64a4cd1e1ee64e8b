"""Codex's records, for a person to read."""

from collections.abc import Iterator

from fsmcron.agents.records import Record, describe_call
from fsmcron.agents.transcript import Piece, tool_result


def pieces(record: Record) -> Iterator[Piece]:
    item = record.get("item", {})
    match record["type"], item.get("type"):
        case "item.completed", "agent_message":
            yield Piece("text", item["text"])
        case "item.started", "command_execution":
            yield Piece("call", describe_call("shell", item))
        case "item.completed", "command_execution":
            yield tool_result(item["aggregated_output"], failed=bool(item["exit_code"]))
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
