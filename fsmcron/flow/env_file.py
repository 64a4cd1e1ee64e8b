"""Read the variables in an `env_file`."""

import io
import re

from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.flow.document import not_utf8, read_bytes


def read_env_file(path: str) -> dict[str, str]:
    """NAME=value lines, with quotes, comments and `export` as in a .env file. Nothing expands.

    An error names the line and never quotes it, since it may hold a secret.
    """
    from dotenv.parser import parse_stream

    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path}, {not_utf8(error)}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    variables = {}
    for line in parse_stream(io.StringIO(text, newline=None)):
        # The parser counts from the blank lines before it.
        whole = line.original.string
        number = line.original.line + whole.removesuffix(whole.lstrip()).count("\n")
        if number > limits.LINES:
            raise UserError(f"{path}: it is longer than the limit of {limits.LINES} lines")
        if line.error and re.match(r"""[^=\n]*= *["']""", whole.lstrip()):
            raise UserError(f"{path}, line {number}: a quoted value must end with its quote")
        if line.error or (line.key and (line.value is None or "=" in line.key)) or "\0" in whole:
            raise UserError(f"{path}, line {number}: expected NAME=value")
        if line.key and line.value is not None:
            variables[line.key] = line.value
    return variables
