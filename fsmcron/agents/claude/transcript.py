"""Claude Code's records, for a person to read."""

from collections.abc import Iterator

from fsmcron.agents.stream import Record, describe_call
from fsmcron.agents.transcript import Piece, tool_result


def pieces(record: Record) -> Iterator[Piece]:
    match record["type"], record.get("subtype"):
        case "system", "init":
            yield Piece("note", f"claude {record['claude_code_version']}, {record['model']}")
        case "system", "api_retry":
            yield Piece("note", f"retrying after {record.get('error_status') or 'no reply'}")
        case (("assistant" | "user") as role, _) if not record.get("isMeta"):
            content = record["message"]["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            yield from _blocks(blocks, "text" if role == "assistant" else "prompt")
        case "result", _:
            yield from (Piece("error", error) for error in record.get("errors") or ())
            ending = "failed" if record["is_error"] else "finished"
            yield Piece("note", f"{ending}; turns: {record['num_turns']}")


def _blocks(blocks: list[Record], speaker: str) -> Iterator[Piece]:
    for block in blocks:
        if block["type"] == "text":
            yield Piece(speaker, block["text"])
        elif block["type"] == "tool_use":
            yield Piece("call", describe_call(block["name"], block["input"]))
        elif block["type"] == "tool_result":
            said = block.get("content") or ""
            if not isinstance(said, str):
                said = "\n".join(part.get("text", f"[{part['type']}]") for part in said)
            yield tool_result(said, failed=bool(block.get("is_error")))
