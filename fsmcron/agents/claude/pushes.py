"""Find the `git push` commands in a line of shell. It is a guard rail: a script can hide one."""

import re
import shlex
from collections.abc import Iterator

TAKES_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
# The word after one of these is itself shell: `eval "..."`, `bash -ec "..."`.
RUNS_TEXT = re.compile(r"eval|-[a-z]*c")
OPERATORS = "();&|<>`\n"
REDIRECTION = re.compile(r"&?[<>]+[&|]?")
DESCRIPTOR = re.compile(r"(?<=\s)\d(?=[<>])")


def pushes_in(line: str) -> Iterator[str]:
    """Each push with its arguments, whatever comes before it: `timeout 60`, `if`, `sudo`."""
    if "push" not in line:
        return
    words = _words(DESCRIPTOR.sub("", line))
    for index, word in enumerate(words):
        if word.rpartition("/")[2] == "git" and _subcommand(words[index + 1 :]) == "push":
            yield " ".join(["git", *_arguments(words[index + 1 :])])
        is_shell = "$(" in word or "`" in word or RUNS_TEXT.fullmatch(words[index - 1])
        if is_shell and " " in word and word != line:
            yield from pushes_in(word)


def _words(line: str) -> list[str]:
    lexer = shlex.shlex(line.replace("\\\n", " "), posix=True, punctuation_chars=OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        return list(lexer)
    except ValueError:  # an unmatched quote, as in a comment or a here-document
        return _words(re.sub(r"""["'\\]""", " ", line))


def _arguments(words: list[str]) -> Iterator[str]:
    """Up to the command's end. A redirection is not one, and more may follow it."""
    rest = iter(words)
    for word in rest:
        if REDIRECTION.fullmatch(word):
            next(rest, None)
        elif word.strip(OPERATORS):
            yield word
        else:
            return


def _subcommand(arguments: list[str]) -> str | None:
    rest = iter(arguments)
    for word in rest:
        if word in TAKES_A_VALUE:
            next(rest, None)
        elif not word.startswith("-"):
            return word
    return None
