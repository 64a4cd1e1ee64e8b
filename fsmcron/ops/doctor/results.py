"""What a check finds."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

# A note is worth knowing, and breaks no flow that exists.
Status = Literal["ok", "note", "problem"]
# The status, what was found, and its remedy if it needs one.
Row = tuple[Status, str, str]
Rows = Iterator[Row]


class Result(Struct):
    check: str
    status: Status
    detail: str
    remedy: str | None = None
