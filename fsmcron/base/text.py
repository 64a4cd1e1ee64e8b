"""Text that came from someone else, made safe to store and to show."""

ESCAPES = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)?|[ -/]*[0-~])"


# Control characters, and those that reorder text, could act on the terminal or forge a row.
_UNSAFE = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]


_ONE_LINE = dict.fromkeys(_UNSAFE, "\ufffd") | dict.fromkeys(b"\t\n\r", " ")


_LINES = _ONE_LINE | {ord("\n"): "\n", ord("\t"): "\t", ord("\r"): ""}
LONGEST_MESSAGE_CHARS, ABRIDGED_END_CHARS = 1000, 250


def plain(text: str, *, lines: bool = False) -> str:
    """Someone else's text, made harmless to a terminal. All views go through it."""
    return text if text.isprintable() else text.translate(_LINES if lines else _ONE_LINE)


def abridged(message: str) -> str:
    """A message that quotes a huge value still starts with the place and ends with the cause."""
    if len(message) <= LONGEST_MESSAGE_CHARS:
        return message
    return f"{message[:ABRIDGED_END_CHARS]}…{message[-ABRIDGED_END_CHARS:]}"


def plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def encodable(text: str) -> str:
    """A path or variable that is not UTF-8 reaches Python in a form that JSON cannot hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()
