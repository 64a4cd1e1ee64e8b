"""The scripts that a command names: each program, and the first file given to an interpreter."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from shutil import which

INTERPRETER = re.compile(
    r"(ba|da|z|k|fi)?sh|source|\.|python[\d.]*|pypy3?|node|tsx|ts-node|deno|bun|ruby|perl|php|lua"
    r"|Rscript|pwsh|osascript"
)
# The command proper comes after one of these, and after its options.
PREFIXES = ("env", "exec", "nice", "nohup", "time", "timeout", "command", "caffeinate", "stdbuf")
KEYWORDS = ("if", "then", "elif", "else", "while", "until", "do", "!", "{")
RUNNERS = ("uv", "poetry", "pipenv", "pdm", "deno", "bun")
OPTIONS_WITH_A_VALUE = ("-o", "-W", "-X")
INLINE_CODE = ("-c", "-e", "-m", "-p", "-r", "--eval")


def named_scripts(
    command: str | Sequence[str], directory: str, variables: Mapping[str, str]
) -> Iterator[str]:
    """Their paths, whether or not they exist. A word with an unknown variable names none."""
    for words in simple_commands(command, variables) if isinstance(command, str) else [command]:
        words = command_proper([*words])
        if words[:1] == ["cd"] and len(words) == 2:
            directory = _path(words[1], directory)
        elif words:
            found = _scripts_of(words, directory, variables)
            yield from (path for path in found if "$" not in path and not os.path.isdir(path))


def _scripts_of(words: list[str], directory: str, variables: Mapping[str, str]) -> Iterator[str]:
    program, arguments = words[0], iter(words[1:])
    if found := program if "/" in program else which(program, path=variables.get("PATH")):
        yield _path(found, directory)
    name = os.path.basename(program)
    if name in RUNNERS and words[1:2] == ["run"]:
        rest = command_proper(words[2:])
        if rest and os.path.isfile(script := _path(rest[0], directory)):
            yield script
        yield from named_scripts(rest, directory, variables)
    elif INTERPRETER.fullmatch(name):
        is_shell = name.endswith("sh")
        for word in arguments:
            if is_shell and re.fullmatch(r"-[a-z]*c", word):
                yield from named_scripts(next(arguments, ""), directory, variables)
                return
            if word in INLINE_CODE and not is_shell:
                return
            if word in OPTIONS_WITH_A_VALUE or (is_shell and re.fullmatch("-[a-z]*o", word)):
                next(arguments, None)
            elif not word.startswith("-"):
                yield _path(word, directory)
                return


def simple_commands(line: str, variables: Mapping[str, str]) -> Iterator[list[str]]:
    line = re.sub(r"(?m)(^|\s)#[^\n'\"]*$", "", line.replace("\\\n", ""))
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|()<>`\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    with suppress(ValueError):  # an open quote, which the shell will refuse too
        for word in lexer:
            if re.fullmatch(r"[<>&]*[<>][<>&]*", word):
                next(lexer, None)
            elif re.fullmatch(r"[;&|()<>`\n]+", word):
                yield words
                words = []
            else:
                for inner in re.findall(r"\$\((.*)\)", word):
                    yield from simple_commands(inner, variables)
                words.append(_expanded(word, variables))
    yield words


def command_proper(words: list[str]) -> list[str]:
    while words and (
        words[0] in PREFIXES + KEYWORDS or re.match(r"\w+=|-|[\d.]+[smh]?$", words[0])
    ):
        if words[0] == ".":
            break
        words = words[1:]
    return words


def _expanded(word: str, variables: Mapping[str, str]) -> str:
    return re.sub(r"\$\{?(\w+)\}?", lambda found: variables.get(found[1], found[0]), word)


def _path(word: str, directory: str) -> str:
    return os.path.normpath(os.path.join(directory, os.path.expanduser(word)))
