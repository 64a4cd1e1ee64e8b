"""The commands that an agent's settings files name."""

import json
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path


def commands_in(paths: Iterable[str]) -> Iterator[str | list[str]]:
    """Those of the hooks and MCP servers in these settings files, or folders of them."""
    for path in map(Path, paths):
        files = [*path.glob("*.json"), *path.glob("*.toml")] if path.is_dir() else [path]
        for file in filter(Path.is_file, files):
            with suppress(OSError, ValueError):
                parse = tomllib.loads if file.suffix == ".toml" else json.loads
                yield from _commands_under(parse(file.read_text("utf-8-sig")))


def _commands_under(value: object) -> Iterator[str | list[str]]:
    if isinstance(value, dict):
        command, arguments = value.get("command"), value.get("args")
        if isinstance(command, str):
            yield [command, *map(str, arguments)] if isinstance(arguments, list) else command
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _commands_under(each)
