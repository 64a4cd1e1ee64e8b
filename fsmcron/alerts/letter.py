"""What the daemon hands to the courier, and where the courier notes what it has sent."""

from msgspec import Struct

from fsmcron.core.values import Alert
from fsmcron.flow.config import Hook
from fsmcron.home import Home

SEND_SECONDS = 20.0
# The courier starts no delivery after this long, so that it always has time to report.
ROUND_SECONDS = 60.0


class Letter(Struct):
    """`credentials` are masked in the run's answer."""

    alert: Alert
    credentials: list[str] = []


class Round(Struct):
    """One trip of the courier. It answers with a Deliver for each letter."""

    home: str
    destinations: dict[str, str | Hook]
    letters: list[Letter]


def receipts_folder(home: Home) -> str:
    """A receipt's name starts with its alert's id and a dot."""
    return f"{home.cache}/sent"
