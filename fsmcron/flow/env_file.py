"""Read the variables in an `env_file`."""

import io

from fsmcron.base.errors import UserError
from fsmcron.flow.document import read_bytes


def read_env_file(path: str) -> dict[str, str]:
    """NAME=value lines, with quotes, comments and `export` as in a .env file. Nothing expands.

    An error names the line and never quotes it, since it may hold a secret.
    """
    from dotenv.parser import parse_stream

    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path}: the text is not UTF-8; save the file as UTF-8") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    variables = {}
    for line in parse_stream(io.StringIO(text, newline=None)):
        if line.error or (line.key and line.value is None) or "\0" in line.original.string:
            raise UserError(f"{path}, line {line.original.line}: expected NAME=value")
        if line.key and line.value is not None:
            variables[line.key] = line.value
    return variables
