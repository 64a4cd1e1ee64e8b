"""The one kind of error that reaches a person as a sentence, with no traceback."""

from collections.abc import Iterable


class UserError(Exception):
    """Something that the user can put right. The message names the cause."""


class UnknownFlow(UserError):
    """The log has no flow with this id."""

    def __init__(self, id: str, known: Iterable[str]) -> None:
        super().__init__(f"there is no flow named {id!r}{did_you_mean(id, known)}")
        self.id = id


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing if no choice is close."""
    from difflib import get_close_matches

    known = list(choices)
    close = get_close_matches(word.lower(), known, n=1) or [c for c in known if word in c]
    return f"; did you mean {close[0]}?" if close else ""
