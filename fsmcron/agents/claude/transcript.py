"""Claude Code's records, for a person to read."""

import re
from collections.abc import Iterator

from fsmcron.agents.records import Record, describe_call
from fsmcron.agents.transcript import Piece, tool_result

# Claude Code records these as the user's words, though it wrote the tags and perhaps the rest.
TAGGED = re.compile(r"<((?:command|local-command|bash|task|system)-[a-z]+)>(.*?)</\1>", re.DOTALL)
PASTE_TAG = re.compile(r"\n?</?pasted_content\b[^>]*>\n?")
OUTPUTS = ("local-command-stdout", "local-command-stderr", "bash-stdout", "bash-stderr")


def text_of(message: Record) -> str:
    """The words of a message or a tool's result, which may be in blocks."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content if block["type"] == "text")


def is_from_a_person(record: Record) -> bool:
    """What fsmcron types counts too. A background task's notice and a hook's feedback do not."""
    return bool(record.get("origin", {}).get("kind") == "human")


def pieces(record: Record) -> Iterator[Piece]:
    match record["type"], record.get("subtype"):
        case "system", "init":
            yield Piece("note", f"claude {record['claude_code_version']}, {record['model']}")
        case "system", "api_retry":
            yield Piece("note", f"retrying after {record.get('error_status') or 'no reply'}")
        case "system", "informational":
            yield Piece("note", record["content"].partition("Original prompt:")[0].strip())
        case "system", "local_command":
            yield from _message(record["content"], "note")
        case "attachment", _ if (queued := record["attachment"])["type"] == "queued_command":
            said = text_of({"content": queued["prompt"]})
            yield from _message(said, "prompt" if is_from_a_person(queued) else "note")
        case "assistant", _:
            yield Piece("text", text_of(record["message"]))
            yield from _tools(record["message"])
        case "user", _ if not record.get("isMeta") and not record.get("isCompactSummary"):
            speaker = "prompt" if is_from_a_person(record) else "note"
            yield from _message(text_of(record["message"]), speaker)
            yield from _tools(record["message"])
        case "result", _:
            yield from (Piece("error", error) for error in record.get("errors") or ())
            ending = "failed" if record["is_error"] else "finished"
            yield Piece("note", f"{ending}; turns: {record['num_turns']}")


def _message(said: str, speaker: str) -> Iterator[Piece]:
    tags = dict(TAGGED.findall(said)) if TAGGED.match(said) else {}
    if not tags:
        yield Piece(speaker, PASTE_TAG.sub("\n", said).strip())
    elif "command-name" in tags:
        yield Piece("prompt", f"{tags['command-name']} {tags.get('command-args', '')}".strip())
    elif "bash-input" in tags:
        yield Piece("prompt", f"!{tags['bash-input']}")
    elif summary := re.search("<summary>(.*?)</summary>", said, re.DOTALL):
        yield Piece("note", summary[1])
    yield from (tool_result(tags[n], failed=n.endswith("err")) for n in OUTPUTS if n in tags)


def _tools(message: Record) -> Iterator[Piece]:
    for block in [] if isinstance(message["content"], str) else message["content"]:
        if block["type"] == "tool_use":
            yield Piece("call", describe_call(block["name"], block["input"]))
        elif block["type"] == "tool_result":
            said = block.get("content") or ""
            if not isinstance(said, str):
                said = "\n".join(part.get("text", f"[{part['type']}]") for part in said)
            said = re.sub("</?tool_use_error>", "", said)
            if block.get("is_error"):  # the rest of a refusal is advice to the model
                said = said.partition(" IMPORTANT: You *may*")[0]
            yield tool_result(said, failed=bool(block.get("is_error")))
