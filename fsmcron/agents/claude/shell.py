"""Read a line of shell, as far as is needed to compare it with Bash rules."""

import re

from fsmcron.sandbox.policy import covers

QUOTED = re.compile(r"""'[^'\n]*'|"[^"$`\\\n]*["]""")
SYNTAX = re.compile(r"""[&<>`$(){}\\'"\n\r]""")
# These write no file.
HARMLESS_REDIRECTION = re.compile(r" +(2>&1|[12]?> ?/dev/null)(?![^ ;|&])")
KEYWORDS = ("if", "for", "while", "until", "case", "!", "[[")
READERS = ("ls", "cat", "head", "tail", "wc", "grep", "pwd", "git status", "git log", "git diff")


def simple_commands(line: str) -> list[str]:
    """The commands of a plain list or pipeline, or none if the line is anything more."""
    line = line.strip()
    # Each character keeps its place, so that what is found in `bare` can be cut from `line`.
    bare = QUOTED.sub(lambda text: "_" * len(text[0]), line)
    for found in reversed([*HARMLESS_REDIRECTION.finditer(bare)]):
        line, bare = (text[: found.start()] + text[found.end() :] for text in (line, bare))
    bare = re.sub(r"&&|\|\|?", lambda operator: ";" * len(operator[0]), bare)
    commands = [line[slice(*part.span())].strip() for part in re.finditer("[^;]+", bare)]
    is_plain = not SYNTAX.search(bare) and all(
        command and command.split()[0] not in KEYWORDS for command in commands
    )
    return commands if is_plain else []


def only_reads(command: str) -> bool:
    is_reader = any(covers(f"{reader} *", command) for reader in READERS)
    return is_reader and "--output" not in unquoted(command)


def unquoted(command: str) -> str:
    return QUOTED.sub(lambda text: text[0][1:-1], command)
