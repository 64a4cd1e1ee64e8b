"""The types that the fields of users' files are made of."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

TEN_YEARS = 10 * 366 * 86400


Off = Literal[False]


Seconds = Annotated[float, Meta(gt=0, le=TEN_YEARS)]


Dollars = Annotated[float, Meta(gt=0, le=1e9)]


Percent = Annotated[float, Meta(ge=1, le=100)]


Count = Annotated[int, Meta(ge=1, le=10**9)]


Text = Annotated[str, Meta(min_length=1)]


Command = Text | Annotated[list[str], Meta(min_length=1)]


class Strict(Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """Part of a file that people type: a misspelt field is an error, not a silent default."""
