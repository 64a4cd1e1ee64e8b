"""The one kind of error that reaches a person as a sentence, with no traceback."""

from collections.abc import Iterable
from itertools import islice

# Comparing is slow, and nobody mistypes a word that is longer than any name.
MOST_CHOICES = 2000
LONGEST_WORD = 100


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

    if not 0 < len(word) <= LONGEST_WORD:
        return ""
    word, known = word.lower(), {choice.lower(): choice for choice in islice(choices, MOST_CHOICES)}
    close = get_close_matches(word, known, n=1) or [choice for choice in known if word in choice]
    return f"; did you mean {known[close[0]]}?" if close else ""
