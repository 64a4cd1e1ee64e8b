"""Tell a person at a terminal how far slow work has got."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
QUIET_SECONDS = 0.5


def with_progress(parts: Sequence[T], doing: str) -> Iterator[T]:
    """Work that is quick shows nothing, and work that is over leaves nothing."""
    began, shown = time.monotonic(), ""
    try:
        for done, part in enumerate(parts):
            if done and time.monotonic() - began > QUIET_SECONDS and sys.stderr.isatty():
                line = f"{doing}: {100 * done // len(parts)}%"
                if line != shown:
                    shown = line
                    print(f"\r{line}", end="", file=sys.stderr, flush=True)
            yield part
    finally:
        if shown:
            print(f"\r{' ' * len(shown)}\r", end="", file=sys.stderr, flush=True)
