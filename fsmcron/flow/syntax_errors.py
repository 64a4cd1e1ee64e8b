"""Say why a file is not JSON or TOML, in terms of what its author most likely did."""

import json
import re


def json_problem(error: json.JSONDecodeError) -> str:
    cause = _other_format(error.doc, "JSON") or _json_slip(error)
    return f"line {error.lineno}, column {error.colno}: {cause}"


def toml_problem(error: ValueError, text: str) -> str:
    found = re.fullmatch(r"(.*) \(at line (\d+), column (\d+)\)", str(error), re.DOTALL)
    if not found:
        return _other_format(text, "TOML") or str(error)
    rest = text.split("\n")[int(found[2]) - 1][int(found[3]) - 1 :]
    cause = _other_format(text, "TOML") or _toml_slip(found[1], rest)
    return f"line {found[2]}, column {found[3]}: {cause}"


def _other_format(text: str, expected: str) -> str | None:
    start = text.lstrip()
    if start.startswith(("```", "~~~")) or (expected == "JSON" and "\n```" in text):
        return f"it is Markdown; keep only the {expected} between the lines of {_fence(start)}"
    if start.startswith("{\\rtf"):
        return "it is rich text; save it as plain text"
    if re.match(r"---|\w+:\s", start):
        return f"it looks like YAML; write it as {expected}, or as the front matter of a .md flow"
    if expected == "JSON" and re.match(r"[\w.]+ *=", start):
        return "it looks like TOML, which only a flow can be, with a name that ends in .toml"
    if expected == "TOML" and start.startswith("{"):
        return "it looks like JSON; give it a name that ends in .json"
    return None


def _fence(start: str) -> str:
    return "~~~" if start.startswith("~~~") else "```"


def _json_slip(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not error.doc.strip():
        return "the file is empty"
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments; remove this one"
    if "trailing comma" in error.msg or (before.endswith(",") and rest.startswith(("}", "]"))):
        return "remove the comma before the closing bracket"
    if rest.startswith(("'", "“", "”", "‘")):
        return 'JSON needs straight double quotes (")'
    if rest.startswith(("True", "False", "None")):
        return "JSON spells these true, false and null"
    if "control character" in error.msg:
        return r"a string must end on its own line; write a line break as \n, and a tab as \t"
    if "Invalid \\" in error.msg:
        return r"write each backslash in a string twice, as \\"
    if error.msg == "Extra data":
        return "there is more after the closing bracket; a file holds one object"
    return _unseen(rest) or error.msg[0].lower() + error.msg[1:].removesuffix(" at")


def _toml_slip(message: str, rest: str) -> str:
    if rest.startswith(("“", "”", "‘")):
        return 'TOML needs straight quotes (")'
    if rest.startswith("\r") and rest.strip():
        return "its lines end in CR alone; save it with LF line endings"
    if rest.startswith(("True", "False")):
        return "TOML spells these true and false"
    if message == "Invalid value" and rest.strip() and not _unseen(rest):
        return "this is not a value; put text in double quotes"
    return _unseen(rest) or message[0].lower() + message[1:]


def _unseen(rest: str) -> str | None:
    """Text that is pasted from a web page or a chat brings characters that an editor hides."""
    if not rest or rest[0].isascii() or rest[0].isprintable():
        return None
    return f"there is an invisible character here, U+{ord(rest[0]):04X}; delete it"
