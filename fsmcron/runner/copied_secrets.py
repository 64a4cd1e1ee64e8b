"""Note the secrets in the files that were copied into a worktree, before an agent can move them."""

import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dotenv.parser import parse_stream

from fsmcron.base.disk import write_durably
from fsmcron.flow.secrets import SHORTEST_SECRET, credentials_in
from fsmcron.runner.worktree_record import Worktree, read_notes, secrets_file

SETTINGS_FILE = re.compile(r"\.env.*|.*\.env|\.dev\.vars|\.npmrc|\.pypirc")
KEY_FILE = re.compile(r".*\.(key|pem)")


def note_secrets(tree: Worktree) -> None:
    """As JSON beside it, which is what a keeper can read."""
    paths = (Path(tree.path, os.fsdecode(name)) for name in read_notes(tree).copied)
    if found := [it for path in paths for it in _secrets_in(path) if len(it) >= SHORTEST_SECRET]:
        write_durably(secrets_file(tree.path), json.dumps(found).encode())


def _secrets_in(path: Path) -> Iterator[str]:
    with suppress(OSError):
        if KEY_FILE.fullmatch(path.name):
            yield path.read_text(errors="surrogateescape").strip()
        elif SETTINGS_FILE.fullmatch(path.name):
            # The file is the project's, so a line that cannot be read must not hide the others.
            lines = parse_stream(io.StringIO(path.read_text("utf-8-sig", "surrogateescape")))
            yield from credentials_in({it.key: it.value for it in lines if it.key and it.value})
